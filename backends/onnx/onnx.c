/* A whole step: its inputs, variables and outputs, and its control flow. */
#include "backends/onnx/onnx.h"

#include "backends/onnx/rules.h"
#include "ir/rewrite.h"
#include "ir/spelling.h"
#include "passes/passes.h"

#include <string.h>

/* Old versions run in more places. ONNX 1.13 was the first with bitwise ops, and 1.21 with BitCast. */
static const struct {
    int64_t opset, ir_version;
} versions[] = {{18, 8}, {26, 13}};

typedef struct {
    lks_onnx_writer *w;
    const lks_step *step;
    const lks_onnx_options *options;
    lks_onnx_view *views; /* by value */
    lks_onnx_export made;
} exporter;

static lks_type carried(const lks_value *value) {
    return lks_with_dtype(value->type, lks_onnx_carrier(value->type.dtype));
}

static void define(exporter *e, const lks_value *value, lks_onnx_ref x) {
    e->views[value->id] = lks_onnx_plain_view(value->type, lks_onnx_cast(e->w, x, carried(value).dtype));
}

static lks_onnx_ref plain(exporter *e, const lks_value *value) {
    return lks_onnx_plain(e->w, &e->views[value->id]);
}

/* ---- Control flow ---- */

static void write_nodes(exporter *e, const lks_block *block);

static Lks__Onnx__Attribute *finish_block(exporter *e, const lks_block *block, const char *name) {
    write_nodes(e, block);
    for (int i = 0; i < block->yields.count; i++) {
        const lks_type type = carried(block->yields.items[i]);
        lks_onnx_add_output(e->w, NULL, &type, plain(e, block->yields.items[i]));
    }
    return lks_onnx_subgraph(e->w, name, lks_onnx_close_block(e->w, name));
}

static lks_onnx_ref *write_branch(exporter *e, const lks_node *node) {
    Lks__Onnx__Attribute *branches[3] = {NULL};
    for (int i = 0; i < 2; i++) {
        lks_onnx_open_block(e->w);
        branches[i] = finish_block(e, node->blocks[i], i ? "else_branch" : "then_branch");
    }
    return lks_onnx_emit_many(e->w, "If", INPUTS(plain(e, node->operands[0])), branches, node->result_count);
}

static Lks__Onnx__Attribute *write_body(exporter *e, const lks_node *loop) {
    lks_onnx_writer *w = e->w;
    const lks_block *body = loop->blocks[0];
    const lks_type truth = lks_scalar_type(LKS_BOOL);
    lks_onnx_open_block(w);
    lks_onnx_ref counter = lks_onnx_cast(w, lks_onnx_add_input(w, NULL, &(lks_type){.dtype = LKS_I64}), LKS_I32);
    const lks_onnx_ref going = lks_onnx_add_input(w, NULL, &truth);
    if (loop->op == LKS_OP_FOR) lks_onnx_add_output(w, NULL, &truth, going);
    if (loop->op == LKS_OP_FOR && !lks_is_splat_of(loop->operands[0], 0))
        counter = OP("Add", counter, plain(e, loop->operands[0]));
    define(e, body->params.items[0], counter);
    for (int i = 1; i < body->params.count; i++) {
        const lks_type type = carried(body->params.items[i]);
        define(e, body->params.items[i], lks_onnx_add_input(w, NULL, &type));
    }
    return finish_block(e, body, "body");
}

static lks_onnx_ref trip_count(exporter *e, const lks_node *loop) {
    lks_onnx_writer *w = e->w;
    if (lks_constant_trips(loop) >= 0) return lks_onnx_integer(w, LKS_I64, lks_constant_trips(loop));
    const lks_onnx_ref begin = lks_onnx_cast(w, plain(e, loop->operands[0]), LKS_I64);
    return OP("Max", OP("Sub", lks_onnx_cast(w, plain(e, loop->operands[1]), LKS_I64), begin), LIKE(begin, 0));
}

