#include "compiler/formulas.h"

#include "backends/interpreter/interpreter.h"
#include "ir/rewrite.h"
#include "passes/analysis/digest.h"
#include "support/map.h"

#include <math.h>
#include <string.h>

/* The interpreter takes some 50 ns for an op on an element, so this many cost less than compiling a kernel. */
enum { MOST_FOLDED_ELEMENTS = 1 << 14 };

typedef struct {
    lks_step *step;
    lks_initial_value *initial;
    bool is_flat; /* every tensor has become a vector, as long as the batch */
} extraction;

static bool is_elementwise(const lks_graph *graph, const lks_type *shape) {
    const int64_t count = lks_element_count(shape, NULL);
    if (shape->rank == 0 || count < 1 || count > LKS_MAX_BATCH) return false;
    for (int i = 0; i < graph->body->nodes.count; i++) {
        const lks_node *node = graph->body->nodes.items[i];
        const bool is_scalar = node->result_count == 1 && node->results[0]->type.rank == 0;
        const bool allowed = lks_ops[node->op].op_class == LKS_CLASS_ELEMENTWISE || node->op == LKS_OP_UNIFORM ||
                             node->op == LKS_OP_LOAD || node->op == LKS_OP_SEED ||
                             (node->op == LKS_OP_CONSTANT && is_scalar) ||
                             (node->op == LKS_OP_BROADCAST && node->operands[0]->type.rank == 0);
        if (!allowed || (!is_scalar && !lks_same_shape(&node->results[0]->type, shape))) return false;
    }
    return true;
}

static lks_type type_in(const extraction *x, lks_type type) {
    if (!x->is_flat || type.rank == 0) return type;
    return (lks_type){.dtype = type.dtype, .rank = 1, .dims = {lks_symbolic(LKS_BATCH)}};
}

static lks_value *add_argument(lks_rewriter *r, lks_type type, lks_formula_argument argument) {
    const extraction *x = r->context;
    lks_arena *arena = r->b.arena;
    lks_builder outermost = r->b;
    outermost.block = r->b.graph->body;
    const int position = x->step->inputs.count;
    LKS_PUSH(arena, x->initial->arguments, argument);
    LKS_PUSH(arena, x->step->inputs, (lks_input){.name = lks_format(arena, "argument%d", position), .type = type});
    LKS_PUSH(arena, x->step->feeds, (lks_feed){.input = position});
    return lks_param(&outermost, type);
}

/* A gradient by the variable must find that all its loads are one value. */
static lks_value *add_variable(lks_rewriter *r, const lks_node *load) {
    const extraction *x = r->context;
    for (int i = 0; i < x->initial->arguments.count; i++)
        if (x->initial->arguments.items[i].variable == load->attrs.index) return r->b.graph->body->params.items[i];
    return add_argument(r, type_in(x, load->results[0]->type), (lks_formula_argument){.variable = load->attrs.index});
}

static lks_value *add_constant(lks_rewriter *r, const lks_node *constant) {
    lks_formula_argument argument = {.variable = -1};
    memcpy(&argument.constant, constant->attrs.data, lks_dtype_bytes(constant->attrs.type.dtype));
    return add_argument(r, constant->attrs.type, argument);
}

static bool is_random_key(const lks_node *node) {
    return node->op == LKS_OP_ADD && lks_made_by(node->operands[0], LKS_OP_SEED) &&
           lks_made_by(node->operands[1], LKS_OP_CONSTANT);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const extraction *x = r->context;
    lks_value *made = NULL;
    r->b.where = node->where;
    if (lks_ops[node->op].op_class == LKS_CLASS_VARIABLE) {
        made = add_variable(r, node);
    } else if (x->is_flat && node->op == LKS_OP_CONSTANT) {
        made = add_constant(r, node);
    } else if (x->is_flat) {
        lks_attrs attrs = node->attrs;
        attrs.type = type_in(x, attrs.type);
        made = lks_emit_node(&r->b, node->op, lks_mapped_operands(r, node), node->operand_count, &attrs)->results[0];
    } else if (is_random_key(node)) {
        made =
            lks_binary(&r->b, LKS_OP_ADD, lks_mapped(r, node->operands[0]), add_constant(r, node->operands[1]->node));
    }
    if (made) lks_bind(r, node->results[0], made);
    return made != NULL;
}

