/* What a profile says of each launch. */
#include "backends/plan/plan.h"

#include "passes/composite/attention.h"

#include <inttypes.h>
#include <math.h>

/* The ops that compute, each once; or if none does, all of them. */
static const char *name_ops(lks_arena *arena, const lks_block *body) {
    lks_text text = {.arena = arena};
    bool named[LKS_OP_COUNT] = {false};
    for (int round = 0; round < 2 && text.length == 0; round++) {
        for (int i = 0; i < body->nodes.count; i++) {
            const lks_node *node = body->nodes.items[i];
            if (named[node->op] || (round == 0 && !lks_computes(node))) continue;
            named[node->op] = true;
            lks_append(&text, "%s%s", text.length ? " " : "", lks_ops[node->op].text);
        }
    }
    return text.length ? text.chars : "copy";
}

static bool is_unfold(const lks_node *node, const void *context) {
    (void)context;
    return node->op == LKS_OP_UNFOLD;
}

static const char *kind_of(const lks_kernel *kernel, double flops) {
    if (kernel->product) return lks_any_node(kernel->fusion->blocks[0], is_unfold, NULL) ? "convolution" : "product";
    if (kernel->accumulators.count > 0) return "reduction";
    if (kernel->ordered) return "scatter";
    return flops > 0 ? "elementwise" : "copy";
}

/* As it is in memory, where it may be narrower than in the sum. */
static lks_dtype factor_type(const lks_product *product) {
    const bool alike = product->left.offset && product->right.offset && product->left.dtype == product->right.dtype;
    return alike && lks_is_float(product->left.dtype) ? product->left.dtype : product->dtype;
}

static const char *product_shape(lks_arena *arena, const lks_kernel *kernel) {
    const lks_product *product = kernel->product;
    const double batches = lks_point_count(kernel, product->batch_axes);
    const double depth = lks_point_count(kernel, product->depth_axes);
    return lks_format(arena, "%s%s[%.0f, %.0f] @ [%.0f, %.0f]",
                      batches > 1 ? lks_format(arena, "%.0f x ", batches) : "", lks_dtype_text(factor_type(product)),
                      lks_point_count(kernel, product->row_axes), depth, depth,
                      lks_point_count(kernel, product->column_axes));
}

static const char *shape_at_capacity(const lks_plan *plan, lks_type type) {
    for (int i = 0; i < type.rank; i++) type.dims[i] = lks_fixed(lks_dim_size(type.dims[i], &plan->capacity));
    return lks_type_text(plan->arena, &type);
}

/* What the op's loops run over. */
static const lks_type *domain_of(const lks_node *node) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (op_class == LKS_CLASS_SCATTER) return &node->operands[1]->type;
    return &(op_class == LKS_CLASS_REDUCTION ? node->operands[0] : node->results[0])->type;
}

/* The op that the kernel is named after: the first that needs loops of its own, or else the first result's. */
static const lks_node *chief_op(const lks_kernel *kernel) {
    const lks_block *body = kernel->fusion->blocks[0];
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *node = body->nodes.items[i];
        if (lks_computes(node) && lks_ops[node->op].op_class != LKS_CLASS_ELEMENTWISE && node->op != LKS_OP_UNIFORM)
            return node;
    }
    return body->yields.items[0]->block == body ? body->yields.items[0]->node : kernel->fusion;
}

static lks_launch describe(lks_plan *plan, const lks_instruction *at) {
    const lks_kernel *kernel = at->kernel;
    const lks_block *body = kernel->fusion->blocks[0];
    const double points = lks_point_count(kernel, ~UINT32_C(0));
    const lks_node *chief = chief_op(kernel);
    const lks_type *domain = domain_of(chief);
    lks_launch launch = {.ops = name_ops(plan->arena, body),
                         .shape =
                             kernel->product ? product_shape(plan->arena, kernel) : shape_at_capacity(plan, *domain),
                         .dtype = kernel->product            ? factor_type(kernel->product)
                                  : domain->dtype == LKS_F64 ? LKS_F64
                                                             : LKS_F32,
                         .where = chief->where ? chief->where : kernel->fusion->where};
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *node = body->nodes.items[i];
        const lks_op_class op_class = lks_ops[node->op].op_class;
        if (op_class == LKS_CLASS_CONTRACTION || op_class == LKS_CLASS_SPARSE)
            launch.flops += 2 * points;
        else if (lks_computes(node) && node->operand_count > 0 && node->op != LKS_OP_UPDATE)
            launch.flops += (double)lks_element_count(domain_of(node), &plan->capacity);
    }
    launch.kind = kind_of(kernel, launch.flops);
    /* A slice of a large tensor moves only the slice. */
    double *reached = LKS_NEW(plan->arena, double, kernel->buffers.count);
    const lks_expr_list exprs = lks_kernel_exprs(kernel);
    for (int i = 0; i < exprs.count; i++)
        if (exprs.items[i]->op == LKS_EXPR_LOAD)
            reached[exprs.items[i]->number] += lks_point_count(kernel, exprs.items[i]->axes);
    for (int i = 0; i < kernel->stores.count; i++)
        reached[kernel->stores.items[i].buffer] += lks_point_count(kernel, kernel->stores.items[i].offset->axes);
    for (int i = 0; i < kernel->buffers.count; i++) {
        const lks_type *type = &kernel->buffers.items[i]->type;
        launch.bytes +=
            fmin((double)lks_element_count(type, &plan->capacity), reached[i]) * (double)lks_dtype_bytes(type->dtype);
    }
    return launch;
}

