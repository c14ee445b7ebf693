/* The parcels of an exchange travel packed in host memory, since an engine's call costs more than copying them. The
 * parties of one worker take turns to pack, and the first calls the engine for all. */
#include "runtime/workers/relay.h"

#include "runtime/gpu/gpu.h"
#include "runtime/gpu/party.h"
#include "runtime/workers/courier.h"
#include "support/add.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    char *bytes;
    size_t size;
} crate;

typedef struct {
    lks_transport transport;
    lks_job *job;
    lks_team *hosts;
    int parties;
    lks_courier *courier; /* NULL until an exchange is to overlap */
    lks_party *sender;    /* whose exchanges the courier carries */
    crate crates[LKS_LANE_COUNT];
} relay;

/* One call of the engine: a gather, or the sums of one type. */
typedef struct {
    relay *relay;
    lks_party *party;
    const lks_exchange *exchange;
    lks_lane lane;
    lks_dtype dtype;
    size_t bytes;
} shipment;

static void read_memory(lks_party *party, void *to, uint64_t from, size_t bytes) {
    if (lks_is_gpu(party))
        lks_gpu_download((lks_gpu *)party, to, from, bytes);
    else if (bytes > 0)
        memcpy(to, lks_as_pointer(from), bytes);
}

static void write_memory(lks_party *party, uint64_t to, const void *from, size_t bytes) {
    if (lks_is_gpu(party))
        lks_gpu_upload((lks_gpu *)party, to, from, bytes);
    else if (bytes > 0)
        memcpy(lks_as_pointer(to), from, bytes);
}

static size_t summed_bytes(const lks_parcel *parcel) {
    return (size_t)parcel->elements * lks_dtype_bytes(parcel->dtype);
}

static lks_stretch part_of_worker(const shipment *s, int parcel, int worker) {
    const int *first = &s->relay->job->first_replicas[worker];
    return lks_part_of(s->exchange, parcel, first[0], first[1] - first[0]);
}

/* A later party's sums pass through the second half of the crate. */
static void pack_sums(const shipment *s, char *packed) {
    char *to = s->party->number > 0 ? packed + s->bytes : packed;
    for (const lks_parcel *p = s->exchange->parcels; p < s->exchange->parcels + s->exchange->count; p++) {
        if (p->dtype != s->dtype) continue;
        read_memory(s->party, to, p->address, summed_bytes(p));
        to += summed_bytes(p);
    }
    if (s->party->number > 0)
        lks_add_arrays(s->dtype, packed, packed, packed + s->bytes, s->bytes / lks_dtype_bytes(s->dtype));
}

static void unpack_sums(const shipment *s, const char *packed) {
    for (const lks_parcel *p = s->exchange->parcels; p < s->exchange->parcels + s->exchange->count; p++) {
        if (p->dtype != s->dtype) continue;
        write_memory(s->party, p->address, packed, summed_bytes(p));
        packed += summed_bytes(p);
    }
}

/* A gather is packed worker by worker, and within each parcel by parcel. */
static void pack_parts(const shipment *s, char *packed) {
    const lks_job *job = s->relay->job;
    packed += job->starts[job->worker];
    for (int i = 0; i < s->exchange->count; i++) {
        const lks_stretch all = part_of_worker(s, i, job->worker),
                          own = lks_part_of(s->exchange, i, s->party->first_replica, s->party->replicas);
        read_memory(s->party, packed + (own.offset - all.offset), s->exchange->parcels[i].address + own.offset,
                    own.bytes);
        packed += all.bytes;
    }
}

static void unpack_parts(const shipment *s, const char *packed) {
    const lks_job *job = s->relay->job;
    for (int w = 0; w < job->workers; w++) {
        for (int i = 0; i < s->exchange->count; i++) {
            const lks_stretch part = part_of_worker(s, i, w);
            if (w != job->worker || s->relay->parties > 1)
                write_memory(s->party, s->exchange->parcels[i].address + part.offset, packed, part.bytes);
            packed += part.bytes;
        }
    }
}

static lks_status make_room(const shipment *s, lks_error *err) {
    const lks_job *job = s->relay->job;
    for (int w = 0; w < job->workers && !s->exchange->sums; w++) {
        job->starts[w + 1] = job->starts[w];
        for (int i = 0; i < s->exchange->count; i++) job->starts[w + 1] += part_of_worker(s, i, w).bytes;
    }
    const size_t size =
        1 + (s->exchange->sums ? s->bytes * (s->relay->parties > 1 ? 2 : 1) : job->starts[job->workers]);
    crate *c = &s->relay->crates[s->lane];
    if (size <= c->size) return LKS_OK;
    free(c->bytes);
    c->bytes = malloc(size);
    c->size = c->bytes ? size : 0;
    return c->bytes ? LKS_OK : lks_fail(err, LKS_NO_MEMORY, "out of memory for an exchange between workers");
}

