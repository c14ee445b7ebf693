/* The ops that make up elements or move them: sources, views and scatters. */
#include "backends/onnx/rules.h"

typedef lks_onnx_ref ref;

lks_onnx_view lks_onnx_write_source(lks_onnx_writer *w, const lks_node *node, const lks_onnx_view *operands) {
    (void)operands;
    const lks_type type = node->results[0]->type;
    const lks_attrs *attrs = &node->attrs;
    switch ((lks_source_op)node->op) {
    case LKS_OP_CONSTANT:
        return lks_onnx_plain_view(type, lks_onnx_narrow(w, lks_onnx_literal(w, &type, attrs->data), type.dtype));
    case LKS_OP_IOTA: {
        const ref counted = lks_onnx_cast(w, lks_onnx_range(w, type.dims[attrs->axis]), lks_onnx_carrier(type.dtype));
        return lks_onnx_view_of(type, lks_onnx_narrow(w, counted, type.dtype), (lks_axes){1, {attrs->axis}});
    }
    case LKS_OP_EMPTY: return lks_onnx_zeros(w, type);
    case LKS_OP_SIZE: return lks_onnx_view_of(type, lks_onnx_position(w, attrs->size), (lks_axes){1, {LKS_ONNX_UNIT}});
    case LKS_OP_SEED:
    case LKS_OP_CALL_COUNT:
    case LKS_OP_UNIFORM:
        lks_raise_at(w->arena, node->where,
                     "an ONNX model can't draw Lockstep's random numbers; pass them in as an input, or "
                     "rule this branch out, as --constant temperature=0 may");
    case LKS_OP_REPLICA_ID: break;
    }
    lks_onnx_not_legal(w, node);
}

/* ---- Views that only change the layout ---- */

static lks_onnx_view transpose(const lks_node *node, const lks_onnx_view *x) {
    lks_axes places = node->attrs.axes;
    for (int i = 0; i < places.count; i++) places.at[node->attrs.axes.at[i]] = i;
    return lks_onnx_relabel(x, node->results[0]->type, places);
}

/* Whether it only adds and drops axes of size 1, and then where each other axis goes. */
static bool keeps_long_axes(const lks_type *from, const lks_type *to, lks_axes *places) {
    int next = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        if (lks_dim_is(from->dims[axis], 1)) continue;
        while (next < to->rank && lks_dim_is(to->dims[next], 1)) next++;
        if (next == to->rank || !lks_dim_equal(from->dims[axis], to->dims[next])) return false;
        places->at[axis] = next++;
    }
    return true;
}

static lks_onnx_view reshape(lks_onnx_writer *w, const lks_type *type, const lks_onnx_view *x) {
    lks_axes places = {0};
    if (keeps_long_axes(&x->type, type, &places)) return lks_onnx_relabel(x, *type, places);
    return lks_onnx_plain_view(*type, lks_onnx_reshape(w, lks_onnx_plain(w, x), type));
}

/* ---- Ops along one axis, which keep their first operand's layout ---- */

/* Slice would take a negative end to count from the back. */
static ref slice(lks_onnx_writer *w, const lks_attrs *attrs, ref x, int axis) {
    const ref start = lks_onnx_position(w, attrs->start), step = LIST(attrs->step);
    if (!attrs->start.symbol && !attrs->size.symbol) {
        const int64_t end = attrs->start.offset + attrs->size.offset * attrs->step;
        return OP("Slice", x, start, LIST(end < 0 ? INT64_MIN : end), LIST(axis), step);
    }
    if (attrs->step < 0)
        return OP_ALONG("Gather", axis, x, OP("Add", start, OP("Mul", lks_onnx_range(w, attrs->size), step)));
    return OP("Slice", x, start, OP("Add", start, OP("Mul", lks_onnx_size(w, attrs->size), step)), LIST(axis), step);
}

static ref index_of(lks_onnx_writer *w, const lks_onnx_view *scalar) {
    return lks_onnx_cast(w, lks_onnx_arrange(w, scalar, (lks_axes){1, {LKS_ONNX_UNIT}}), LKS_I64);
}

/* The positions of a run that starts where only the step knows. */
static ref run_from(lks_onnx_writer *w, const lks_onnx_view *start, lks_dim size) {
    return lks_dim_is(size, 1) ? index_of(w, start) : OP("Add", index_of(w, start), lks_onnx_range(w, size));
}

static ref pad(lks_onnx_writer *w, const lks_node *node, const lks_onnx_view *operands, ref x, int axis) {
    const int rank = operands->type.rank;
    int64_t pads[2 * LKS_MAX_RANK] = {0};
    pads[axis] = node->attrs.start.offset;
    pads[rank + axis] = node->attrs.size.offset - pads[axis] - operands->type.dims[node->attrs.axis].offset;
    return OP("Pad", x, lks_onnx_list(w, pads, 2 * rank), lks_onnx_plain(w, &operands[1]));
}

static ref concat(lks_onnx_writer *w, const lks_node *node, const lks_onnx_view *operands, lks_axes layout, int axis) {
    lks_onnx_refs pieces = {0};
    for (int i = 0; i < node->operand_count; i++) LKS_PUSH(w->arena, pieces, lks_onnx_dense(w, &operands[i], layout));
    return lks_onnx_emit(w, "Concat", pieces, ATTRIBUTES(lks_onnx_int(w, "axis", axis)));
}

