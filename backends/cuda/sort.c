#include "backends/cuda/sort.h"

#include <inttypes.h>

enum {
    BYTES_PER_KEY = 12,      /* with its place */
    MOST_SHARED_KEYS = 2048, /* the largest power of 2 that leaves room in 48 KB of shared memory */
    SORTING_BLOCKS = 256     /* chosen, not tuned */
};

static const char *size_text(lks_arena *arena, lks_dim dim) {
    const char *symbol = dim.symbol ? lks_symbol_text(dim.symbol) : "batch";
    return lks_format(arena, "%" PRId64 " * call.%s + %" PRId64, dim.scale, symbol, dim.offset);
}

lks_cuda_parts lks_cuda_sort(const lks_plan *plan, const lks_instruction *sort) {
    static const char *const bits[] = {"u8", "u8", "int", "i64", "u16", "u16", "u32", "u64"};
    static const char *const infinities[] = {"0", "0", "0", "0", "0x7C00", "0x7F80", "0x7F800000", "0x7FFULL << 52"};
    lks_arena *arena = plan->arena;
    const lks_type *type = &sort->operands.items[1]->type, leading = lks_remove_axis(*type, type->rank - 1);
    const int64_t stride = lks_dim_size(type->dims[type->rank - 1], &plan->capacity);
    const int64_t rows = lks_element_count(&leading, &plan->capacity);
    const int blocks = rows < 1 ? 1 : rows < SORTING_BLOCKS ? (int)rows : SORTING_BLOCKS;
    int64_t room = 2;
    while (room < stride) room *= 2;
    lks_cuda_parts parts = {.scratch_bytes = room > MOST_SHARED_KEYS ? blocks * room * BYTES_PER_KEY : 0};
    lks_text body = {.arena = arena};
    if (parts.scratch_bytes == 0)
        lks_append(&body, "  __shared__ u64 keys[%" PRId64 "];\n  __shared__ int places[%" PRId64 "];\n", room, room);
    else
        lks_append(&body,
                   "  u64 *keys = (u64 *)(call.scratch + (u64)block * %" PRId64 ");\n"
                   "  int *places = (int *)(keys + %" PRId64 ");\n",
                   room * BYTES_PER_KEY, room);
    /* Rows in the gaps are sorted too, which does no harm. */
    const lks_type others = leading.rank ? lks_remove_axis(leading, 0) : leading;
    lks_append(&body, "  for (i64 row = block; row < (%s) * %" PRId64 "; row += blocks)\n",
               leading.rank ? size_text(arena, leading.dims[0]) : "1", lks_element_count(&others, &plan->capacity));
    const lks_dim size = sort->operands.items[0]->type.dims[type->rank - 1];
    lks_append(&body, "    sort_row<%" PRId64 ">((int *)b[0] + row * %" PRId64 ", %" PRId64 ", %s, ", room,
               lks_dim_size(size, &plan->capacity),
               sort->node->op == LKS_OP_PARTIAL_ARGSORT ? sort->node->attrs.start.offset : 0, size_text(arena, size));
    lks_append(&body, "(%s *)b[1] + row * %" PRId64 ", %s, %s, %s, keys, places);\n", bits[type->dtype], stride,
               size_text(arena, type->dims[type->rank - 1]), infinities[type->dtype],
               sort->node->attrs.flag ? "~0ULL" : "0");
    LKS_PUSH(arena, parts.list, (lks_cuda_part){.body = body.chars, .blocks = blocks});
    return parts;
}
