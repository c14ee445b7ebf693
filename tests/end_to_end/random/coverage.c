#include "tests/end_to_end/random/coverage.h"

#include "passes/passes.h"
#include "passes/simplify/simplify.h"

const char *const feature_names[] = {[PAST_LANES] = "sums of over 16 terms", [PAST_A_RUN] = "over 256",
                                     [PAST_A_STRETCH] = "over 8192",         [WINOGRAD] = "winograd",
                                     [SLICED_ROWS] = "slice_rows",           [SLICED_BULK] = "slice_bulk",
                                     [BLOCKED_ROWS] = "block_rows",          [SPARSE_UPDATES] = "sparse_updates"};

static bool unread[FEATURE_COUNT], *noted = unread;
static int64_t rows; /* of the largest call */

void note_features(const trial *t, bool features[FEATURE_COUNT]) {
    noted = features;
    rows = trial_capacity(t, &(configuration){0});
}

/* Of each result of a sum or a product of floats; else 0. */
static int64_t count_terms(const lks_node *node, const lks_sizes *sizes) {
    if ((node->op != LKS_OP_SUM && node->op != LKS_OP_DOT) || !lks_is_float(node->results[0]->type.dtype)) return 0;
    lks_type summed = node->operands[0]->type;
    if (node->op == LKS_OP_SUM) summed = lks_pick_axes(&summed, node->attrs.axes);
    for (int axis = summed.rank; node->op == LKS_OP_DOT && axis-- > 0;)
        if (node->attrs.axes.at[axis] < node->attrs.rank) summed = lks_remove_axis(summed, axis);
    return lks_element_count(&summed, sizes);
}

static void note_sums(const lks_block *block, const lks_sizes *sizes) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        const int64_t terms = count_terms(node, sizes);
        noted[PAST_LANES] |= terms > LKS_EXACT_LANES;
        noted[PAST_A_RUN] |= terms > LKS_EXACT_RUN;
        noted[PAST_A_STRETCH] |= terms > LKS_EXACT_STRETCH;
        for (int k = 0; k < node->block_count; k++) note_sums(node->blocks[k], sizes);
    }
}

static bool has_transform(const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (node->op == LKS_OP_TRANSFORM) return true;
        for (int k = 0; k < node->block_count; k++)
            if (has_transform(node->blocks[k])) return true;
    }
    return false;
}

/* The names are the linker's. NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl51-cpp) */
#define WRAPPER(name)                                           \
    lks_pass_fn __real_lks_pass_##name, __wrap_lks_pass_##name; \
    lks_graph *__wrap_lks_pass_##name(const lks_graph *graph, const lks_pass_options *options)

/* A named size counts as 1, since only its capacity is known here. */
WRAPPER(fix_orders) {
    const lks_sizes sizes = lks_with_all_named(lks_batch_sizes(rows), 1);
    note_sums(graph->body, &sizes);
    return __real_lks_pass_fix_orders(graph, options);
}

WRAPPER(fuse) {
    noted[WINOGRAD] |= has_transform(graph->body);
    return __real_lks_pass_fuse(graph, options);
}

#define WATCH(name, feature)                                        \
    WRAPPER(name) {                                                 \
        lks_graph *result = __real_lks_pass_##name(graph, options); \
        noted[feature] |= result != graph;                          \
        return result;                                              \
    }

WATCH(slice_rows, SLICED_ROWS)
WATCH(slice_bulk, SLICED_BULK)
WATCH(block_rows, BLOCKED_ROWS)
WATCH(sparse_updates, SPARSE_UPDATES)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl51-cpp) */