/* Loop takes a trip count and a condition, and the empty name leaves one out. */
static lks_onnx_ref *write_loop(exporter *e, const lks_node *loop) {
    const lks_onnx_ref absent = {.name = ""};
    lks_onnx_refs inputs = {0};
    LKS_PUSH(e->w->arena, inputs, loop->op == LKS_OP_FOR ? trip_count(e, loop) : absent);
    LKS_PUSH(e->w->arena, inputs, loop->op == LKS_OP_FOR ? absent : plain(e, loop->operands[0]));
    for (int i = lks_loop_operands(loop); i < loop->operand_count; i++)
        LKS_PUSH(e->w->arena, inputs, plain(e, loop->operands[i]));
    return lks_onnx_emit_many(e->w, "Loop", inputs, ATTRIBUTES(write_body(e, loop)), loop->result_count);
}

static void write_control(exporter *e, const lks_node *node) {
    lks_onnx_ref *results = NULL;
    switch ((lks_control_op)node->op) {
    case LKS_OP_IF: results = write_branch(e, node); break;
    case LKS_OP_FOR:
    case LKS_OP_WHILE: results = write_loop(e, node); break;
    case LKS_OP_FUSION: lks_onnx_not_legal(e->w, node);
    }
    for (int i = 0; results && i < node->result_count; i++) {
        results[i].dtype = carried(node->results[i]).dtype;
        define(e, node->results[i], results[i]);
    }
}

/* ---- Other ops ---- */

static void load(exporter *e, const lks_node *node) {
    const lks_variable *variable = &e->step->graph->module->variables.items[node->attrs.index];
    const char *name = lks_onnx_claim(e->w, variable->name);
    define(e, node->results[0],
           lks_onnx_initializer(e->w, name, &variable->type, e->options->variables[node->attrs.index]));
}

static bool is_empty(const lks_type *type) {
    return lks_element_count(
               type, &(lks_sizes){.of = {[LKS_BATCH] = LKS_MAX_BATCH, [LKS_TRIPS] = 1, [LKS_ENTRIES] = 1}}) == 0;
}

static void apply(exporter *e, const lks_node *node, lks_onnx_rule *rule) {
    lks_onnx_view *operands = LKS_NEW(e->w->arena, lks_onnx_view, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) operands[i] = e->views[node->operands[i]->id];
    const lks_value *result = node->results[0];
    e->views[result->id] = is_empty(&result->type) ? lks_onnx_zeros(e->w, result->type) : rule(e->w, node, operands);
}

static void write_node(exporter *e, const lks_node *node) {
    switch (lks_ops[node->op].op_class) {
    case LKS_CLASS_SOURCE: apply(e, node, lks_onnx_write_source); break;
    case LKS_CLASS_VARIABLE: load(e, node); break;
    case LKS_CLASS_ELEMENTWISE: apply(e, node, lks_onnx_write_elementwise); break;
    case LKS_CLASS_VIEW: apply(e, node, lks_onnx_write_view); break;
    case LKS_CLASS_SCATTER: apply(e, node, lks_onnx_write_scatter); break;
    case LKS_CLASS_REDUCTION: apply(e, node, lks_onnx_write_reduction); break;
    case LKS_CLASS_SEQUENCE: apply(e, node, lks_onnx_write_sequence); break;
    case LKS_CLASS_CONTRACTION: apply(e, node, lks_onnx_write_contraction); break;
    case LKS_CLASS_SPARSE: apply(e, node, lks_onnx_write_sparse); break;
    case LKS_CLASS_CONTROL: write_control(e, node); break;
    case LKS_CLASS_DERIVATIVE:
    case LKS_CLASS_TRANSFORM:
    case LKS_CLASS_NORM:
    case LKS_CLASS_COLLECTIVE:
    case LKS_CLASS_PLACEMENT:
    case LKS_CLASS_COMPOSITE: lks_onnx_not_legal(e->w, node);
    }
}

/* Nodes are named after their layers. */
static void write_nodes(exporter *e, const lks_block *block) {
    const char *prefix = e->w->prefix;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        e->w->prefix = node->where && node->where->layer ? node->where->layer->name : "";
        write_node(e, node);
    }
    e->w->prefix = prefix;
}

