#include "backends/cuda/sort.h"

#include "support/parts.h"

#include <inttypes.h>

enum { TILE = 2048 }; /* of items, as in sort.cuh */

/* Chosen, not tuned. */
enum {
    MOST_SELECTED = TILE / 4, /* ranks that are found without sorting the rest */
    LEAST_SPAN = 4 * TILE,    /* that pays for a block's first and last sort */
    SELECTING_BLOCKS = 1024
};

/* The launches hand rows on through the two halves of the scratch, in turns. */
typedef struct {
    lks_arena *arena;
    const lks_cuda_rows *rows;
    lks_cuda_parts *parts;
    const char *item;
    int64_t item_bytes, stride; /* the second is a row's items in the scratch */
} sorter;

static const char *item_type(const lks_cuda_rows *rows) {
    return rows->wide ? "sorting::Wide" : "u64";
}

static int64_t least(int64_t x, int64_t y) {
    return x < y ? x : y;
}

/* What is left of a row, if each `span` items keep only their first. */
static int64_t count_kept(const lks_cuda_rows *rows, int64_t span) {
    return rows->length / span * least(span, rows->keep) + least(rows->length % span, rows->keep);
}

static int64_t half_bytes(const sorter *s) {
    return s->rows->count * s->stride * s->item_bytes;
}

static const char *half(const sorter *s, const char *turn) {
    return lks_format(s->arena, "(%s *)(call.scratch + (%s) %% 2 * %" PRId64 "LL)", s->item, turn, half_bytes(s));
}

static const char *put_in_half(const sorter *s, const char *turn) {
    return lks_format(s->arena,
                      "  const auto put = [&](u64 row, u32 i, %s item) { (%s)[row * %" PRId64 " + i] = item; };\n",
                      s->item, half(s, turn), s->stride);
}

static void add_launch(const sorter *s, const char *body, int64_t blocks) {
    LKS_PUSH(s->arena, s->parts->list,
             (lks_cuda_part){.body = lks_format(s->arena, "%s%s", s->rows->sizes, body),
                             .blocks = blocks < 1 ? 1 : (int)least(blocks, LKS_MOST_BLOCKS)});
}

/* A plan counts the scratch as written and read once, and it really has so many `items` pass through. */
static void use_scratch(const sorter *s, int halves, int64_t items) {
    s->parts->scratch_bytes = halves * half_bytes(s);
    s->parts->cost.extra_bytes += 2 * (double)(s->rows->count * items * s->item_bytes - s->parts->scratch_bytes);
}

/* The merges find their runs' length from their number, so that they are one kernel. */
static void sort_by_merges(sorter *s) {
    const lks_cuda_rows *rows = s->rows;
    const int room = lks_power_of_2((double)rows->length, TILE);
    int merges = 0;
    while ((int64_t)TILE << merges < rows->length) merges++;
    s->stride = count_kept(rows, TILE);
    const char *turn = lks_format(s->arena, "%d - call.launch", merges), *put = put_in_half(s, turn);
    const char *last_put = rows->put ? rows->put : put;
    add_launch(s,
               lks_format(s->arena,
                          "%s%s  sorting::sort_runs<%s, %d>(block, blocks, rows, length, %" PRId64 ", get, put);\n",
                          rows->get, merges ? put : last_put, s->item, room, rows->keep),
               lks_divide_up(rows->count * lks_divide_up(rows->length, room) * room, TILE));
    int64_t passing = rows->put ? 0 : rows->length;
    for (int64_t span = TILE; span < rows->length; span *= 2) {
        const int64_t tiles = lks_divide_up(least(least(2 * span, rows->keep), rows->length), TILE);
        add_launch(s,
                   lks_format(s->arena,
                              "%s  sorting::merge_runs(block, blocks, rows, length, %" PRId64
                              ", %dU << (call.launch - 1), %s, %" PRId64 ", put);\n",
                              2 * span < rows->length ? put : last_put, rows->keep, TILE,
                              half(s, lks_format(s->arena, "1 + %s", turn)), s->stride),
                   rows->count * lks_divide_up(rows->length, 2 * span) * tiles);
        passing += count_kept(rows, span);
    }
    use_scratch(s, merges ? 2 : !rows->put, passing);
}