static lks_status meet(const shipment *s, lks_error *err) {
    if (lks_is_gpu(s->party)) LKS_TRY(((lks_gpu *)s->party)->error.status);
    return s->relay->parties == 1 || lks_team_wait(s->relay->hosts, -1) ? LKS_OK : lks_fail_abandoned(err);
}

static lks_status call_engine(const shipment *s, void *data, lks_error *err) {
    const lks_job *job = s->relay->job;
    if (s->exchange->sums)
        return job->engine->sum(job->link, s->lane, data, s->dtype, s->bytes / lks_dtype_bytes(s->dtype), err);
    return lks_job_swap_parts(job, data, err);
}

static lks_status ship(const shipment *s, lks_error *err) {
    const crate *c = &s->relay->crates[s->lane];
    if (s->party->number == 0) LKS_TRY(make_room(s, err));
    for (int turn = 0; turn < s->relay->parties; turn++) {
        if (turn == s->party->number) (s->exchange->sums ? pack_sums : pack_parts)(s, c->bytes);
        LKS_TRY(meet(s, err));
    }
    if (s->party->number == 0) LKS_TRY(call_engine(s, c->bytes, err));
    LKS_TRY(meet(s, err));
    (s->exchange->sums ? unpack_sums : unpack_parts)(s, c->bytes);
    return meet(s, err);
}

static bool is_lone_cpu(const relay *r, const lks_party *party) {
    return r->parties == 1 && !lks_is_gpu(party);
}

static lks_status ship_sums(shipment s, lks_error *err) {
    const lks_parcel *parcels = s.exchange->parcels, *end = parcels + s.exchange->count;
    unsigned shipped = 0;
    for (const lks_parcel *first = parcels; first < end; first++) {
        if (shipped >> first->dtype & 1) continue;
        shipped |= 1U << first->dtype;
        s.dtype = first->dtype;
        s.bytes = 0;
        for (const lks_parcel *p = first; p < end; p++) s.bytes += p->dtype == s.dtype ? summed_bytes(p) : 0;
        const bool in_place = s.bytes == summed_bytes(first) && is_lone_cpu(s.relay, s.party);
        if (s.bytes > 0) LKS_TRY(in_place ? call_engine(&s, lks_as_pointer(first->address), err) : ship(&s, err));
    }
    return LKS_OK;
}

/* A failure here must also end the step's own wait in the other lane. */
static lks_status carry(void *context, const lks_exchange *wanted, lks_error *err) {
    relay *r = context;
    const lks_status status = ship_sums((shipment){r, r->sender, wanted, .lane = LKS_LANE_BULK}, err);
    if (status != LKS_OK) r->job->engine->interrupt(r->job->link);
    return status;
}

static lks_status await(lks_transport *transport, lks_party *party, lks_error *err) {
    const relay *r = (relay *)transport;
    (void)party;
    return r->courier ? lks_courier_wait(r->courier, err) : LKS_OK;
}

static lks_status exchange(lks_transport *transport, lks_party *party, const lks_exchange *wanted, lks_error *err) {
    relay *r = (relay *)transport;
    shipment s = {r, party, wanted, .lane = LKS_LANE_QUICK};
    if (!wanted->sums) return ship(&s, err);
    size_t bytes = 0;
    for (int i = 0; i < wanted->count; i++) bytes += summed_bytes(&wanted->parcels[i]);
    if (bytes < LKS_OVERLAPPED_BYTES) return ship_sums(s, err);
    if (wanted->awaited_later && !r->courier && r->job->link->concurrent && is_lone_cpu(r, party)) {
        r->sender = party;
        r->courier = lks_courier_open(carry, r);
    }
    if (wanted->awaited_later && r->courier) {
        lks_courier_send(r->courier, wanted);
        return LKS_OK;
    }
    LKS_TRY(await(transport, party, err));
    s.lane = LKS_LANE_BULK;
    return ship_sums(s, err);
}

static void abandon(lks_transport *transport, lks_party *party) {
    const relay *r = (relay *)transport;
    r->job->engine->interrupt(r->job->link);
    lks_team_abandon(r->hosts);
    await(transport, party, NULL);
}

static void close_relay(lks_transport *transport) {
    relay *r = (relay *)transport;
    lks_courier_close(r->courier);
    for (int lane = 0; lane < LKS_LANE_COUNT; lane++) free(r->crates[lane].bytes);
    free(r);
}

lks_status lks_open_relay(lks_job *job, int parties, lks_team *hosts, lks_transport **out, lks_error *err) {
    relay *r = calloc(1, sizeof *r);
    if (!r) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    *r = (relay){.transport = {.name = job->engine->library,
                               .sums = true,
                               .exchange = exchange,
                               .await = await,
                               .abandon = abandon,
                               .close = close_relay},
                 .job = job,
                 .hosts = hosts,
                 .parties = parties};
    *out = &r->transport;
    return LKS_OK;
}