/* ---- Inputs and outputs ---- */

static const void *constant_for(const lks_onnx_options *options, const lks_feed *feed) {
    return options->constants ? options->constants[feed->input] : NULL;
}

static const char *name_feed(exporter *e, const lks_feed *feed) {
    const lks_input *input = &e->step->inputs.items[feed->input];
    if (feed->kind == LKS_FEED_VALUES && input->layout != LKS_SPARSE) return lks_onnx_claim(e->w, input->name);
    const char *part = feed->kind == LKS_FEED_SPANS ? "offsets" : lks_feed_words[feed->kind];
    return lks_onnx_claim(e->w, lks_format(e->w->arena, "%s.%s", input->name, part));
}

/* What the host would have made of the input, and the caller now must. NULL if it takes nothing. */
static const char *describe_feed(lks_arena *arena, const lks_input *input, const lks_feed *feed) {
    const char *name = input->name, *padded = input->layout == LKS_RAGGED ? ", with rows padded by zeros" : "";
    switch (feed->kind) {
    case LKS_FEED_VALUES:
        if (input->layout == LKS_DENSE) return NULL;
        return lks_format(arena, input->layout == LKS_SPARSE ? "the entries of %s, row by row%s" : "%s%s", name,
                          padded);
    case LKS_FEED_LENGTHS: return lks_format(arena, "the length of each row of %s", name);
    case LKS_FEED_SPANS:
        return lks_format(arena, "where each row of %s starts among its entries, and then their count", name);
    case LKS_FEED_COLUMNS: return lks_format(arena, "the column of each entry of %s", name);
    case LKS_FEED_HASHES: return lks_format(arena, "hash_bucket(%s, %lld)%s", name, (long long)feed->buckets, padded);
    case LKS_FEED_WORDS: return lks_format(arena, "the ids of %s in %s%s", name, feed->file.path, padded);
    case LKS_FEED_TOKENS: return lks_format(arena, "the ids that %s gives for %s, with padding", feed->file.path, name);
    case LKS_FEED_TOKEN_COUNTS: return lks_format(arena, "the number of tokens in each row of %s", name);
    case LKS_FEED_TOKEN_TYPES: return lks_format(arena, "the token types of %s", name);
    }
    return NULL;
}

/* An initializer with an input's name is its default. */
static void write_feed(exporter *e, const lks_feed *feed, const lks_value *param) {
    lks_onnx_writer *w = e->w;
    const char *name = name_feed(e, feed);
    const lks_input *input = &e->step->inputs.items[feed->input];
    const lks_type type = feed->kind == LKS_FEED_SPANS ? (lks_type){LKS_I64, 1, {{LKS_BATCH, 1, 1}}} : param->type;
    lks_onnx_ref x = lks_onnx_add_input(w, name, &type);
    if (input->default_data) lks_onnx_initializer(w, name, &type, input->default_data);
    if (!w->rows.name && lks_find_axis(&type, LKS_BATCH) == 0) w->rows = x, w->extra_rows = type.dims[0].offset;
    if (feed->kind == LKS_FEED_COLUMNS) x = lks_onnx_check_index(w, x, input->type.dims[1], e->step->where);
    define(e, param, x);
    const char *meaning = describe_feed(w->arena, input, feed);
    if (meaning)
        LKS_PUSH(w->arena, e->made.notes,
                 lks_format(w->arena, "the ONNX input %s: %s takes %s", name, lks_type_text(w->arena, &type), meaning));
}

static const char *name_output(exporter *e, const char *wanted) {
    const char *name = lks_onnx_claim(e->w, wanted);
    if (name != wanted)
        LKS_PUSH(
            e->w->arena, e->made.notes,
            lks_format(e->w->arena, "the output %s is called %s in ONNX, since an input has that name", wanted, name));
    return name;
}

