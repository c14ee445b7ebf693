#include "runtime/collective/communicator.h"

#include "executable/extent.h"

#include <string.h>

#define ABANDONED "another replica failed"

lks_exchange lks_describe_exchange(const lks_device_program *program, const lks_command *command,
                                   const uint64_t *addresses, const lks_call *call, lks_exchange_buffer *buffers) {
    const lks_sizes sizes = lks_replica_sizes(program, call, 0);
    for (int i = 0; i < command->operands.count; i++) {
        const lks_operand *operand = &command->operands.items[i];
        buffers[i] = (lks_exchange_buffer){.address = addresses[i],
                                           .dtype = operand->type->dtype,
                                           .elements = lks_extent(operand->type, &sizes, &program->capacity),
                                           .window = operand->allocation->window};
    }
    return (lks_exchange){.sums = command->sums,
                          .awaited_later = command->awaited_later,
                          .buffers = buffers,
                          .command = (int)(command - program->commands.items),
                          .count = command->operands.count,
                          .replicas = program->all_replicas,
                          .call = call};
}

static size_t start_of(const lks_exchange *exchange, int buffer, int replica) {
    return (size_t)lks_own_offset(exchange->buffers[buffer].window, replica,
                                  lks_share_start(exchange->call, exchange->replicas, replica));
}

lks_byte_range lks_part_of(const lks_exchange *exchange, int buffer, int first, int count) {
    const size_t offset = start_of(exchange, buffer, first);
    return (lks_byte_range){offset, start_of(exchange, buffer, first + count) - offset};
}

lks_status lks_fail_abandoned(lks_error *err) {
    return lks_fail(err, LKS_UNAVAILABLE, ABANDONED);
}

lks_status lks_fail_unanswered(lks_error *err, const char *others, double timeout) {
    return lks_fail(err, LKS_UNAVAILABLE,
                    "no answer from the other %s within %g s; if a step takes that long, raise --timeout", others,
                    timeout);
}

const lks_error *lks_likelier_cause(const lks_error *known, const lks_error *other) {
    return other->status != LKS_OK && (!known || strstr(known->message, ABANDONED)) ? other : known;
}
