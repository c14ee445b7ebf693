#include "runtime/device/cpu/builtins.h"

#include "executable/extent.h"
#include "support/add.h"

#include <string.h>

typedef struct {
    int64_t begin, end;
} part;

static part part_of(int64_t count, int64_t unit, int64_t worker, int workers) {
    if (workers == 1) return (part){0, count};
    const int64_t units = lks_divide_up(count, unit), end = units * (worker + 1) / workers * unit;
    return (part){units * worker / workers * unit, end < count ? end : count};
}

static void add_parts(const lks_device_program *program, const lks_command *add, char *const *operands, part own) {
    const lks_dtype dtype = add->operands.items[0].type->dtype;
    const int64_t stride = add->operands.items[1].allocation->window->replica_stride;
    char *sum = operands[0] + own.begin;
    const char *first = operands[1] + own.begin;
    for (int replica = 1; replica < program->replicas; replica++)
        lks_add_arrays(dtype, sum, replica == 1 ? first : sum, first + replica * stride,
                       (size_t)(own.end - own.begin) / lks_dtype_bytes(dtype));
}

void lks_perform(const lks_device_program *program, const lks_command *command, const lks_thread *thread,
                 const lks_sizes *sizes) {
    const int64_t worker = command->threads.whole_group ? thread->in_group : thread->in_device;
    if (worker >= command->threads.count) return;
    const lks_operand *to = &command->operands.items[0];
    char *const *operands = (char *const *)thread->arguments + command->first_argument;
    if (to->allocation->space == LKS_SPACE_OUTPUT && !lks_is_compact(to->type)) {
        const part own = part_of(lks_byte_count(to->type, sizes), LKS_LINE_BYTES, worker, command->threads.count);
        lks_copy_part_compactly(operands[0], operands[1], to->type, sizes, &program->capacity, own.begin, own.end);
    } else {
        const int64_t bytes = lks_extent_bytes(to->type, sizes, &program->capacity);
        const part own = part_of(bytes, LKS_LINE_BYTES, worker, command->threads.count);
        if (own.end <= own.begin) return;
        if (command->action == LKS_DO_CLEAR)
            memset(operands[0] + own.begin, 0, (size_t)(own.end - own.begin));
        else if (command->action == LKS_DO_ADD)
            add_parts(program, command, operands, own);
        else
            memcpy(operands[0] + own.begin, operands[1] + own.begin, (size_t)(own.end - own.begin));
    }
}