/* The ids' axes take the place of the table's first, wherever that lies. */
static lks_onnx_view take(lks_onnx_writer *w, const lks_type *type, const lks_onnx_view *table,
                          const lks_onnx_view *ids) {
    const lks_axes rows = lks_onnx_full_layout(table), picks = lks_onnx_full_layout(ids);
    lks_axes layout = {0};
    for (int i = 0; i < rows.count; i++) {
        for (int k = 0; k < picks.count && rows.at[i] == 0; k++) layout.at[layout.count++] = picks.at[k];
        if (rows.at[i] > 0) layout.at[layout.count++] = picks.count + rows.at[i] - 1;
    }
    const ref x = lks_onnx_dense(w, table, rows);
    return lks_onnx_view_of(*type, OP_ALONG("Gather", lks_axes_find(&rows, 0), x, lks_onnx_dense(w, ids, picks)),
                            layout);
}

lks_onnx_view lks_onnx_write_view(lks_onnx_writer *w, const lks_node *node, const lks_onnx_view *operands) {
    const lks_type *type = &node->results[0]->type;
    const lks_attrs *attrs = &node->attrs;
    const lks_axes layout = lks_onnx_full_layout(operands);
    const int axis = lks_axes_find(&layout, attrs->axis);
    ref result = {0};
    switch ((lks_view_op)node->op) {
    case LKS_OP_BROADCAST: return lks_onnx_relabel(operands, *type, attrs->axes);
    case LKS_OP_RESHAPE: return reshape(w, type, operands);
    case LKS_OP_TRANSPOSE: return transpose(node, operands);
    case LKS_OP_TAKE: return take(w, type, &operands[0], &operands[1]);
    case LKS_OP_SLICE: result = slice(w, attrs, lks_onnx_dense(w, operands, layout), axis); break;
    case LKS_OP_PAD: result = pad(w, node, operands, lks_onnx_dense(w, operands, layout), axis); break;
    case LKS_OP_CONCAT: result = concat(w, node, operands, layout, axis); break;
    case LKS_OP_DYNAMIC_SLICE:
        result = OP_ALONG("Gather", axis, lks_onnx_dense(w, operands, layout), run_from(w, &operands[1], attrs->size));
        break;
    case LKS_OP_TAKE_ALONG:
        result = OP_ALONG("GatherElements", axis, lks_onnx_dense(w, operands, layout),
                          lks_onnx_dense(w, &operands[1], layout));
        break;
    case LKS_OP_UNFOLD:
    case LKS_OP_FOLD:
    case LKS_OP_LOCAL: lks_onnx_not_legal(w, node);
    }
    return lks_onnx_view_of(*type, result, layout);
}

/* ---- Scatters ---- */

static ref add_along(lks_onnx_writer *w, int axis, ref x, ref ids, ref values) {
    return lks_onnx_emit(w, "ScatterElements", INPUTS(x, ids, values),
                         ATTRIBUTES(lks_onnx_int(w, "axis", axis), lks_onnx_string(w, "reduction", "add")));
}

lks_onnx_ref lks_onnx_add_rows(lks_onnx_writer *w, ref table, ref rows, ref ids) {
    return add_along(w, 0, table, OP("Expand", ids, OP("Shape", rows)), rows);
}

static ref scatter_add(lks_onnx_writer *w, const lks_onnx_view *operands) {
    const int id_axes = operands[2].type.rank;
    const ref table = OP_ALONG("Flatten", 1, lks_onnx_plain(w, &operands[0]));
    const ref rows = OP_ALONG("Flatten", id_axes, lks_onnx_plain(w, &operands[1]));
    const ref ids = OP_ALONG("Flatten", id_axes, lks_onnx_plain(w, &operands[2]));
    return lks_onnx_reshape(w, lks_onnx_add_rows(w, table, rows, ids), &operands->type);
}

lks_onnx_view lks_onnx_write_scatter(lks_onnx_writer *w, const lks_node *node, const lks_onnx_view *operands) {
    const lks_type *type = &operands->type, *part = &operands[1].type;
    const lks_axes layout = lks_onnx_full_layout(operands), along = {1, {node->attrs.axis}};
    const int axis = lks_axes_find(&layout, node->attrs.axis);
    switch ((lks_scatter_op)node->op) {
    case LKS_OP_UPDATE: {
        const lks_onnx_view ids = lks_onnx_view_of(*part, run_from(w, &operands[2], part->dims[along.at[0]]), along);
        const ref updated = OP_ALONG("ScatterElements", axis, lks_onnx_dense(w, operands, layout),
                                     lks_onnx_dense(w, &ids, layout), lks_onnx_dense(w, &operands[1], layout));
        return lks_onnx_view_of(*type, updated, layout);
    }
    case LKS_OP_SCATTER_ADD:
        return lks_onnx_plain_view(*type, lks_onnx_narrow(w, scatter_add(w, operands), type->dtype));
    case LKS_OP_SCATTER_ALONG: {
        const ref sums = add_along(w, axis, lks_onnx_dense(w, operands, layout),
                                   lks_onnx_dense(w, &operands[2], layout), lks_onnx_dense(w, &operands[1], layout));
        return lks_onnx_view_of(*type, lks_onnx_narrow(w, sums, type->dtype), layout);
    }
    case LKS_OP_SCATTER_SET: break; /* legalize.c leaves none */
    }
    __builtin_unreachable();
}
