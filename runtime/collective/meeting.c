#include "runtime/collective/meeting.h"

#include "runtime/collective/communicator.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <time.h>

static const double SPIN_SECONDS = 2e-4; /* a few times the cost of being woken; chosen, not tuned */

void lks_meeting_open(lks_meeting *meeting, int count, double timeout) {
    *meeting = (lks_meeting){.lock = PTHREAD_MUTEX_INITIALIZER, .count = count, .least = INT_MAX, .timeout = timeout};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&meeting->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void lks_meeting_close(lks_meeting *meeting) {
    pthread_cond_destroy(&meeting->changed);
}

/* Gives the round that it has come to. */
static unsigned arrive(lks_meeting *m, int number) {
    pthread_mutex_lock(&m->lock);
    const unsigned round = m->round;
    if (number < m->least) m->least = number;
    if (++m->arrived == m->count && !m->abandoned) {
        m->outcome = m->least;
        m->least = INT_MAX;
        m->arrived = 0;
        m->round++;
        pthread_cond_broadcast(&m->changed);
    }
    pthread_mutex_unlock(&m->lock);
    return round;
}

static bool goes_on(const lks_meeting *m, unsigned round) {
    return m->round == round && !m->abandoned;
}

lks_status lks_meet(lks_meeting *meeting, int *number, lks_error *err) {
    if (meeting->count == 1) return LKS_OK;
    const unsigned round = arrive(meeting, number ? *number : INT_MAX);
    const double since = lks_seconds(), end = since + fmin(meeting->timeout, INT_MAX);
    while (goes_on(meeting, round) && lks_seconds() < since + SPIN_SECONDS) sched_yield();
    const struct timespec deadline = {(time_t)end, (long)(1e9 * (end - floor(end)))};
    pthread_mutex_lock(&meeting->lock);
    while (goes_on(meeting, round) && pthread_cond_timedwait(&meeting->changed, &meeting->lock, &deadline) == 0)
        continue;
    const bool met = meeting->round != round;
    if (met && number) *number = meeting->outcome;
    pthread_mutex_unlock(&meeting->lock);
    if (met) return LKS_OK;
    return meeting->abandoned ? lks_fail_abandoned(err) : lks_fail_unanswered(err, "devices", meeting->timeout);
}

void lks_meeting_abandon(lks_meeting *meeting) {
    pthread_mutex_lock(&meeting->lock);
    meeting->abandoned = true;
    pthread_cond_broadcast(&meeting->changed);
    pthread_mutex_unlock(&meeting->lock);
}
