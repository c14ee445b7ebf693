/* A product of half types on tensor cores, as an implicit GEMM. tensor_product.cuh has the pipeline; this writes what
 * fetches the factors, and what follows a finished tile. */
#include "backends/cuda/product.h"

#include <math.h>

enum { THREADS = 128, DEPTH = 32, STAGES = 4, MARGIN = 8 }; /* as in tensor_product.cuh */
enum { CHUNK = LKS_ACCESS_BYTES / 2, INSTRUCTION_DEPTH = 16 };

/* Chosen, not tuned. */
enum {
    LEAST_TILE = 32,
    BUSY_TILE = 64, /* a side is cut to this for the sake of more tiles */
    MOST_TILE = 128,
    BUSY_TILES = 100,
    RESIDENT_BLOCKS = 2, /* so that one multiplies while another stores */
    LEAST_TERMS = 8
};

/* How a factor is copied to shared memory. */
typedef struct {
    bool along_depth; /* its lines are, and else along its side */
    bool in_chunks;   /* asynchronously, and else item by item */
} passage;

bool lks_suits_tensor_cores(const lks_cuda_writer *w, const lks_product *product) {
    const lks_product_operand *left = &product->left, *right = &product->right;
    return w->capability >= LKS_TENSOR_CORE_CAPABILITY && !w->kernel->sum.exact && product->dtype == LKS_F32 &&
           left->offset && right->offset && lks_is_half(left->dtype) && left->dtype == right->dtype &&
           w->kernel->sum.terms >= LEAST_TERMS;
}

static bool has_chunks(const lks_cuda_writer *w, const lks_product_operand *x, int axis) {
    return x->strided && lks_cuda_is_packed(w, (lks_access){x->buffer, x->offset}, axis, CHUNK) &&
           lks_extent_divides(&w->kernel->axes[axis], CHUNK);
}

static passage choose_passage(const lks_cuda_writer *w, const lks_cuda_tiles *t, const lks_tile_side *s) {
    const int deepest = lks_last_axis(t->product->depth_axes);
    if (has_chunks(w, s->factor, deepest)) return (passage){.along_depth = true, .in_chunks = true};
    if (has_chunks(w, s->factor, lks_last_axis(s->axes))) return (passage){.in_chunks = true};
    return (passage){.along_depth = s->factor->strides[deepest] == 1};
}

static lks_expr load_of(const lks_cuda_writer *w, const lks_product_operand *x) {
    const lks_expr_list parts = lks_parts_of(w->kernel->pool, x->value);
    int i = parts.count - 1;
    while (parts.items[i]->op != LKS_EXPR_LOAD || parts.items[i]->args[0] != x->offset) i--;
    return parts.items[i];
}

static void bind_item(lks_cuda_writer *w, const lks_cuda_tiles *t, const lks_tile_side *s) {
    lks_cuda_bind(w, s->axes, TEXT("(first_%s + i)", s->name));
    lks_cuda_bind(w, t->product->depth_axes, "(deep + k)");
}

static void fetch_side(lks_cuda_writer *w, const lks_cuda_tiles *t, const lks_tile_side *s) {
    const passage way = choose_passage(w, t, s);
    const int before = s == t->sides ? 0 : t->sides[0].tile * DEPTH, line = way.along_depth ? DEPTH : s->tile;
    const char *inside = TEXT("first_%s + i < %ss && deep + k < depth", s->name, s->name);
    const char *place = TEXT("stage + %d + %s_factor::place(i, k)", before, s->name);
    if (way.in_chunks) {
        lks_cuda_open(w, "UNROLLED for (int part = 0; part < %d; part++)", s->tile * DEPTH / CHUNK / THREADS);
        lks_cuda_line(w, "u32 i, k; %s_factor::chunk(part, i, k);", s->name);
        bind_item(w, t, s);
        lks_cuda_line(w, "start_copy(%s, %s, %s ? %d : 0);", place,
                      lks_cuda_address(w, (lks_access){s->factor->buffer, s->factor->offset}), inside,
                      LKS_ACCESS_BYTES);
        lks_cuda_close(w);
        return;
    }
    lks_cuda_open(w, "PARTLY_UNROLLED for (int part = 0; part < %d; part++)", s->tile * DEPTH / THREADS);
    lks_cuda_line(w, "const u32 at = part * %d + threadIdx.x, %s = at / %d, %s = at %% %d;", THREADS,
                  way.along_depth ? "i" : "k", line, way.along_depth ? "k" : "i", line);
    lks_cuda_line(w, "u16 item = 0;");
    lks_cuda_open(w, "if (%s)", inside);
    bind_item(w, t, s);
    lks_cuda_line(w, "item = %s;", lks_cuda_value(w, load_of(w, s->factor)));
    lks_cuda_close(w);
    lks_cuda_line(w, "*(%s) = item;", place);
    lks_cuda_close(w);
}

