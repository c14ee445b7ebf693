#include "runtime/transport.h"

#include <string.h>

#define ABANDONED "another replica failed"

lks_exchange lks_describe_exchange(const lks_plan *plan, const lks_instruction *instruction, const uint64_t *addresses,
                                   const lks_call *call, lks_parcel *parcels) {
    const lks_sizes sizes = lks_replica_sizes(plan, call, 0);
    for (int i = 0; i < instruction->cells.count; i++) {
        const lks_cell *cell = instruction->cells.items[i];
        parcels[i] = (lks_parcel){.address = addresses[i],
                                  .dtype = cell->type.dtype,
                                  .elements = lks_span(&cell->type, &sizes, &plan->capacity),
                                  .window = cell->slot->window};
    }
    return (lks_exchange){.sums = instruction->node->op == LKS_OP_ALL_REDUCE,
                          .awaited_later = instruction->awaited_later,
                          .parcels = parcels,
                          .count = instruction->cells.count,
                          .replicas = plan->all_replicas,
                          .call = call};
}

static size_t start_of(const lks_exchange *exchange, int parcel, int replica) {
    return (size_t)lks_own_offset(exchange->parcels[parcel].window, replica,
                                  lks_share_start(exchange->call, exchange->replicas, replica));
}

lks_stretch lks_part_of(const lks_exchange *exchange, int parcel, int first, int count) {
    const size_t offset = start_of(exchange, parcel, first);
    return (lks_stretch){offset, start_of(exchange, parcel, first + count) - offset};
}

lks_status lks_fail_abandoned(lks_error *err) {
    return lks_fail(err, LKS_UNAVAILABLE, ABANDONED);
}

const lks_error *lks_likelier_cause(const lks_error *known, const lks_error *other) {
    return other->status != LKS_OK && (!known || strstr(known->message, ABANDONED)) ? other : known;
}
