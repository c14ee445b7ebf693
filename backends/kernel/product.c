#include "backends/kernel/product.h"

#include "backends/kernel/arithmetic.h"
#include "backends/kernel/index.h"

static bool is_fixed(lks_expr offset) {
    for (int i = 0; offset->op == LKS_EXPR_LINEAR && i < offset->count; i++)
        if (offset->args[i]->op != LKS_EXPR_AXIS || offset->factors[i] < 0) return false;
    return offset->op == LKS_EXPR_LINEAR || offset->op == LKS_EXPR_AXIS || offset->op == LKS_EXPR_CONSTANT;
}

static lks_product_operand in_memory(const lks_kernel *kernel, lks_expr value, lks_access access, bool guarded) {
    lks_product_operand operand = {.value = value,
                                   .buffer = access.buffer,
                                   .offset = access.offset,
                                   .dtype = kernel->buffers.items[access.buffer]->type.dtype,
                                   .strided = !guarded};
    for (int i = 0; i < kernel->axis_count; i++) {
        if (lks_stride_along(access.offset, i, &operand.strides[i])) continue;
        operand.strides[i] = 0;
        operand.strided = false;
    }
    operand.fixed = operand.strided && is_fixed(access.offset);
    if (operand.fixed && access.offset->op != LKS_EXPR_AXIS) operand.start = access.offset->number;
    return operand;
}

static lks_product_operand read_operand(const lks_kernel *kernel, lks_expr value) {
    const lks_expr_list parts = lks_parts_of(kernel->pool, value);
    for (int i = parts.count; i-- > 0;) {
        const lks_expr x = parts.items[i];
        if (x->op == LKS_EXPR_LOAD && lks_cast_expr(kernel->pool, x, value->dtype) == value)
            return in_memory(kernel, value, (lks_access){(int)x->number, x->args[0]}, !lks_is_int(x->args[1], 1));
    }
    return (lks_product_operand){.value = value};
}

static void divide_axes(const lks_kernel *kernel, lks_product *product) {
    const uint32_t outer = lks_axis_set(kernel, false);
    product->row_axes = outer & ~product->right.value->axes;
    product->column_axes = outer & product->right.value->axes & ~product->left.value->axes;
    product->batch_axes = outer & product->right.value->axes & product->left.value->axes;
    product->depth_axes = lks_axis_set(kernel, true);
}

static lks_epilogue_kind read_epilogue(const lks_kernel *kernel, lks_product *product) {
    bool *seen = LKS_NEW(kernel->pool->known.arena, bool, kernel->pool->count);
    for (int i = 0; i < kernel->stores.count; i++)
        lks_collect(kernel->pool->known.arena, kernel->stores.items[i].value, seen, &product->epilogue);
    const lks_kernel_store *store = &kernel->stores.items[0];
    lks_expr sum = NULL;
    for (int i = 0; i < product->epilogue.count; i++)
        if (product->epilogue.items[i]->op == LKS_EXPR_STATE) sum = product->epilogue.items[i];
    if (!sum || kernel->stores.count > 1 || kernel->results[0].base) return LKS_EPILOGUE_OTHER;
    product->result = in_memory(kernel, store->value, (lks_access){store->buffer, store->offset}, false);
    if (store->value == lks_cast_expr(kernel->pool, sum, store->value->dtype)) return LKS_EPILOGUE_NONE;
    sum = lks_cast_expr(kernel->pool, sum, product->dtype);
    for (int i = 0; i < product->epilogue.count; i++) {
        const lks_expr x = product->epilogue.items[i];
        if (x->op != LKS_EXPR_ADD || (x->args[0] != sum && x->args[1] != sum)) continue;
        if (lks_cast_expr(kernel->pool, x, store->value->dtype) != store->value) break;
        product->bias = read_operand(kernel, x->args[x->args[0] == sum]);
        return product->bias.offset ? LKS_EPILOGUE_BIAS : LKS_EPILOGUE_OTHER;
    }
    return LKS_EPILOGUE_OTHER;
}

const lks_product *lks_describe_product(const lks_kernel *kernel) {
    const lks_expr item = kernel->accumulators.items[0].item;
    const lks_expr term = item->op == LKS_EXPR_CAST && item->args[0]->dtype == LKS_F32 ? item->args[0] : item;
    if (term->op != LKS_EXPR_MUL || !lks_is_float(term->dtype) || !lks_axis_set(kernel, true)) return NULL;
    lks_product *product = LKS_NEW(kernel->pool->known.arena, lks_product, 1);
    product->dtype = term->dtype;
    product->total_dtype = item->dtype;
    product->left = read_operand(kernel, term->args[0]);
    product->right = read_operand(kernel, term->args[1]);
    divide_axes(kernel, product);
    product->epilogue_kind = read_epilogue(kernel, product);
    return product;
}

const lks_product *lks_swap_factors(const lks_kernel *kernel) {
    lks_product *swapped = lks_duplicate(kernel->pool->known.arena, kernel->product, 1, sizeof *swapped);
    swapped->left = kernel->product->right;
    swapped->right = kernel->product->left;
    divide_axes(kernel, swapped);
    return swapped;
}