/* Each thread takes a run of neighbours along the last axis, so that loads and stores are wide. */
static void finish_tile(lks_cuda_writer *w, const lks_cuda_tiles *t) {
    const int axis = lks_last_axis(t->sides[1].axes), height = t->sides[0].tile, breadth = t->sides[1].tile;
    int width = CHUNK;
    while (width > 1 && !lks_extent_divides(&w->kernel->axes[axis], width)) width /= 2;
    lks_cuda_open(w, "ROLLED for (u32 at = threadIdx.x * %d; at < %d; at += %d)", width, height * breadth,
                  THREADS * width);
    lks_cuda_line(w, "const %s row = first_row + at / %d, column = first_column + at %% %d;", w->counter_type, breadth,
                  breadth);
    lks_cuda_line(w, "if (row >= rows || column >= columns) continue;");
    lks_cuda_line(w, "float sums[%d]; load<%d>(sums, (float *)shared_memory + at + at / %d * %d, true);", width, width,
                  breadth, MARGIN);
    if (t->order.blocks.count > 1) {
        lks_cuda_line(w, "store<%d>(&%s, sums);", width, lks_partial_sum(w, t));
    } else {
        w->vector_axis = axis;
        w->lane_axes = axis < 0 ? 0 : LKS_AXIS_BIT(axis);
        w->lanes = w->width = width;
        w->wide_state = true;
        lks_cuda_bind(w, t->sides[0].axes, "row");
        lks_cuda_bind(w, t->sides[1].axes, TEXT("(column / %d)", width));
        lks_cuda_line(w, "%s own0[%d]; EACH(%d) own0[l] = sums[l];", lks_cuda_type(t->product->total_dtype), width,
                      width);
        lks_cuda_stores(w, 1, NULL);
    }
    lks_cuda_close(w);
    lks_cuda_line(w, "__syncthreads();");
}

static void choose_sizes(const lks_kernel *kernel, lks_cuda_tiles *t) {
    for (lks_tile_side *s = t->sides; s < t->sides + 2; s++)
        for (s->tile = LEAST_TILE; s->tile < MOST_TILE && s->tile < lks_point_count(kernel, s->axes);) s->tile *= 2;
    /* A long sum keeps its large tiles, and is split instead. */
    for (lks_tile_side *s = t->sides; s < t->sides + 2; s++) {
        const double count = lks_count_tiles(kernel, t);
        if (s->tile > BUSY_TILE &&
            count * lks_order_for_gpu_tiles(&kernel->sum, count, DEPTH).blocks.count < BUSY_TILES)
            s->tile = BUSY_TILE;
    }
}

void lks_sum_on_tensor_cores(lks_cuda_writer *w, lks_cuda_tiles *t) {
    choose_sizes(w->kernel, t);
    t->order = lks_order_for_tensor_cores(&w->kernel->sum, lks_count_tiles(w->kernel, t), DEPTH, INSTRUCTION_DEPTH);
    t->partial_dtype = LKS_F32;
    const int height = t->sides[0].tile, breadth = t->sides[1].tile;
    const int stage_bytes = 2 * (height + breadth) * DEPTH, sum_bytes = 4 * height * (breadth + MARGIN);
    lks_cuda_line(w, "// %s", lks_sum_order_text(w->arena, &t->order));
    for (const lks_tile_side *s = t->sides; s < t->sides + 2; s++)
        lks_cuda_line(w, "typedef Factor<%d, %d> %s_factor;", s->tile, choose_passage(w, t, s).along_depth, s->name);
    lks_open_tiles(w, t);
    lks_cuda_open(w, "const auto fetch = [&](u16 *stage, %s deep)", w->counter_type);
    fetch_side(w, t, &t->sides[0]);
    fetch_side(w, t, &t->sides[1]);
    lks_cuda_close_lambda(w);
    lks_cuda_line(w, "multiply_tiles<%s, row_factor, column_factor, %s>(split * %d, %d, depth, fetch);",
                  t->product->left.dtype == LKS_F16 ? "F16" : "BF16", w->counter_type, DEPTH,
                  t->order.blocks.count * DEPTH);
    finish_tile(w, t);
    w->block = (lks_cuda_block){THREADS, (int)fmax(STAGES * stage_bytes, sum_bytes), RESIDENT_BLOCKS};
    w->parts.cost.tensor_cores = true;
    lks_end_tiles(w, t);
}
