#include "runtime/device/cpu/builtins.h"

#include "executable/extent.h"
#include "support/add.h"

#include <math.h>
#include <string.h>

typedef struct {
    int64_t begin, end;
} part;

static part part_of(int64_t count, int64_t unit, int64_t worker, int workers) {
    if (workers == 1) return (part){0, count};
    const int64_t units = lks_divide_up(count, unit), end = units * (worker + 1) / workers * unit;
    return (part){units * worker / workers * unit, end < count ? end : count};
}

typedef struct {
    uint64_t key;
    int64_t position;
} entry;

/* Unsigned order is the order of the values, with the two zeros equal, and NaN last. */
static uint64_t key_at(lks_dtype dtype, const void *data, int64_t at) {
    const uint64_t sign = UINT64_C(1) << 63;
    if (!lks_is_float(dtype)) return (uint64_t)lks_get_integer(dtype, data, (size_t)at) ^ sign;
    const double value = lks_get_float(dtype, data, (size_t)at);
    if (isnan(value) || value == 0) return value == 0 ? sign : UINT64_MAX;
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits & sign ? ~bits : bits | sign;
}

/* A merge sort, as it must be stable and allocate nothing. Gives the array that holds the result. */
static const entry *sort_entries(entry *entries, entry *spare, int64_t count) {
    for (int64_t run = 1; run < count; run *= 2) {
        for (int64_t first = 0; first < count; first += 2 * run) {
            const int64_t middle = first + run < count ? first + run : count,
                          end = middle + run < count ? middle + run : count;
            for (int64_t left = first, right = middle, to = first; to < end; to++)
                spare[to] =
                    entries[left < middle && (right == end || entries[left].key <= entries[right].key) ? left++
                                                                                                       : right++];
        }
        entry *merged = spare;
        spare = entries;
        entries = merged;
    }
    return entries;
}

static void sort_rows(const lks_device_program *program, const lks_command *sort, const lks_thread *thread,
                      const lks_sizes *sizes, int64_t worker) {
    void *const *operands = thread->arguments + sort->first_argument;
    const lks_type *type = sort->operands.items[1].type, leading = lks_remove_axis(*type, type->rank - 1);
    const int64_t length = lks_dim_size(type->dims[type->rank - 1], sizes),
                  stride = lks_dim_size(type->dims[type->rank - 1], &program->capacity);
    const uint64_t flip = sort->descends ? UINT64_MAX : 0;
    const part rows = part_of(lks_extent(&leading, sizes, &program->capacity), 1, worker, sort->threads.count);
    entry *entries = (entry *)thread->scratch;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int64_t i = 0; i < length; i++)
            entries[i] = (entry){key_at(type->dtype, operands[1], row * stride + i) ^ flip, i};
        const entry *sorted = sort_entries(entries, entries + length, length);
        for (int64_t i = 0; i < length; i++) ((int32_t *)operands[0])[row * stride + i] = (int32_t)sorted[i].position;
    }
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
    if (command->action == LKS_DO_SORT) {
        sort_rows(program, command, thread, sizes, worker);
    } else if (to->allocation->space == LKS_SPACE_OUTPUT && !lks_is_compact(to->type)) {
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
