/* A scatter adds into memory, so it has no accumulator that could be wider than its result. Where one place may get
 * very many items, the places are made f64 instead. In exact mode that follows the items of the call. */
#include "passes/lower/widen_scatters.h"

#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/sum_order.h"

/* Beyond this, widening the whole table is taken to cost more than widening a row for each id. Chosen, not tuned. */
enum { MOST_ROWS_AN_ID = 4 };

/* A cast would change the bits of a table's NaNs, and the capacity decides how many of its rows are cast. */
static lks_value *keep_nans(lks_builder *b, lks_value *sums, lks_value *before) {
    return b->graph->module->exact ? lks_where(b, lks_unary(b, LKS_OP_ISNAN, before), before, sums) : sums;
}

/* The rows of equal ids are added up at the last of those, which gives the bits that a wide table would. */
static lks_value *widen_touched_rows(lks_builder *b, lks_value *const *operands, lks_dim count) {
    lks_value *table = operands[0], *ids = lks_reshape(b, operands[2], (lks_type){.rank = 1, .dims = {count}});
    lks_value *before = lks_take_rows(b, table, ids);
    lks_value *rows = lks_cast(b, lks_reshape(b, operands[1], before->type), LKS_F64);
    lks_value *lasts = lks_last_occurrences(b, ids, table->type.dims[0]);
    lks_value *totals = lks_emit(b, LKS_OP_SCATTER_ADD, lks_cast(b, before, LKS_F64), rows, lasts, NULL);
    return lks_emit(b, LKS_OP_SCATTER_SET, table, keep_nans(b, lks_cast(b, totals, LKS_F32), before), ids, NULL);
}

/* The axes of the operands along which items can meet. */
static lks_type meeting_axes(const lks_node *node) {
    if (node->op == LKS_OP_SCATTER_ADD) return node->operands[2]->type;
    if (node->op == LKS_OP_SCATTER_ALONG)
        return (lks_type){.rank = 1, .dims = {node->operands[1]->type.dims[node->attrs.axis]}};
    if (node->op == LKS_OP_SPARSE_DOT_T) return (lks_type){.rank = 1, .dims = {node->operands[0]->type.dims[0]}};
    return (lks_type){0};
}

static bool as_one_size(const lks_type *type, lks_dim *size) {
    *size = lks_fixed(1);
    for (int i = 0; i < type->rank; i++)
        if (!lks_dim_multiply(*size, type->dims[i], size)) return false;
    return true;
}

static int64_t meeting_items(const lks_node *node, const lks_sizes *sizes) {
    const lks_type meeting = meeting_axes(node);
    return lks_element_count(&meeting, sizes);
}

lks_value *lks_is_long_scatter(lks_builder *b, const lks_node *scatter) {
    const lks_type meeting = meeting_axes(scatter);
    lks_value *items = lks_count(b, &meeting, lks_axis_range(0, meeting.rank), LKS_I64);
    return lks_with_number(b, LKS_OP_GT, items, LKS_EXACT_STRETCH);
}

typedef struct {
    lks_sizes sizes;
    bool keeps_bits;
    bool by_trees; /* GPUs add a long scatter's items in a tree, which errs little, unless they are sparse entries */
} widener;

static bool may_be_long(const lks_node *node, const void *context) {
    const widener *w = context;
    const int64_t items = meeting_items(node, &w->sizes);
    if (items <= 1 || node->results[0]->type.dtype != LKS_F32) return false;
    if (w->by_trees && node->op != LKS_OP_SPARSE_DOT_T) return false;
    return w->keeps_bits ? items > LKS_EXACT_STRETCH : lks_total_type(LKS_F32, (double)items) != LKS_F32;
}

static lks_value *widened(lks_rewriter *r, const lks_node *node, const lks_sizes *sizes) {
    lks_dim count;
    if (node->op == LKS_OP_SCATTER_ADD && as_one_size(&node->operands[2]->type, &count) &&
        lks_dim_size(node->operands[0]->type.dims[0], sizes) / MOST_ROWS_AN_ID > meeting_items(node, sizes))
        return widen_touched_rows(&r->b, lks_mapped_operands(r, node), count);
    lks_copy_widened(r, node, LKS_F64);
    lks_value *sums = lks_mapped(r, node->results[0]);
    return node->op == LKS_OP_SCATTER_ADD ? keep_nans(&r->b, sums, lks_mapped(r, node->operands[0])) : sums;
}

static lks_value *widened_if_long(lks_rewriter *r, const lks_node *node, const lks_sizes *sizes) {
    lks_builder *b = &r->b;
    lks_value *is_long = lks_is_long_scatter(b, node);
    lks_block *sides[2];
    for (int i = 0; i < 2; i++) {
        sides[i] = lks_begin_block(b);
        lks_yield(b, i == 0 ? widened(r, node, sizes) : lks_copy_node(r, node)->results[0]);
        lks_end_block(b);
    }
    return lks_emit_control(b, LKS_OP_IF, &is_long, 1, sides[0], sides[1])->results[0];
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const widener *w = r->context;
    if (!may_be_long(node, w)) return false;
    lks_bind(r, node->results[0], (w->keeps_bits ? widened_if_long : widened)(r, node, &w->sizes));
    return true;
}

lks_graph *lks_pass_widen_scatters(const lks_graph *graph, const lks_pass_options *options) {
    widener w = {lks_tuning_sizes(graph, options), options->keeps_bits,
                 options->target.has_gpu && !options->target.mixed && !options->keeps_bits};
    return lks_rewrite_if(graph, may_be_long, visit, &w);
}