static lks_launch describe_convolution(const lks_plan *plan, const lks_instruction *at) {
    const lks_conv_types types = lks_types_of_conv(at->node);
    const lks_type pixels = lks_remove_axis(*types.y, 3);
    lks_launch launch = {.ops = lks_ops[at->node->op].text,
                         .kind = "convolution",
                         .shape = shape_at_capacity(plan, *types.y),
                         .dtype = types.x->dtype,
                         .where = at->node->where};
    launch.flops = 2 * (double)lks_element_count(&pixels, &plan->capacity) * (double)lks_element_count(types.w, NULL);
    for (int i = 0; i < at->operands.count; i++) launch.bytes += (double)at->operands.items[i]->slot->bytes;
    return launch;
}

/* The gradient has five products, the first of which makes the scores again. */
static lks_launch describe_attention(const lks_plan *plan, const lks_instruction *at) {
    const lks_attention a = lks_attention_of(plan->arena, at->node, &plan->capacity);
    const bool backward = lks_attention_has(&a, LKS_ATTENTION_DY);
    const int64_t terms =
        a.depth * (1 + lks_attention_has(&a, LKS_ATTENTION_DQ) + lks_attention_has(&a, LKS_ATTENTION_DK)) +
        a.value_depth * (1 + lks_attention_has(&a, LKS_ATTENTION_DV));
    lks_launch launch = {
        .ops = backward ? "attention_gradient" : "attention",
        .kind = "attention",
        .shape = lks_format(plan->arena, "%s[%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "], %" PRId64 " keys%s",
                            lks_dtype_text(a.dtype), lks_dim_size(a.batch, &plan->capacity), a.heads,
                            lks_dim_size(a.queries, &plan->capacity), a.depth, lks_dim_size(a.keys, &plan->capacity),
                            a.causal ? ", causal" : ""),
        .dtype = a.dtype,
        .where = at->node->where,
        .flops = 2 * lks_attention_scores(&a, &plan->capacity) * (double)terms};
    for (int i = 0; i < at->operands.count; i++) {
        const lks_live_range *range = at->operands.items[i];
        bool is_new = true;
        for (int k = 0; k < i; k++) is_new &= at->operands.items[k] != range;
        if (is_new) launch.bytes += (double)lks_byte_count(&range->type, &plan->capacity);
    }
    return launch;
}

void lks_describe_launches(lks_plan *plan) {
    bool whole_group = false; /* of the instruction, or of the parallel loop that it is in */
    for (int i = 0; i < plan->instructions.count; i++) {
        const lks_instruction *at = &plan->instructions.items[i];
        if (!at->in_parallel) whole_group = at->threads.whole_group;
        if (at->action != LKS_DO_LAUNCH && at->action != LKS_DO_CONVOLVE && at->action != LKS_DO_ATTEND) continue;
        lks_launch launch = at->kernel                    ? describe(plan, at)
                            : at->action == LKS_DO_ATTEND ? describe_attention(plan, at)
                                                          : describe_convolution(plan, at);
        /* Only the first thread is timed, and the others take trips of a parallel loop meanwhile. */
        const double copies = fmax(1, at->in_parallel) * plan->all_replicas / (whole_group ? plan->replicas : 1);
        launch.instruction = i;
        launch.flops *= copies;
        launch.bytes *= copies;
        LKS_PUSH(plan->arena, plan->launches, launch);
    }
}
