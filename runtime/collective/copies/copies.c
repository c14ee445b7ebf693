/* Gathers by copying, where NCCL is absent or refuses the devices. Each GPU fetches the others' parts in its own
 * stream, between events, and sends its own part to the CPUs. The host threads have a barrier only to tell each other
 * that an event has been recorded, unless a CPU needs the data. */
#include "runtime/collective/copies/copies.h"

#include "runtime/collective/hosted/hosted.h"
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/group.h"

#include <stdlib.h>
#include <string.h>

/* One group in one channel. */
typedef struct {
    void *ready, *done;
    const lks_exchange_buffer *buffers; /* of its exchange; they are its step's, so they outlast a failure */
} seat;

typedef struct {
    lks_device_group *group;
    bool is_gpu;
    seat seats[LKS_CHANNEL_COUNT];
} peer;

typedef struct {
    lks_hosted hosted;
    bool has_cpu;
    int count;
    peer peers[];
} copies;

/* One group's part in one exchange. */
typedef struct {
    const copies *all;
    peer *own;
    lks_gpu *gpu; /* NULL for a CPU */
    lks_channel channel;
    const lks_exchange *exchange;
} mover;

static void move_part(const mover *m, const peer *from, const peer *to) {
    for (int i = 0; i < m->exchange->count; i++) {
        const lks_byte_range part = lks_part_of(m->exchange, i, from->group->first_replica, from->group->replicas);
        const uint64_t source = from->seats[m->channel].buffers[i].address + part.offset,
                       target = to->seats[m->channel].buffers[i].address + part.offset;
        if (part.bytes > 0 && m->gpu) LKS_CU(m->gpu, cuMemcpyAsync, target, source, part.bytes, m->gpu->stream);
        if (part.bytes > 0 && !m->gpu) memcpy(lks_as_pointer(target), lks_as_pointer(source), part.bytes);
    }
}

static void move_parts(const mover *m) {
    lks_gpu *gpu = m->gpu;
    for (const peer *other = m->all->peers; other < m->all->peers + m->all->count; other++) {
        if (other == m->own || (!gpu && other->is_gpu)) continue;
        if (gpu && other->is_gpu) LKS_CU(gpu, cuStreamWaitEvent, gpu->stream, other->seats[m->channel].ready, 0);
        move_part(m, other, m->own);
        if (gpu && !other->is_gpu) move_part(m, m->own, other);
    }
    if (gpu) LKS_CU(gpu, cuEventRecord, m->own->seats[m->channel].done, gpu->stream);
    if (gpu && m->all->has_cpu) lks_gpu_wait(gpu);
}

static lks_status carry(lks_hosted *hosted, lks_device_group *group, lks_channel channel, const lks_exchange *wanted,
                        lks_error *err) {
    copies *c = (copies *)hosted;
    peer *own = &c->peers[group->number];
    lks_gpu *gpu = own->is_gpu ? (lks_gpu *)group : NULL;
    own->seats[channel].buffers = wanted->buffers;
    if (gpu) LKS_CU(gpu, cuEventRecord, own->seats[channel].ready, gpu->stream);
    /* A copy of a CPU's memory waits for the stream inside the driver, where there is no deadline. */
    if (gpu && c->has_cpu) lks_gpu_wait(gpu);
    LKS_TRY(lks_hosted_meet(hosted, group, channel, err));
    move_parts(&(mover){c, own, gpu, channel, wanted});
    LKS_TRY(lks_hosted_meet(hosted, group, channel, err));
    for (const peer *other = c->peers; other < c->peers + c->count && gpu; other++)
        if (other != own && other->is_gpu) LKS_CU(gpu, cuStreamWaitEvent, gpu->stream, other->seats[channel].done, 0);
    return gpu ? gpu->error.status : LKS_OK;
}

static void close_copies(lks_communicator *communicator) {
    copies *c = (copies *)communicator;
    lks_hosted_close(&c->hosted);
    for (const peer *p = c->peers; p < c->peers + c->count; p++) {
        if (!p->is_gpu) continue;
        lks_gpu *gpu = (lks_gpu *)p->group;
        lks_gpu_enter(gpu);
        for (const seat *s = p->seats; s < p->seats + LKS_CHANNEL_COUNT; s++) {
            LKS_CU_FREE(gpu, cuEventDestroy_v2, s->ready);
            LKS_CU_FREE(gpu, cuEventDestroy_v2, s->done);
        }
        lks_gpu_leave(gpu, NULL);
    }
    free(c);
}

lks_status lks_open_copies(lks_device_group *const *groups, int count, double timeout, lks_cancellation *cancellation,
                           lks_communicator **out, lks_error *err) {
    copies *c = calloc(1, sizeof *c + (size_t)count * sizeof(peer));
    if (!c) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    c->hosted = (lks_hosted){
        {.name = "copies", .close = close_copies}, carry, .timeout = timeout, .cancellation = cancellation};
    *out = &c->hosted.communicator;
    LKS_TRY(lks_hosted_open(&c->hosted, groups, count, err));
    while (c->count < count) {
        peer *p = &c->peers[c->count];
        p->group = groups[c->count++];
        p->is_gpu = lks_is_gpu(p->group);
        c->has_cpu |= !p->is_gpu;
        if (!p->is_gpu) continue;
        lks_gpu *gpu = (lks_gpu *)p->group;
        lks_gpu_enter(gpu);
        for (seat *s = p->seats; s < p->seats + LKS_CHANNEL_COUNT; s++) {
            s->ready = lks_gpu_event(gpu, false);
            s->done = lks_gpu_event(gpu, false);
        }
        LKS_TRY(lks_gpu_leave(gpu, err));
    }
    return LKS_OK;
}
