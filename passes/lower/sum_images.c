/* In exact mode a filter's gradient is a sum over the whole batch. As one product it would take its padded or
 * transformed images from memory, and have too few results for many threads. So each image makes a product of its own,
 * in the cache. The batch is cut into slabs, and a slab into a fixed number of parts, whose images are added up one by
 * one. The parts are the trips of a parallel loop. */
#include "ir/loop.h"
#include "ir/rewrite.h"
#include "passes/lower/expand.h"

/* Chosen, not tuned. To change any is to change exact results. */
enum {
    PARTS = 8,
    SLAB_IMAGES = 512,       /* the slabs are added up in f64 */
    LEAST_TERMS = 16,        /* of one image, which pay for adding its product to the part */
    MOST_ELEMENTS = 1 << 17, /* of a part, which stays in the cache */
};

bool lks_sums_by_images(const lks_pass_options *options, const lks_node *conv, int64_t terms, int64_t elements) {
    return options->keeps_bits && conv->op == LKS_OP_CONV_WEIGHT && conv->operands[0]->type.dims[0].symbol &&
           terms >= LEAST_TERMS && elements <= MOST_ELEMENTS;
}

static lks_for begin_loop(lks_builder *b, lks_value *begin, lks_value *end, bool parallel, lks_value *start) {
    return lks_begin_for(b, begin, end, (lks_attrs){.flag = parallel}, (lks_values){.items = &start, .count = 1});
}

static lks_value *end_loop(lks_builder *b, const lks_for *loop, lks_value *next) {
    loop->carried.items[0] = next;
    return lks_end_for(b, loop).items[0];
}

static lks_value *image_at(lks_builder *b, lks_value *x, lks_value *image) {
    return lks_emit(b, LKS_OP_DYNAMIC_SLICE, x, image, NULL, &(lks_attrs){.size = lks_fixed(1)});
}

static lks_value *sum_range(lks_builder *b, const lks_image_sum *sum, lks_value *begin, lks_value *end) {
    const lks_for images = begin_loop(b, begin, end, false, lks_full(b, sum->type, 0));
    lks_value *term =
        sum->term(b, sum->context, image_at(b, sum->x, images.counter), image_at(b, sum->y, images.counter));
    return end_loop(b, &images, lks_binary(b, LKS_OP_ADD, images.carried.items[0], term));
}

static lks_value *part_start(lks_builder *b, lks_value *first, lks_value *count, lks_value *part) {
    return lks_binary(b, LKS_OP_ADD, first,
                      lks_with_number(b, LKS_OP_FLOOR_DIV, lks_binary(b, LKS_OP_MUL, count, part), PARTS));
}

static lks_value *sum_slab(lks_builder *b, const lks_image_sum *sum, lks_value *first, lks_value *count) {
    const lks_attrs all = {.type = lks_insert_axis(sum->type, 0, lks_fixed(PARTS))};
    const lks_for parts = begin_loop(b, lks_integer(b, LKS_I32, 0), lks_integer(b, LKS_I32, PARTS), true,
                                     lks_emit(b, LKS_OP_EMPTY, NULL, NULL, NULL, &all));
    lks_value *begin = part_start(b, first, count, parts.counter);
    lks_value *end = part_start(b, first, count, lks_with_number(b, LKS_OP_ADD, parts.counter, 1));
    lks_value *part = sum_range(b, sum, begin, end);
    lks_value *each = end_loop(b, &parts, lks_update_index(b, parts.carried.items[0], 0, parts.counter, part));
    return lks_sum_in_order(b, each, lks_axis_range(0, 1));
}

lks_value *lks_sum_images(lks_builder *b, const lks_image_sum *sum, const lks_pass_options *options) {
    const lks_dim images = sum->x->type.dims[0];
    const lks_sizes capacity = lks_global_sizes(options);
    lks_value *count = lks_size(b, images, LKS_I32), *zero = lks_integer(b, LKS_I32, 0);
    /* One slab alone has the same bits. */
    if (lks_dim_size(images, &capacity) <= SLAB_IMAGES) return sum_slab(b, sum, zero, count);
    lks_value *slab_count =
        lks_with_number(b, LKS_OP_FLOOR_DIV, lks_with_number(b, LKS_OP_ADD, count, SLAB_IMAGES - 1), SLAB_IMAGES);
    const lks_for slabs = begin_loop(b, zero, slab_count, false, lks_full(b, lks_with_dtype(sum->type, LKS_F64), 0));
    lks_value *first = lks_with_number(b, LKS_OP_MUL, slabs.counter, SLAB_IMAGES);
    lks_value *slab = sum_slab(
        b, sum, first, lks_with_number(b, LKS_OP_MINIMUM, lks_binary(b, LKS_OP_SUB, count, first), SLAB_IMAGES));
    lks_value *total = lks_binary(b, LKS_OP_ADD, slabs.carried.items[0], lks_cast(b, slab, LKS_F64));
    return lks_cast(b, end_loop(b, &slabs, total), sum->type.dtype);
}

static bool is_direct_by_images(const lks_node *node, const void *options) {
    if (node->op != LKS_OP_CONV_WEIGHT || lks_winograd_side(options, node)) return false;
    const lks_dim *dims = node->operands[1]->type.dims;
    return lks_sums_by_images(options, node, dims[1].offset * dims[2].offset,
                              lks_element_count(&node->attrs.type, NULL));
}

static lks_value *convolve_image(lks_builder *b, const void *conv, lks_value *x, lks_value *y) {
    return lks_expand_conv(b, conv, x, y, true);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    if (!is_direct_by_images(node, r->context)) return false;
    const lks_type *type = &node->attrs.type;
    const lks_image_sum sum = {.x = lks_mapped(r, node->operands[0]),
                               .y = lks_mapped(r, node->operands[1]),
                               .type = lks_is_half(type->dtype) ? lks_with_dtype(*type, LKS_F32) : *type,
                               .term = convolve_image,
                               .context = node};
    lks_bind(r, node->results[0], lks_cast(&r->b, lks_sum_images(&r->b, &sum, r->context), type->dtype));
    return true;
}

lks_graph *lks_pass_sum_images(const lks_graph *graph, const lks_pass_options *options) {
    return lks_rewrite_if(graph, is_direct_by_images, visit, (void *)options);
}
