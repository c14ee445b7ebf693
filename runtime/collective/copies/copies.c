/* Gathers by copying, where NCCL is absent or refuses the devices. Each GPU fetches the others' parts in its own
 * stream, between events, and sends its own part to the CPUs. The host threads have a barrier only to tell each other
 * that an event has been recorded, unless a CPU needs the data. */
#include "runtime/collective/copies/copies.h"

#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/group.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_device_group *group;
    lks_gpu *gpu; /* NULL for a CPU */
    void *ready, *done;
    const lks_exchange *exchange;
} peer;

typedef struct {
    lks_communicator communicator;
    lks_thread_pool *hosts;
    bool has_cpu;
    int count;
    peer peers[];
} copies;

static void move_part(const peer *mover, const peer *from, const peer *to) {
    for (int i = 0; i < from->exchange->count; i++) {
        const lks_byte_range part = lks_part_of(from->exchange, i, from->group->first_replica, from->group->replicas);
        const uint64_t source = from->exchange->buffers[i].address + part.offset,
                       target = to->exchange->buffers[i].address + part.offset;
        if (part.bytes > 0 && mover->gpu)
            LKS_CU(mover->gpu, cuMemcpyAsync, target, source, part.bytes, mover->gpu->stream);
        if (part.bytes > 0 && !mover->gpu) memcpy(lks_as_pointer(target), lks_as_pointer(source), part.bytes);
    }
}

static void move_parts(const copies *c, const peer *own) {
    lks_gpu *gpu = own->gpu;
    for (const peer *other = c->peers; other < c->peers + c->count; other++) {
        if (other == own || (!gpu && other->gpu)) continue;
        if (gpu && other->gpu) LKS_CU(gpu, cuStreamWaitEvent, gpu->stream, other->ready, 0);
        move_part(own, other, own);
        if (gpu && !other->gpu) move_part(own, own, other);
    }
    if (gpu) LKS_CU(gpu, cuEventRecord, own->done, gpu->stream);
    if (gpu && c->has_cpu) lks_gpu_wait(gpu);
}

static lks_status barrier(const copies *c, const peer *own, lks_error *err) {
    if (own->gpu && !lks_gpu_ok(own->gpu)) return own->gpu->error.status;
    return lks_pool_wait(c->hosts, -1, NULL) ? LKS_OK : lks_fail_abandoned(err);
}

static lks_status exchange(lks_communicator *communicator, lks_device_group *group, const lks_exchange *wanted,
                           lks_error *err) {
    copies *c = (copies *)communicator;
    peer *own = &c->peers[group->number];
    own->exchange = wanted;
    if (own->gpu) LKS_CU(own->gpu, cuEventRecord, own->ready, own->gpu->stream);
    LKS_TRY(barrier(c, own, err));
    move_parts(c, own);
    /* The others may still be reading `wanted`, so even a group that has failed comes to this barrier. Nor
     * can it be abandoned: a group abandons only after it has left here, and all have come in. */
    if (!lks_pool_wait(c->hosts, -1, NULL)) return lks_fail_abandoned(err);
    for (const peer *other = c->peers; other < c->peers + c->count && own->gpu; other++)
        if (other != own && other->gpu) LKS_CU(own->gpu, cuStreamWaitEvent, own->gpu->stream, other->done, 0);
    return own->gpu ? own->gpu->error.status : LKS_OK;
}

/* Its stream may still be copying from the others' memory, which is about to be freed. */
static void abandon(lks_communicator *communicator, lks_device_group *group) {
    const copies *c = (copies *)communicator;
    lks_gpu *gpu = c->peers[group->number].gpu;
    lks_pool_abandon(c->hosts);
    if (gpu && gpu->entered) lks_gpu_note(gpu, "cuStreamSynchronize", gpu->api->cuStreamSynchronize(gpu->stream));
}

static void close_copies(lks_communicator *communicator) {
    copies *c = (copies *)communicator;
    for (const peer *s = c->peers; s < c->peers + c->count; s++) {
        if (!s->gpu) continue;
        lks_gpu_enter(s->gpu);
        LKS_CU_FREE(s->gpu, cuEventDestroy_v2, s->ready);
        LKS_CU_FREE(s->gpu, cuEventDestroy_v2, s->done);
        lks_gpu_leave(s->gpu, NULL);
    }
    free(c);
}

lks_status lks_open_copies(lks_device_group *const *groups, int count, lks_thread_pool *hosts, lks_communicator **out,
                           lks_error *err) {
    copies *c = calloc(1, sizeof *c + (size_t)count * sizeof(peer));
    if (!c) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    c->communicator =
        (lks_communicator){.name = "copies", .exchange = exchange, .abandon = abandon, .close = close_copies};
    c->hosts = hosts;
    *out = &c->communicator;
    while (c->count < count) {
        peer *s = &c->peers[c->count];
        s->group = groups[c->count++];
        c->has_cpu |= !lks_is_gpu(s->group);
        if (!lks_is_gpu(s->group)) continue;
        s->gpu = (lks_gpu *)s->group;
        lks_gpu_enter(s->gpu);
        s->ready = lks_gpu_event(s->gpu, false);
        s->done = lks_gpu_event(s->gpu, false);
        LKS_TRY(lks_gpu_leave(s->gpu, err));
    }
    return LKS_OK;
}
