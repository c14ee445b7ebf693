/* What a profile says of each launch. */
#include "backends/plan/plan.h"

#include <math.h>

static bool computes(const lks_node *node) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    return node->op == LKS_OP_UNIFORM || (op_class != LKS_CLASS_VIEW && op_class != LKS_CLASS_SOURCE);
}

/* The ops that compute, each once; or if none does, all of them. */
static const char *name_ops(lks_arena *arena, const lks_block *body) {
    lks_text text = {.arena = arena};
    bool named[LKS_OP_COUNT] = {false};
    for (int round = 0; round < 2 && text.length == 0; round++) {
        for (int i = 0; i < body->nodes.count; i++) {
            const lks_node *node = body->nodes.items[i];
            if (named[node->op] || (round == 0 && !computes(node))) continue;
            named[node->op] = true;
            lks_append(&text, "%s%s", text.length ? " " : "", lks_ops[node->op].text);
        }
    }
    return text.length ? text.chars : "copy";
}

static lks_launch describe(lks_plan *plan, const lks_instruction *at) {
    const lks_kernel *kernel = at->schedule->kernel;
    const lks_block *body = kernel->fusion->blocks[0];
    const double points = lks_point_count(kernel, ~UINT32_C(0));
    lks_launch launch = {.ops = name_ops(plan->arena, body), .where = kernel->fusion->where};
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *node = body->nodes.items[i];
        const lks_op_class op_class = lks_ops[node->op].op_class;
        if (op_class == LKS_CLASS_CONTRACTION || op_class == LKS_CLASS_SPARSE)
            launch.flops += 2 * points;
        else if (computes(node) && node->operand_count > 0)
            launch.flops += (double)lks_element_count(&node->operands[0]->type, &plan->capacity);
    }
    /* A slice of a large tensor moves only the slice. */
    for (int i = 0; i < kernel->buffers.count; i++) {
        const lks_type *type = &kernel->buffers.items[i]->type;
        launch.bytes +=
            fmin((double)lks_element_count(type, &plan->capacity), points) * (double)lks_dtype_bytes(type->dtype);
    }
    launch.flops *= at->crew.team ? 1 : plan->replicas;
    launch.bytes *= at->crew.team ? 1 : plan->replicas;
    return launch;
}

void lks_describe_launches(lks_plan *plan) {
    for (int i = 0; i < plan->instructions.count; i++) {
        if (plan->instructions.items[i].action != LKS_DO_LAUNCH) continue;
        lks_launch launch = describe(plan, &plan->instructions.items[i]);
        launch.instruction = i;
        LKS_PUSH(plan->arena, plan->launches, launch);
    }
}
