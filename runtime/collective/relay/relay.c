/* The buffers of an exchange travel packed in host memory, since an engine's call costs more than copying them. The
 * groups of one worker take turns to pack, and the first calls the engine for all. */
#include "runtime/collective/relay/relay.h"

#include "runtime/collective/hosted/hosted.h"
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/group.h"
#include "support/add.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    char *bytes;
    size_t size;
} staging_buffer;

typedef struct {
    lks_hosted hosted;
    staging_buffer staging[LKS_CHANNEL_COUNT];
} relay;

/* One call of the engine: a gather, or the sums of one type. */
typedef struct {
    relay *relay;
    lks_device_group *group;
    const lks_exchange *exchange;
    lks_channel channel;
    lks_dtype dtype;
    size_t bytes;
} transfer;

static void read_memory(lks_device_group *group, void *to, uint64_t from, size_t bytes) {
    if (lks_is_gpu(group))
        lks_gpu_download((lks_gpu *)group, to, from, bytes);
    else if (bytes > 0)
        memcpy(to, lks_as_pointer(from), bytes);
}

static void write_memory(lks_device_group *group, uint64_t to, const void *from, size_t bytes) {
    if (lks_is_gpu(group))
        lks_gpu_upload((lks_gpu *)group, to, from, bytes);
    else if (bytes > 0)
        memcpy(lks_as_pointer(to), from, bytes);
}

static lks_byte_range part_of_worker(const transfer *s, int buffer, int worker) {
    const int *first = &s->relay->hosted.job->first_replicas[worker];
    return lks_part_of(s->exchange, buffer, first[0], first[1] - first[0]);
}

/* A later group's sums pass through the second half of the staging buffer. */
static void pack_sums(const transfer *s, char *packed) {
    char *to = s->group->number > 0 ? packed + s->bytes : packed;
    for (const lks_exchange_buffer *p = s->exchange->buffers; p < s->exchange->buffers + s->exchange->count; p++) {
        if (p->dtype != s->dtype) continue;
        read_memory(s->group, to, p->address, lks_summed_bytes(p));
        to += lks_summed_bytes(p);
    }
    if (s->group->number > 0)
        lks_add_arrays(s->dtype, packed, packed, packed + s->bytes, s->bytes / lks_dtype_bytes(s->dtype));
}

static void unpack_sums(const transfer *s, const char *packed) {
    for (const lks_exchange_buffer *p = s->exchange->buffers; p < s->exchange->buffers + s->exchange->count; p++) {
        if (p->dtype != s->dtype) continue;
        write_memory(s->group, p->address, packed, lks_summed_bytes(p));
        packed += lks_summed_bytes(p);
    }
}

/* A gather is packed worker by worker, and within each buffer by buffer. */
static void pack_parts(const transfer *s, char *packed) {
    const lks_job *job = s->relay->hosted.job;
    packed += job->starts[job->worker];
    for (int i = 0; i < s->exchange->count; i++) {
        const lks_byte_range all = part_of_worker(s, i, job->worker),
                             own = lks_part_of(s->exchange, i, s->group->first_replica, s->group->replicas);
        read_memory(s->group, packed + (own.offset - all.offset), s->exchange->buffers[i].address + own.offset,
                    own.bytes);
        packed += all.bytes;
    }
}

static void unpack_parts(const transfer *s, const char *packed) {
    const lks_job *job = s->relay->hosted.job;
    for (int w = 0; w < job->workers; w++) {
        for (int i = 0; i < s->exchange->count; i++) {
            const lks_byte_range part = part_of_worker(s, i, w);
            if (w != job->worker || s->relay->hosted.count > 1)
                write_memory(s->group, s->exchange->buffers[i].address + part.offset, packed, part.bytes);
            packed += part.bytes;
        }
    }
}

