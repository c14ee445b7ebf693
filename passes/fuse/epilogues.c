/* What may join a product that a library would take. cuBLASLt adds a bias or a matrix, and rounds. With anything else
 * the product is one of our own kernels, which must then save more than its slower multiplication costs. */
#include "ir/casts.h"
#include "passes/analysis/products.h"
#include "passes/fuse/fuse.h"

#include <math.h>

/* Chosen, not tuned. */
enum { LEAST_SIDE = 32, BUSY_RESULTS = 1 << 19 /* a tile of 64 by 64 for each multiprocessor */ };

bool lks_rounds_biased_product(const lks_node *node) {
    if (node->op != LKS_OP_CAST || !lks_made_by(node->operands[0], LKS_OP_ADD)) return false;
    const lks_node *add = node->operands[0]->node;
    return lks_is_half(node->attrs.dtype) && lks_made_by(add->operands[0], LKS_OP_DOT) &&
           lks_factor_type(add->operands[0]->node) == node->attrs.dtype && lks_is_widening(add->operands[1]) &&
           lks_is_bias(add->operands[1]->node->operands[0]);
}

/* `addend` is operand `position` of `user`, in the type that the library would take. */
static bool is_in_memory(const lks_fusion *fusion, const lks_node *user, int position) {
    const lks_value *addend = user->operands[position];
    return !lks_inlines(fusion, user, position) || (lks_is_bias(addend) && !lks_inlines(fusion, addend->node, 0));
}

static bool library_takes(const lks_fusion *fusion, const lks_node *dot, const lks_node *root) {
    const lks_value *sum = dot->results[0];
    if (fusion->use_counts[sum->id] > 1 || lks_is_half(sum->type.dtype)) return false;
    if (root->op == LKS_OP_CAST && root->operands[0] == sum) return root->attrs.dtype == lks_factor_type(dot);
    if (!lks_is_one_matrix(dot)) return false;
    if (lks_rounds_biased_product(root)) {
        const lks_node *add = root->operands[0]->node;
        return add->operands[0] == sum && is_in_memory(fusion, add->operands[1]->node, 0);
    }
    return root->op == LKS_OP_ADD && (root->operands[0] == sum || root->operands[1] == sum) &&
           is_in_memory(fusion, root, root->operands[0] == sum);
}

static bool has_whole_chunks(const lks_type *type) {
    return type->rank > 0 && !type->dims[type->rank - 1].symbol && type->dims[type->rank - 1].offset % 8 == 0;
}

/* It is credited with one pass over the result, and one launch. The library's time includes its stores. */
static bool own_kernel_pays(const lks_fusion *fusion, const lks_node *dot) {
    const lks_card_rates *card = fusion->tensor_cores;
    if (!card || !lks_is_half(lks_factor_type(dot))) return false;
    const lks_product_sizes sizes = lks_measure_product(dot, &fusion->sizes);
    if (fmin(sizes.rows, sizes.columns) < LEAST_SIDE || !has_whole_chunks(&dot->operands[0]->type) ||
        !has_whole_chunks(&dot->operands[1]->type))
        return false;
    const double results = sizes.batches * sizes.rows * sizes.columns, pass = 2 * results / card->memory;
    const double flops = 2 * fmax(results, BUSY_RESULTS) * sizes.depth;
    return flops / card->half_own < fmax(flops / card->half, pass) + pass + LKS_LAUNCH_SECONDS;
}

bool lks_may_follow_product(const lks_fusion *fusion, const lks_group *product, const lks_node *root) {
    const lks_node *dot = product->roots.items[0];
    if (!fusion->library_products || (product->roots.count == 1 && library_takes(fusion, dot, root))) return true;
    /* A wider value would cost more to store than the product, and its users might have kept it in registers. */
    const lks_value *result = root->results[0];
    return (lks_dtype_bytes(result->type.dtype) <= 2 || fusion->use_counts[result->id] == 1) &&
           own_kernel_pays(fusion, dot);
}

/* Workers must all fuse alike, and know only their own GPUs. */
const lks_card_rates *lks_card_with_tensor_cores(const lks_target *target) {
    if (target->mixed || target->groups.count == 0) return NULL;
    int least = INT32_MAX;
    for (int i = 0; i < target->groups.count; i++)
        if (target->groups.items[i].capability < least) least = target->groups.items[i].capability;
    return least >= lks_cards[0].capability ? lks_card_like(least) : NULL;
}
