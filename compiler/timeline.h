/* All that one GPU does in a call of a step, in order, and when it would do it by a roofline: each piece of work takes
 * as long as the slower of its bytes and its FLOPs, and each launch a little more. */
#ifndef LKS_COMPILER_TIMELINE_H
#define LKS_COMPILER_TIMELINE_H

#include "executable/cards.h"
#include "executable/request.h"
#include "ir/graph.h"

typedef enum lks_timeline_stream { LKS_STREAM_COMPUTE, LKS_STREAM_EXCHANGE, LKS_STREAM_UPLOAD } lks_timeline_stream;

typedef struct lks_timeline_event {
    const char *kind;  /* launch, library, copy, collective, wait or control */
    const char *what;  /* the ops, the library's routine or the collective */
    const char *shape; /* may be empty */
    const lks_location *where;
    lks_timeline_stream stream;
    int launches;
    double bytes, flops; /* a collective's bytes are those of its result */
    double times;        /* that it runs: 0 in the cheaper side of a branch */
    double begin, seconds;
    int command;     /* of a collective: its position in the program */
    bool overlapped; /* of a collective: the compute stream never stands still for it */
} lks_timeline_event;

typedef struct lks_timeline {
    LKS_LIST(lks_timeline_event) events;
    /* Of the compute stream. */
    double launches, bytes, flops, seconds, waiting_seconds;
    double exchanged_bytes;
    int64_t arena_bytes, variable_bytes;
} lks_timeline;

/* For the first of the target's groups, which is a GPU. Raises on the step's arena. */
lks_timeline lks_make_timeline(const lks_step *fused, const lks_request *request, const lks_card_rates *card,
                               bool tf32);

#endif
