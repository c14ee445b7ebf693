#include "runtime/collective/hosted/hosted.h"

#include "runtime/collective/hosted/progress_thread.h"
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/group.h"

#include <limits.h>
#include <stdlib.h>

static const double GRACE_SECONDS = 1; /* for a GPU to finish, once it has had the whole timeout */

/* What carries one group's large exchanges. */
typedef struct lks_courier {
    lks_hosted *hosted;
    lks_device_group *group;
    lks_gpu *gpu, twin;            /* NULL and unused for a CPU */
    lks_progress_thread *progress; /* NULL until an exchange is to overlap */
} courier;

static bool is_abandoned(const lks_hosted *h) {
    return h->meetings[LKS_CHANNEL_SMALL].abandoned;
}

static void release_all(lks_hosted *h) {
    if (h->job) h->job->engine->abort(h->job->link);
    for (int channel = 0; channel < LKS_CHANNEL_COUNT; channel++) lks_meeting_abandon(&h->meetings[channel]);
}

static lks_status fail_released(const lks_hosted *h, lks_error *err) {
    return h->cause ? lks_pass_error(err, h->cause) : lks_fail_abandoned(err);
}

lks_status lks_hosted_meet(lks_hosted *hosted, lks_device_group *group, lks_channel channel, lks_error *err) {
    if (lks_is_gpu(group)) LKS_TRY(((lks_gpu *)group)->error.status);
    const lks_status status = lks_meet(&hosted->meetings[channel], NULL, err);
    if (status == LKS_OK) return LKS_OK;
    if (is_abandoned(hosted)) return fail_released(hosted, err);
    hosted->timed_out = true;
    return status;
}

static lks_status keep_waiting(lks_communicator *communicator, lks_device_group *group, lks_waiting *waiting,
                               lks_error *err) {
    lks_hosted *h = (lks_hosted *)communicator;
    (void)group;
    if (is_abandoned(h)) return fail_released(h, err);
    if (lks_wait_a_little(waiting) <= h->timeout) return LKS_OK;
    h->timed_out = true;
    return lks_fail_unanswered(err, "devices", h->timeout);
}

static lks_status carry_on_twin(courier *c, const lks_exchange *wanted, lks_error *err) {
    lks_gpu *twin = &c->twin;
    lks_gpu_enter(twin);
    LKS_CU(twin, cuStreamWaitEvent, twin->stream, wanted->ready, 0);
    if (lks_gpu_ok(twin)) c->hosted->carry(c->hosted, &twin->group, LKS_CHANNEL_BULK, wanted, &twin->error);
    lks_gpu_wait(twin);
    if (lks_gpu_ok(twin)) return lks_gpu_leave(twin, err);
    const lks_status status = lks_pass_error(err, &twin->error); /* whoever reports it names the GPU */
    lks_gpu_leave(twin, NULL);
    return status;
}

/* A failure here must also end the step's own waits. `err` lasts as long as the thread. */
static lks_status run_overlapped(void *context, const lks_exchange *wanted, lks_error *err) {
    courier *c = context;
    lks_hosted *h = c->hosted;
    const lks_status status =
        c->gpu ? carry_on_twin(c, wanted, err) : h->carry(h, c->group, LKS_CHANNEL_BULK, wanted, err);
    if (status == LKS_OK) return LKS_OK;
    if (!is_abandoned(h)) atomic_compare_exchange_strong(&h->cause, &(const lks_error *){NULL}, err);
    release_all(h);
    return status;
}

static lks_status await(lks_communicator *communicator, lks_device_group *group, int last, lks_error *err) {
    const courier *c = &((lks_hosted *)communicator)->couriers[group->number];
    return c->progress ? lks_progress_thread_wait(c->progress, last, err) : LKS_OK;
}

/* The same for every group, whatever its program. An engine gathers in the small channel only. */
static bool is_large(const lks_hosted *h, const lks_exchange *wanted) {
    size_t bytes = 0;
    for (int i = 0; i < wanted->count && (wanted->sums || !h->job); i++)
        bytes +=
            wanted->sums ? lks_summed_bytes(&wanted->buffers[i]) : lks_part_of(wanted, i, 0, wanted->replicas).bytes;
    return bytes >= LKS_OVERLAPPED_BYTES;
}

static lks_status exchange(lks_communicator *communicator, lks_device_group *group, const lks_exchange *wanted,
                           lks_error *err) {
    lks_hosted *h = (lks_hosted *)communicator;
    courier *c = &h->couriers[group->number];
    if (!is_large(h, wanted)) return h->carry(h, group, LKS_CHANNEL_SMALL, wanted, err);
    if (wanted->awaited_later && !c->progress && (!h->job || h->job->link->concurrent))
        c->progress = lks_progress_thread_start(run_overlapped, c);
    if (wanted->awaited_later && c->progress) {
        lks_progress_thread_post(c->progress, wanted);
        return LKS_OK;
    }
    LKS_TRY(await(communicator, group, INT_MAX, err));
    return h->carry(h, group, LKS_CHANNEL_BULK, wanted, err);
}

static bool drains(const lks_hosted *h, const lks_gpu *gpu, void *stream) {
    for (lks_waiting waiting = {0}; gpu->api->cuStreamQuery(stream) == LKS_CUDA_ERROR_NOT_READY;)
        if (gpu->is_stuck || lks_wait_a_little(&waiting) > (h->timed_out ? GRACE_SECONDS : h->timeout)) return false;
    return true;
}

/* A peer may be in a loop that only a cancellation ends. A GPU's streams may still be copying from the others' memory,
 * which is about to be freed. */
static void abandon(lks_communicator *communicator, lks_device_group *group) {
    lks_hosted *h = (lks_hosted *)communicator;
    const lks_gpu *gpu = h->couriers[group->number].gpu;
    release_all(h);
    lks_set_cancelled(h->cancellation, true);
    await(communicator, group, INT_MAX, NULL);
    if (!gpu || !gpu->entered || (drains(h, gpu, gpu->stream) && drains(h, gpu, gpu->side_stream))) return;
    for (courier *c = h->couriers; c < h->couriers + h->count; c++)
        if (c->gpu) c->gpu->is_stuck = c->twin.is_stuck = true;
}

lks_status lks_hosted_open(lks_hosted *hosted, lks_device_group *const *groups, int count, lks_error *err) {
    hosted->communicator.exchange = exchange;
    hosted->communicator.await = await;
    hosted->communicator.keep_waiting = keep_waiting;
    hosted->communicator.abandon = abandon;
    for (int i = 0; i < LKS_CHANNEL_COUNT; i++) lks_meeting_open(&hosted->meetings[i], count, hosted->timeout);
    hosted->couriers = calloc((size_t)count, sizeof *hosted->couriers);
    if (!hosted->couriers) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    while (hosted->count < count) {
        courier *c = &hosted->couriers[hosted->count];
        c->hosted = hosted;
        c->group = groups[hosted->count++];
        if (!lks_is_gpu(c->group)) continue;
        c->gpu = (lks_gpu *)c->group;
        LKS_TRY(lks_gpu_open_twin(c->gpu, &c->twin, err));
        c->twin.group.communicator = &hosted->communicator;
    }
    return LKS_OK;
}

void lks_hosted_close(lks_hosted *hosted) {
    for (courier *c = hosted->couriers; c < hosted->couriers + hosted->count; c++) {
        lks_progress_thread_stop(c->progress);
        if (c->gpu) lks_gpu_close_twin(&c->twin);
    }
    for (int channel = 0; channel < LKS_CHANNEL_COUNT; channel++) lks_meeting_close(&hosted->meetings[channel]);
    free(hosted->couriers);
}
