#include "ir/graph.h"

#include "support/map.h"

bool lks_block_within(const lks_block *inner, const lks_block *outer) {
    while (inner && inner != outer) inner = inner->parent;
    return inner != NULL;
}

typedef struct {
    const lks_block *scope;
    lks_map seen;
    lks_values found;
} capture_search;

static void note_uses(capture_search *search, lks_value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        lks_value *value = values[i];
        if (lks_block_within(value->block, search->scope) || lks_map_get(&search->seen, &value->id, sizeof value->id))
            continue;
        lks_map_put(&search->seen, &value->id, sizeof value->id, value);
        LKS_PUSH(search->seen.arena, search->found, value);
    }
}

static void find_captures(capture_search *search, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        note_uses(search, node->operands, node->operand_count);
        for (int k = 0; k < node->block_count; k++) find_captures(search, node->blocks[k]);
    }
    note_uses(search, block->yields.items, block->yields.count);
}

lks_values lks_node_inputs(lks_arena *arena, const lks_node *node) {
    capture_search search = {.seen.arena = arena};
    for (int i = 0; i < node->operand_count; i++) LKS_PUSH(arena, search.found, node->operands[i]);
    for (int k = 0; k < node->block_count; k++) {
        search.scope = node->blocks[k];
        find_captures(&search, node->blocks[k]);
    }
    return search.found;
}

bool lks_is_splat(const lks_value *value, const void **element) {
    while (lks_made_by(value, LKS_OP_BROADCAST) || lks_made_by(value, LKS_OP_RESHAPE)) value = value->node->operands[0];
    if (!lks_made_by(value, LKS_OP_CONSTANT) || lks_element_count(&value->type, NULL) != 1) return false;
    *element = value->node->attrs.data;
    return true;
}

bool lks_is_splat_of(const lks_value *value, double number) {
    const void *element = NULL;
    return lks_is_splat(value, &element) && lks_get_float(value->type.dtype, element, 0) == number;
}

lks_conv_types lks_types_of_conv(const lks_node *conv) {
    const lks_type *first = &conv->operands[0]->type, *second = &conv->operands[1]->type, *result = &conv->attrs.type;
    if (conv->op == LKS_OP_CONV) return (lks_conv_types){first, second, result};
    if (conv->op == LKS_OP_CONV_INPUT) return (lks_conv_types){result, second, first};
    return (lks_conv_types){first, result, second};
}

int64_t lks_constant_trips(const lks_node *node) {
    const void *begin = NULL, *end = NULL;
    if (node->op != LKS_OP_FOR || !lks_is_splat(node->operands[0], &begin) || !lks_is_splat(node->operands[1], &end))
        return -1;
    const int64_t trips = lks_get_integer(LKS_I32, end, 0) - lks_get_integer(LKS_I32, begin, 0);
    return trips > 0 ? lks_divide_up(trips, lks_loop_step(node)) : 0;
}

bool lks_any_node(const lks_block *block, lks_node_test *test, const void *context) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (test(node, context)) return true;
        for (int k = 0; k < node->block_count; k++)
            if (lks_any_node(node->blocks[k], test, context)) return true;
    }
    return false;
}

bool lks_holds_check(const lks_node *node) {
    for (int k = 0; k < node->block_count; k++)
        for (int i = 0; i < node->blocks[k]->nodes.count; i++)
            if (lks_holds_check(node->blocks[k]->nodes.items[i])) return true;
    return node->op == LKS_OP_CHECK;
}

lks_convolution lks_convolution_of(const lks_node *conv) {
    const lks_conv_types types = lks_types_of_conv(conv);
    const lks_convolution_kind kind = conv->op == LKS_OP_CONV         ? LKS_CONVOLVE_OUTPUT
                                      : conv->op == LKS_OP_CONV_INPUT ? LKS_CONVOLVE_INPUT
                                                                      : LKS_CONVOLVE_FILTER;
    return (lks_convolution){kind, *types.x, *types.w, *types.y, conv->attrs.window};
}
