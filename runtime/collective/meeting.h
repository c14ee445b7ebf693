/* A barrier with a deadline, for the threads that act for a process's groups. */
#ifndef LKS_RUNTIME_COLLECTIVE_MEETING_H
#define LKS_RUNTIME_COLLECTIVE_MEETING_H

#include "support/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct lks_meeting {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int count, arrived;
    int least, outcome; /* of the numbers that were brought to this round, and to the last */
    double timeout;
    atomic_uint round;
    atomic_bool abandoned;
} lks_meeting;

void lks_meeting_open(lks_meeting *meeting, int count, double timeout);
void lks_meeting_close(lks_meeting *meeting);

/* Waits for all, and makes `*number` the least of theirs. It may be NULL. After a failure, abandon the meeting. */
lks_status lks_meet(lks_meeting *meeting, int *number, lks_error *err);
/* From any thread: fails all who wait now or later. */
void lks_meeting_abandon(lks_meeting *meeting);

#endif