static lks_status make_room(const transfer *s, lks_error *err) {
    const lks_job *job = s->relay->hosted.job;
    for (int w = 0; w < job->workers && !s->exchange->sums; w++) {
        job->starts[w + 1] = job->starts[w];
        for (int i = 0; i < s->exchange->count; i++) job->starts[w + 1] += part_of_worker(s, i, w).bytes;
    }
    const size_t size =
        1 + (s->exchange->sums ? s->bytes * (s->relay->hosted.count > 1 ? 2 : 1) : job->starts[job->workers]);
    staging_buffer *staging = &s->relay->staging[s->channel];
    if (size <= staging->size) return LKS_OK;
    free(staging->bytes);
    staging->bytes = malloc(size);
    staging->size = staging->bytes ? size : 0;
    return staging->bytes ? LKS_OK : lks_fail(err, LKS_NO_MEMORY, "out of memory for an exchange between workers");
}

static lks_status barrier(const transfer *s, lks_error *err) {
    return lks_hosted_meet(&s->relay->hosted, s->group, s->channel, err);
}

static lks_status call_engine(const transfer *s, void *data, lks_error *err) {
    const lks_job *job = s->relay->hosted.job;
    if (s->exchange->sums)
        return job->engine->all_reduce(job->link, s->channel, data, s->dtype, s->bytes / lks_dtype_bytes(s->dtype),
                                       err);
    return lks_job_all_gatherv_in_step(job, data, err);
}

static lks_status exchange_staged(const transfer *s, lks_error *err) {
    const staging_buffer *staging = &s->relay->staging[s->channel];
    if (s->group->number == 0) LKS_TRY(make_room(s, err));
    for (int turn = 0; turn < s->relay->hosted.count; turn++) {
        if (turn == s->group->number) (s->exchange->sums ? pack_sums : pack_parts)(s, staging->bytes);
        LKS_TRY(barrier(s, err));
    }
    if (s->group->number == 0) LKS_TRY(call_engine(s, staging->bytes, err));
    LKS_TRY(barrier(s, err));
    (s->exchange->sums ? unpack_sums : unpack_parts)(s, staging->bytes);
    return barrier(s, err);
}

static bool is_lone_cpu(const relay *r, const lks_device_group *group) {
    return r->hosted.count == 1 && !lks_is_gpu(group);
}

static lks_status all_reduce_buffers(transfer s, lks_error *err) {
    const lks_exchange_buffer *buffers = s.exchange->buffers, *end = buffers + s.exchange->count;
    unsigned done = 0;
    for (const lks_exchange_buffer *first = buffers; first < end; first++) {
        if (done >> first->dtype & 1) continue;
        done |= 1U << first->dtype;
        s.dtype = first->dtype;
        s.bytes = 0;
        for (const lks_exchange_buffer *p = first; p < end; p++)
            s.bytes += p->dtype == s.dtype ? lks_summed_bytes(p) : 0;
        const bool in_place = s.bytes == lks_summed_bytes(first) && is_lone_cpu(s.relay, s.group);
        if (s.bytes > 0)
            LKS_TRY(in_place ? call_engine(&s, lks_as_pointer(first->address), err) : exchange_staged(&s, err));
    }
    return LKS_OK;
}

static lks_status carry(lks_hosted *hosted, lks_device_group *group, lks_channel channel, const lks_exchange *wanted,
                        lks_error *err) {
    const transfer s = {(relay *)hosted, group, wanted, .channel = channel};
    return wanted->sums ? all_reduce_buffers(s, err) : exchange_staged(&s, err);
}

static void close_relay(lks_communicator *communicator) {
    relay *r = (relay *)communicator;
    lks_hosted_close(&r->hosted);
    for (int channel = 0; channel < LKS_CHANNEL_COUNT; channel++) free(r->staging[channel].bytes);
    free(r);
}

lks_status lks_open_relay(lks_job *job, lks_device_group *const *groups, int count, lks_cancellation *cancellation,
                          lks_communicator **out, lks_error *err) {
    relay *r = calloc(1, sizeof *r);
    if (!r) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    r->hosted = (lks_hosted){{.name = job->engine->library, .sums = true, .close = close_relay},
                             carry,
                             job,
                             job->timeout,
                             .cancellation = cancellation};
    *out = &r->hosted.communicator;
    return lks_hosted_open(&r->hosted, groups, count, err);
}