static lks_step *extract(lks_arena *arena, const lks_variable *variable, lks_initial_value *initial) {
    const lks_graph *old = variable->initializer;
    const lks_module alone = {.arena = arena, .replicas = 1, .exact = old->module->exact};
    lks_module *module = lks_duplicate(arena, &alone, 1, sizeof alone);
    extraction x = {LKS_NEW(arena, lks_step, 1), initial, is_elementwise(old, &variable->type)};
    lks_rewriter r = {.b = lks_new_graph(module),
                      .map = LKS_NEW(arena, lks_value *, old->value_count),
                      .visit = visit,
                      .context = &x};
    *x.step = (lks_step){.name = variable->name, .graph = r.b.graph, .where = variable->where};
    lks_rewrite_nodes(&r, old->body);
    lks_copy_yields(&r, old->body);
    LKS_PUSH(arena, x.step->outputs, "value");
    initial->batch = x.is_flat ? lks_element_count(&variable->type, NULL) : 1;
    return x.step;
}

lks_step *lks_formula_step(lks_arena *arena, const lks_module *module, int variable) {
    return extract(arena, &module->variables.items[variable], &(lks_initial_value){0});
}

/* The interpreter's math functions are its host's, so exact mode leaves those to a kernel. */
static bool is_small_constant(const lks_graph *graph) {
    int64_t elements = 0;
    for (int i = 0; i < graph->body->nodes.count && elements <= MOST_FOLDED_ELEMENTS; i++) {
        const lks_node *node = graph->body->nodes.items[i];
        const lks_op_class op_class = lks_ops[node->op].op_class;
        if (node->op == LKS_OP_SEED || node->block_count > 0 || op_class == LKS_CLASS_VARIABLE ||
            op_class == LKS_CLASS_DERIVATIVE || (graph->module->exact && lks_op_is(node->op, LKS_TRAIT_TRANSCENDENTAL)))
            return false;
        elements += lks_element_count(&node->results[0]->type, NULL);
    }
    return elements <= MOST_FOLDED_ELEMENTS;
}

/* Hosts give them unlike signs. */
static void settle_nans(const lks_type *type, void *data) {
    for (size_t at = 0; lks_is_float(type->dtype) && at < (size_t)lks_element_count(type, NULL); at++)
        if (isnan(lks_get_float(type->dtype, data, at))) lks_set_float(type->dtype, data, at, NAN);
}

/* One that fails a check is left to its formula, so that it fails only if the value is needed. */
static bool fold(lks_arena *arena, const lks_variable *variable, lks_initial_value *initial) {
    const lks_value *value = variable->initializer->body->yields.items[0];
    if (lks_is_splat(value, &initial->data)) {
        initial->data_bytes = (int64_t)lks_dtype_bytes(variable->type.dtype);
        return true;
    }
    const int64_t bytes = lks_byte_count(&variable->type, NULL);
    const void *data = lks_made_by(value, LKS_OP_CONSTANT) ? value->node->attrs.data : NULL;
    if (!data && is_small_constant(variable->initializer)) {
        void *room = lks_alloc(arena, (size_t)bytes, 1);
        lks_module alone = *variable->initializer->module; /* every replica would compute the same */
        lks_graph graph = *variable->initializer;
        alone.replicas = 1;
        graph.module = &alone;
        lks_error err;
        const lks_status status = lks_interpret(&graph, &(lks_call){.batch = 1, .outputs = &room}, &err);
        if (status == LKS_NO_MEMORY) lks_raise_error(arena, &err);
        if (status == LKS_OK && alone.exact) settle_nans(&variable->type, room);
        data = status == LKS_OK ? room : NULL;
    }
    *initial = (lks_initial_value){.data = data, .data_bytes = data ? bytes : 0};
    return data != NULL;
}

/* Its error must show its own variable's line. */
static bool can_fail(const lks_graph *graph) {
    for (int i = 0; i < graph->body->nodes.count; i++)
        if (lks_holds_check(graph->body->nodes.items[i])) return true;
    return false;
}

const lks_initial_value *lks_plan_initial_values(lks_arena *arena, const lks_module *module) {
    lks_initial_value *all = LKS_NEW(arena, lks_initial_value, module->variables.count);
    lks_map formulas = {.arena = arena};
    for (int i = 0; i < module->variables.count; i++) {
        if (fold(arena, &module->variables.items[i], &all[i])) continue;
        const lks_step *step = extract(arena, &module->variables.items[i], &all[i]);
        const uint64_t digest = lks_digest_program(arena, step).outputs[0];
        const lks_initial_value *first = lks_map_get(&formulas, &digest, sizeof digest);
        const bool shares = first && first->arguments.count == all[i].arguments.count && !can_fail(step->graph);
        all[i].formula = shares ? first->formula : i;
        if (!shares) lks_map_put(&formulas, &digest, sizeof digest, &all[i]);
    }
    return all;
}
