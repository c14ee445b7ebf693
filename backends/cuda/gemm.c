#include "backends/cuda/gemm.h"

#include "backends/cuda/product.h"
#include "executable/cards.h"

#include <inttypes.h>

enum { MOST_ROUNDS = 32 };                       /* each is a call; chosen, not tuned */
enum { DEEP_TERMS = 1 << 15, NARROW_SIDE = 32 }; /* chosen, not tuned */
enum { NO_AXIS = -1 };

static int64_t capacity_of(const lks_kernel *kernel, int axis) {
    return axis == NO_AXIS ? 1 : kernel->axes[axis].capacity;
}

static lks_dim size_of(const lks_kernel *kernel, int axis) {
    return axis == NO_AXIS ? lks_fixed(1) : kernel->axes[axis].size;
}

static int64_t stride_of(const lks_product_operand *x, int axis) {
    return axis == NO_AXIS ? 0 : x->strides[axis];
}

static uint32_t without(uint32_t axes, int axis) {
    return axis == NO_AXIS ? axes : axes & ~LKS_AXIS_BIT(axis);
}

static int longest_axis(const lks_kernel *kernel, uint32_t axes) {
    int best = NO_AXIS;
    for (int i = 0; i < kernel->axis_count; i++)
        if (axes & LKS_AXIS_BIT(i) && (best == NO_AXIS || kernel->axes[i].capacity >= capacity_of(kernel, best)))
            best = i;
    return best;
}

static bool as_matrix(const lks_kernel *kernel, const lks_product_operand *x, int rows, int columns,
                      lks_matrix *matrix) {
    const bool transposed = x->strides[rows] != 1;
    const int along = transposed ? columns : rows, across = transposed ? rows : columns;
    *matrix = (lks_matrix){.buffer = x->buffer,
                           .offset = x->start,
                           .leading = across == NO_AXIS ? capacity_of(kernel, along) : x->strides[across],
                           .transposed = transposed};
    return x->fixed && (along == NO_AXIS || x->strides[along] == 1) && matrix->leading >= capacity_of(kernel, along) &&
           matrix->leading <= INT32_MAX && capacity_of(kernel, across) <= INT32_MAX;
}

/* Whether cuBLASLt can run the epilogue: none, or the addition of a vector along axis `m` or of a whole matrix. */
static bool take_epilogue(const lks_cuda_writer *w, const lks_product *product, int m, lks_gemm *gemm) {
    const lks_product_operand *addend = &product->bias;
    if (product->epilogue_kind != LKS_EPILOGUE_BIAS) return product->epilogue_kind == LKS_EPILOGUE_NONE;
    gemm->addend = addend->buffer;
    gemm->is_bias = addend->offset->op == LKS_EXPR_AXIS && addend->strides[m] == 1;
    return addend->fixed && addend->dtype == gemm->result_dtype && w->aligned[addend->buffer] &&
           (gemm->is_bias || (addend->offset == product->result.offset && addend->start == 0));
}

/* Such a product only streams its factors, as fast on our tensor cores as on any, provided that its depth is divided
 * among all the multiprocessors. Our kernel is known to do that. */
static bool is_narrow_and_deep(const lks_cuda_writer *w, const lks_product *product) {
    const lks_card_rates *card = lks_card_like(w->capability);
    const double rows = lks_point_count(w->kernel, product->row_axes),
                 columns = lks_point_count(w->kernel, product->column_axes);
    return lks_suits_tensor_cores(w, product) && w->kernel->sum.terms >= DEEP_TERMS && rows >= NARROW_SIDE &&
           columns >= NARROW_SIDE && rows * columns / (rows + columns) <= card->half_own / card->memory;
}