/* Inputs have the first choice of names, then outputs, then variables. */
static Lks__Onnx__Graph *write_graph(exporter *e) {
    lks_onnx_writer *w = e->w;
    const lks_step *step = e->step;
    const lks_block *body = step->graph->body;
    lks_onnx_open_block(w);
    for (int i = 0; i < step->feeds.count; i++)
        if (!constant_for(e->options, &step->feeds.items[i]))
            write_feed(e, &step->feeds.items[i], body->params.items[i]);
    for (int i = 0; i < step->inputs.count && !w->rows.name; i++)
        if (!lks_is_fixed(&step->inputs.items[i].type))
            lks_raise_at(w->arena, step->where,
                         "the step never reads its rows, so no ONNX input would tell their number");
    const char **outputs = LKS_NEW(w->arena, const char *, step->outputs.count);
    for (int i = 0; i < step->outputs.count; i++) outputs[i] = name_output(e, step->outputs.items[i]);
    write_nodes(e, body);
    for (int i = 0; i < step->outputs.count; i++)
        lks_onnx_add_output(w, outputs[i], &body->yields.items[i]->type, plain(e, body->yields.items[i]));
    return lks_onnx_close_block(w, step->name);
}

/* ---- The model ---- */

static bool refuse_store(const lks_node *node, const void *context) {
    const lks_module *module = context;
    if (node->op != LKS_OP_STORE) return false;
    lks_raise_at(module->arena, node->where,
                 "an ONNX model can't change its variables, and this stores %s; export a step that only reads them",
                 module->variables.items[node->attrs.index].name);
}

static lks_graph *fix_inputs(const lks_step *step, const lks_onnx_options *options) {
    const lks_block *body = step->graph->body;
    lks_rewriter r = lks_new_rewriter(step->graph, NULL, NULL);
    lks_copy_params(&r, body);
    for (int i = 0; i < step->feeds.count; i++) {
        const void *value = constant_for(options, &step->feeds.items[i]);
        if (value) lks_bind(&r, body->params.items[i], lks_constant(&r.b, body->params.items[i]->type, value));
    }
    lks_rewrite_nodes(&r, body);
    lks_copy_yields(&r, body);
    return r.b.graph;
}

static lks_step *lower(const lks_step *step, const lks_onnx_options *given) {
    const lks_module *module = step->graph->module;
    lks_any_node(step->graph->body, refuse_store, module);
    if (step->outputs.count == 0)
        lks_raise_at(module->arena, step->where, "an ONNX model needs an output, and the step returns nothing");
    const lks_pass_options options = {.optimize = true,
                                      .precision = given->precision,
                                      .capacity = 1,
                                      .skipped = (const char *[]){"chunk_loops", NULL}};
    lks_step *lowered = lks_run_passes(step, LKS_STAGE_IR, &options);
    lowered->graph = fix_inputs(lowered, given);
    lowered = lks_run_passes(lowered, LKS_STAGE_REPLICATED, &options);
    lowered->graph = lks_onnx_legalize(lks_pass_inline_composites(lowered->graph, &options));
    return lowered;
}

lks_onnx_export lks_export_to_onnx(const lks_step *step, const lks_onnx_options *options) {
    lks_arena *arena = step->graph->module->arena;
    lks_onnx_writer w = {arena, .names.arena = arena, .made.arena = arena, .prefix = "", .trips = options->trips};
    exporter e = {&w, lower(step, options), .options = options};
    e.views = LKS_NEW(arena, lks_onnx_view, e.step->graph->value_count);
    Lks__Onnx__Model *model = e.made.model = LKS_NEW(arena, Lks__Onnx__Model, 1);
    lks__onnx__model__init(model);
    model->graph = write_graph(&e);
    model->has_ir_version = true, model->ir_version = versions[w.has_bitcast].ir_version;
    model->producer_name = "lockstep", model->producer_version = LKS_VERSION;
    Lks__Onnx__OperatorSet *set = LKS_NEW(arena, Lks__Onnx__OperatorSet, 1);
    lks__onnx__operator_set__init(set);
    set->has_version = true, set->version = versions[w.has_bitcast].opset;
    model->opset_import = lks_duplicate(arena, &set, model->n_opset_import = 1, sizeof set);
    return e.made;
}
