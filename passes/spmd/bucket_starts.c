/* The links' speed is unknown, so all is reckoned from the mean rate: the step's bytes over the work that they can hide
 * behind. Buckets shrink as that work runs out, which leaves little for the last. Before a node that drains the queue,
 * only as much starts as a link of a few times the mean rate has sent by then. */
#include "passes/spmd/bucket_starts.h"

#include <math.h>
#include <stdlib.h>

/* The most is the default bucket of PyTorch's DistributedDataParallel. The others are chosen, not tuned. */
enum { LEAST_BYTES = 256 << 10, MOST_BYTES = 25 << 20, WANTED_BUCKETS = 4, BUCKETS_IN_GAPS = 32, LINK_SPEED = 4 };

typedef struct {
    lks_parcel **parcels; /* in the order in which they are ready */
    int first, end;       /* of those that are ready and may not have started */
    double bytes;         /* of those that wait */
} queue;

static int earlier_first(const void *left, const void *right) {
    const lks_parcel *a = *(lks_parcel *const *)left, *b = *(lks_parcel *const *)right;
    return a->ready != b->ready ? a->ready - b->ready : (a > b) - (a < b);
}

/* The bytes that fit, the oldest first. They start at `place`, unless that is -1. */
static double fill(const queue *q, double room, int place) {
    double taken = 0;
    for (int i = q->first; i < q->end; i++) {
        lks_parcel *parcel = q->parcels[i];
        if (parcel->start >= 0 || taken + parcel->bytes > room) continue;
        taken += parcel->bytes;
        parcel->start = place;
    }
    return taken;
}

/* By place: the work after it, up to `last`. If it `stops`, there is infinitely much unless a node drains the queue. */
static double *work_ahead(lks_arena *arena, const lks_node_load *nodes, int last, bool stops) {
    double *work = LKS_NEW(arena, double, last + 1);
    work[last] = stops ? INFINITY : 0;
    for (int p = last; p > 0; p--) work[p - 1] = stops && nodes[p].drains ? 0 : work[p] + nodes[p].work;
    return work;
}

static int first_worth_sending(const queue *q) {
    int count = 0;
    for (double bytes = 0; bytes < LEAST_BYTES;) bytes += q->parcels[count++]->bytes;
    return q->parcels[count - 1]->ready;
}

bool lks_choose_bucket_starts(lks_arena *arena, const lks_node_load *nodes, lks_parcel *parcels, int count) {
    double total = 0;
    for (int i = 0; i < count; i++) total += parcels[i].bytes;
    if (total < 2 * LEAST_BYTES) return false;
    queue q = {.parcels = LKS_NEW(arena, lks_parcel *, count)};
    for (int i = 0; i < count; i++) {
        q.parcels[i] = &parcels[i];
        parcels[i].start = -1;
    }
    qsort((void *)q.parcels, (size_t)count, sizeof(lks_parcel *), earlier_first);
    const int first = first_worth_sending(&q), last = q.parcels[count - 1]->ready;
    const double *left = work_ahead(arena, nodes, last, false), *gap = work_ahead(arena, nodes, last, true);
    const double rate = total / fmax(1, left[first]);
    double unsent = 0;
    for (int p = first; p < last && left[p] > 0; p++) {
        for (; q.parcels[q.end]->ready <= p; q.end++) q.bytes += q.parcels[q.end]->bytes;
        unsent = nodes[p].drains ? 0 : fmax(0, unsent - LINK_SPEED * rate * nodes[p].work);
        const double full = fmin(MOST_BYTES, total / (isinf(gap[p]) ? WANTED_BUCKETS : BUCKETS_IN_GAPS));
        const double enough = fmax(LEAST_BYTES, fmin(full, rate * left[p])), room = LINK_SPEED * rate * gap[p] - unsent;
        if (fmin(q.bytes, room) < enough || fill(&q, room, -1) < enough) continue;
        const double taken = fill(&q, room, p);
        q.bytes -= taken;
        unsent += taken;
        while (q.parcels[q.first]->start >= 0) q.first++;
    }
    q.end = count;
    fill(&q, INFINITY, last);
    return true;
}