/* cuBLAS can't see listed addresses, and expects them to be as aligned as the sizes would allow. */
static bool list_addresses(lks_cuda_writer *w, const lks_gemm *gemm, const lks_product_operand *const *all,
                           uint32_t axes) {
    for (int side = 0; side < 3; side++) {
        const int64_t bytes = (int64_t)lks_dtype_bytes(all[side]->dtype);
        int64_t bits = all[side]->start;
        for (int i = 0; i < w->kernel->axis_count; i++) bits |= axes & LKS_AXIS_BIT(i) ? all[side]->strides[i] : 0;
        if (!w->aligned[all[side]->buffer] || bits * bytes % LKS_ACCESS_BYTES != 0) return false;
    }
    lks_cuda_open(w, "for (u32 at = block * %d + threadIdx.x; at < %s; at += blocks * %d)", LKS_BLOCK_THREADS,
                  lks_cuda_count(w, axes), LKS_BLOCK_THREADS);
    lks_cuda_bind(w, axes, "at");
    for (int i = 0; i < w->kernel->axis_count; i++)
        if (!(axes & LKS_AXIS_BIT(i))) lks_cuda_bind(w, LKS_AXIS_BIT(i), "0");
    for (int side = 0; side < 3; side++)
        lks_cuda_line(w, "((void **)call.scratch)[%" PRId64 " + at] = %s;", side * gemm->capacity,
                      lks_cuda_address(w, (lks_access){all[side]->buffer, all[side]->offset}));
    lks_cuda_close(w);
    lks_cuda_end_part(w, lks_divide_up(gemm->capacity, LKS_BLOCK_THREADS));
    w->parts.scratch_bytes = 3 * gemm->capacity * (int64_t)sizeof(void *);
    return true;
}

/* BLAS is column-major, so its first factor is our right one, and its rows are our columns. */
static bool match(lks_cuda_writer *w, const lks_product *product, int m, lks_gemm *gemm) {
    const lks_kernel *kernel = w->kernel;
    const int n = longest_axis(kernel, product->row_axes & product->left.value->axes);
    const int k = longest_axis(kernel, product->depth_axes),
              round = longest_axis(kernel, without(product->depth_axes, k));
    const uint32_t batch_axes = product->batch_axes | without(product->row_axes, n) | without(product->column_axes, m);
    const int batch = longest_axis(kernel, batch_axes);
    if (without(without(product->depth_axes, k), round) || capacity_of(kernel, round) > MOST_ROUNDS ||
        !as_matrix(kernel, &product->right, m, k, &gemm->a) || !as_matrix(kernel, &product->left, k, n, &gemm->b) ||
        !as_matrix(kernel, &product->result, m, n, &gemm->c) || gemm->c.transposed)
        return false;
    const lks_product_operand *const all[] = {&product->right, &product->left, &product->result};
    lks_matrix *const matrices[] = {&gemm->a, &gemm->b, &gemm->c};
    for (int side = 0; side < 3; side++) {
        matrices[side]->batch_stride = stride_of(all[side], batch);
        matrices[side]->round_stride = stride_of(all[side], round);
    }
    for (int i = 0; i < kernel->axis_count; i++)
        if (batch_axes & LKS_AXIS_BIT(i)) gemm->batches[gemm->batch_axes++] = kernel->axes[i].size;
    gemm->m = size_of(kernel, m);
    gemm->n = size_of(kernel, n);
    gemm->k = size_of(kernel, k);
    gemm->rounds = size_of(kernel, round);
    /* cuBLAS wants each list to start at a multiple of 16 bytes. */
    gemm->capacity = 2 * lks_divide_up((int64_t)lks_point_count(kernel, batch_axes), 2);
    if (gemm->capacity > INT32_MAX || (gemm->addend >= 0 && batch_axes)) return false;
    /* A half type would be rounded after each round. */
    if (round != NO_AXIS && (lks_is_half(gemm->result_dtype) || gemm->batch_axes > 1)) return false;
    return gemm->batch_axes < 2 || list_addresses(w, gemm, all, batch_axes);
}

const lks_gemm *lks_find_gemm(lks_cuda_writer *w) {
    const lks_kernel *kernel = w->kernel;
    const lks_product *product = lks_cuda_orient_product(kernel);
    if (!product || lks_point_count(kernel, ~UINT32_C(0)) == 0) return NULL;
    const int m = lks_last_axis(product->column_axes);
    const lks_dtype dtype = product->left.dtype, result = product->result.dtype;
    lks_gemm gemm = {.dtype = dtype, .result_dtype = result, .addend = -1};
    if (m < 0 || m != lks_last_axis(lks_axis_set(kernel, false)) || !take_epilogue(w, product, m, &gemm) ||
        !lks_is_float(dtype) || product->right.dtype != dtype ||
        product->dtype != (lks_is_half(dtype) ? LKS_F32 : dtype) || (result != dtype && result != product->dtype) ||
        (dtype == LKS_BF16 && w->capability < LKS_TENSOR_CORE_CAPABILITY) ||
        !lks_library_may_sum(&kernel->sum, dtype) || is_narrow_and_deep(w, product))
        return NULL;
    return match(w, product, m, &gemm) ? lks_duplicate(w->arena, &gemm, 1, sizeof gemm) : NULL;
}