/* Each launch leaves the best of each span for the next, until one span is the whole row. */
static void select_by_spans(sorter *s) {
    const lks_cuda_rows *rows = s->rows;
    const char *get = rows->get, *left = "length";
    int64_t passing = 0;
    for (int64_t length = rows->length, turn = 0;; turn++) {
        const int64_t wanted = lks_divide_up(SELECTING_BLOCKS, rows->count > 0 ? rows->count : 1);
        const int64_t span = lks_divide_up(lks_divide_up(length, wanted), LEAST_SPAN) * LEAST_SPAN;
        const int64_t pieces = lks_divide_up(length, span);
        const char *own_turn = lks_format(s->arena, "%" PRId64, turn);
        length = pieces * rows->keep;
        if (turn == 0) s->stride = length;
        add_launch(s,
                   lks_format(s->arena,
                              "%s%s  sorting::select<%s>(block, blocks, rows, %s, %" PRId64 ", %" PRId64
                              ", get, put);\n",
                              get, pieces > 1 ? put_in_half(s, own_turn) : rows->put, s->item, left, rows->keep, span),
                   rows->count * pieces);
        if (pieces == 1) break;
        passing += length;
        get = lks_format(s->arena, "  const auto get = [&](u64 row, u32 i) { return (%s)[row * %" PRId64 " + i]; };\n",
                         half(s, own_turn), s->stride);
        left = lks_format(s->arena, "sorting::divide_up<u32>(%s, %" PRId64 ") * %" PRId64, left, span, rows->keep);
    }
    use_scratch(s, passing ? 2 : 0, passing);
}

void lks_cuda_sort_rows(lks_arena *arena, const lks_cuda_rows *rows, lks_cuda_parts *parts) {
    sorter s = {
        .arena = arena, .rows = rows, .parts = parts, .item = item_type(rows), .item_bytes = rows->wide ? 16 : 8};
    (rows->length > TILE && rows->keep <= MOST_SELECTED ? select_by_spans : sort_by_merges)(&s);
}

static const char *get_keys(lks_arena *arena, const lks_instruction *sort, const lks_cuda_rows *rows) {
    static const char *const bits[] = {"u8", "u8", "int", "i64", "u16", "u16", "u32", "u64"};
    static const char *const infinities[] = {"0", "0", "0", "0", "0x7C00", "0x7F80", "0x7F800000", "0x7FFULL << 52"};
    const lks_dtype dtype = sort->operands.items[1]->type.dtype;
    return lks_format(
        arena,
        "  const auto get = [&](u64 row, u32 i) {\n"
        "    return sorting::item_of(%ssorting::ordered<%s>(((%s *)b[1])[row * %" PRId64 " + i], %s), i);\n"
        "  };\n",
        sort->node->attrs.flag ? "~" : "", rows->wide ? "u64" : "u32", bits[dtype], rows->length, infinities[dtype]);
}

/* The ranks past the end of a row are 0. */
static const char *put_places(lks_arena *arena, const lks_cuda_rows *rows, int64_t first, bool may_pass_end) {
    lks_text text = {.arena = arena};
    lks_append(&text, "  const i64 first = %" PRId64 ", size = %" PRId64 ";\n", first, rows->keep - first);
    if (may_pass_end)
        lks_append(&text,
                   "  for (u64 i = (u64)block * blockDim.x + threadIdx.x; length < first + size && i < rows * size; "
                   "i += blocks * blockDim.x)\n"
                   "    if (first + i %% size >= length) ((int *)b[0])[i] = 0;\n");
    lks_append(
        &text,
        "  const auto put = [&](u64 row, u32 rank, %s item) {\n"
        "    if (rank >= first && rank < length) ((int *)b[0])[row * size + rank - first] = sorting::place_of(item);\n"
        "  };\n",
        item_type(rows));
    return text.chars;
}

lks_cuda_parts lks_cuda_sort(const lks_plan *plan, const lks_instruction *sort) {
    lks_arena *arena = plan->arena;
    const lks_type *type = &sort->operands.items[1]->type, leading = lks_remove_axis(*type, type->rank - 1);
    const lks_type others = leading.rank ? lks_remove_axis(leading, 0) : leading;
    const lks_dim length = type->dims[type->rank - 1];
    const bool partial = sort->node->op == LKS_OP_PARTIAL_ARGSORT;
    const int64_t first = partial ? sort->node->attrs.start.offset : 0;
    const int64_t size = lks_dim_size(sort->operands.items[0]->type.dims[type->rank - 1], &plan->capacity);
    lks_cuda_rows rows = {.count = lks_element_count(&leading, &plan->capacity),
                          .length = lks_dim_size(length, &plan->capacity),
                          .keep = first + size,
                          .wide = lks_dtype_bytes(type->dtype) == 8};
    /* Rows in the gaps are sorted too, which does no harm. */
    rows.sizes = lks_format(arena, "  const u64 rows = (u64)(%s) * %" PRId64 ";\n  const u32 length = %s;\n",
                            leading.rank ? lks_cuda_size(arena, leading.dims[0]) : "1",
                            lks_element_count(&others, &plan->capacity), lks_cuda_size(arena, length));
    rows.get = get_keys(arena, sort, &rows);
    rows.put = put_places(arena, &rows, first, partial && (length.symbol || rows.length < rows.keep));
    lks_cuda_parts parts = {0};
    if (size > 0) lks_cuda_sort_rows(arena, &rows, &parts);
    return parts;
}
