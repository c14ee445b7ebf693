#include "ir/print.h"

#include "ir/composite.h"
#include "ir/spelling.h"
#include "support/map.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { ELEMENTS_A_LINE = 8 };

typedef struct {
    lks_text *text;
    const lks_module *module;
    const char **names; /* by value id */
    lks_map taken;      /* from each name in use to the last number that was tried after it */
    int unnamed, depth;
} printer;

static printer new_printer(lks_text *text, const lks_graph *graph) {
    return (printer){.text = text,
                     .module = graph->module,
                     .names = LKS_NEW(text->arena, const char *, graph->value_count),
                     .taken.arena = text->arena,
                     .depth = 1};
}

static bool fits_a_name(char c, bool first) {
    return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (!first && c >= '0' && c <= '9');
}

/* A name as it is if it is a plain word, and else as a string. */
static void print_label(lks_text *text, const char *name) {
    size_t plain = 0;
    while (fits_a_name(name[plain], plain == 0)) plain++;
    if (plain > 0 && !name[plain])
        lks_append(text, "%s", name);
    else
        lks_print_string(text, name);
}

/* A plain word that is still free stays as it is, which is why a stage that was read back prints unchanged. */
static const char *fresh_name(printer *p, const char *hint) {
    lks_arena *arena = p->text->arena;
    char *stem = hint && *hint ? lks_format(arena, "%s", hint) : lks_format(arena, "v%d", p->unnamed++);
    for (char *at = stem; *at; at++)
        if (!fits_a_name(*at, at == stem)) *at = '_';
    const char *name = stem;
    int *suffix = lks_map_get(&p->taken, stem, strlen(stem));
    while (suffix && lks_map_get(&p->taken, name, strlen(name))) name = lks_format(arena, "%s_%d", stem, ++*suffix);
    lks_map_put(&p->taken, name, strlen(name), LKS_NEW(arena, int, 1));
    return name;
}

static void indent(const printer *p) {
    lks_append(p->text, "%*s", 2 * p->depth, "");
}

static const char *type_text(const printer *p, const lks_type *type) {
    return lks_type_text_with(p->text->arena, type, lks_names_of_sizes(p->module));
}

static void define(printer *p, const lks_value *value, const char *hint) {
    p->names[value->id] = fresh_name(p, value->name ? value->name : hint);
    lks_append(p->text, "%s: %s %s", p->names[value->id], type_text(p, &value->type),
               lks_placement_words[value->placement]);
}

static void define_all(printer *p, lks_value *const *values, int count, const char *hint) {
    for (int i = 0; i < count; i++) {
        if (i > 0) lks_append(p->text, ", ");
        define(p, values[i], hint);
    }
}

static void print_uses(const printer *p, lks_value *const *values, int count) {
    for (int i = 0; i < count; i++) lks_append(p->text, "%s%s", i ? ", " : "", p->names[values[i]->id]);
}

/* A scalar alone; any other tensor as one flat list. */
static void print_elements(lks_text *text, const lks_type *type, const void *data, int depth) {
    const size_t count = (size_t)lks_element_count(type, NULL);
    if (type->rank > 0) lks_append(text, "[");
    for (size_t i = 0; i < count; i++) {
        if (i > 0) lks_append(text, ",");
        if (count > ELEMENTS_A_LINE && i % ELEMENTS_A_LINE == 0)
            lks_append(text, "\n%*s", 2 * depth + 4, "");
        else if (i > 0)
            lks_append(text, " ");
        lks_print_element(text, type->dtype, data, i);
    }
    if (type->rank > 0) lks_append(text, "]");
}

static void print_axes(lks_text *text, const lks_axes *axes) {
    lks_append(text, "[");
    for (int i = 0; i < axes->count; i++) lks_append(text, "%s%d", i ? ", " : "", axes->at[i]);
    lks_append(text, "]");
}

static void print_window(lks_text *text, const lks_window *window) {
    const char *const words[] = {"(stride", "dilation", "before"};
    const int64_t *const pairs[] = {window->stride, window->dilation, window->before};
    for (int i = 0; i < LKS_COUNT(pairs); i++)
        lks_append(text, "%s=[%" PRId64 ", %" PRId64 "], ", words[i], pairs[i][0], pairs[i][1]);
    lks_append(text, "groups=%" PRId64 ")", window->groups);
}

static void print_argument(lks_text *text, const lks_argument *argument) {
    const double number = argument->number;
    lks_append(text, ", %s=", argument->name);
    if (argument->text)
        lks_print_string(text, argument->text);
    else if (number == floor(number) && fabs(number) < 0x1p53)
        lks_append(text, "%.0f", number);
    else
        lks_print_element(text, LKS_F64, &number, 0);
}

static void print_composite(lks_text *text, const lks_composite *composite) {
    const int count = composite->gradient_by.count;
    lks_print_string(text, composite->function);
    for (int i = 0; i < count; i++)
        lks_append(text, "%s%d%s", i ? ", " : ", gradient_by=[", composite->gradient_by.items[i],
                   i + 1 < count ? "" : "]");
    for (int i = 0; i < composite->arguments.count; i++) print_argument(text, &composite->arguments.items[i]);
}

#define PRINT_TYPE(value) lks_append(text, "%s", type_text(p, &(value)))
#define PRINT_DTYPE(value) lks_append(text, "%s", lks_dtype_text(value))
#define PRINT_INT(value) lks_append(text, "%d", value)
#define PRINT_INT64(value) lks_append(text, "%" PRId64, value)
#define PRINT_AXES(value) print_axes(text, &(value))
#define PRINT_DIM(value) lks_append(text, "%s", lks_dim_text_with(text->arena, value, lks_names_of_sizes(p->module)))
#define PRINT_WINDOW(value) print_window(text, &(value))
#define PRINT_BOOL(value) lks_append(text, "%s", (value) ? "true" : "false")
#define PRINT_CHECK(value) lks_append(text, "%s", lks_check_words[value])
#define PRINT_OP(value) lks_append(text, "%s", lks_ops[value].text)
#define PRINT_DATA(value) print_elements(text, &attrs->type, value, p->depth)
#define PRINT_COMPOSITE(value) print_composite(text, value)
#define PRINT_ATTRIBUTE(id, field, c_type, kind) \
    case LKS_ATTRIBUTE_##id: PRINT_##kind(attrs->field); break;

static void print_attribute(const printer *p, const lks_attrs *attrs, lks_attribute attribute) {
    lks_text *text = p->text;
    if (attribute == LKS_ATTRIBUTE_INDEX) {
        lks_print_string(text, p->module->variables.items[attrs->index].name);
        return;
    }
    if (attribute != LKS_ATTRIBUTE_COMPOSITE) lks_append(text, "%s=", lks_attribute_words[attribute]);
    switch (attribute) {
        LKS_ATTRIBUTES(PRINT_ATTRIBUTE)
    case LKS_ATTRIBUTE_COUNT: break;
    }
}

/* The type of the first result already says these, and most loops, sums and products have none. */
static bool is_implied(const lks_node *node, lks_attribute attribute) {
    if (lks_is_optional(node->op, attribute))
        return attribute == LKS_ATTRIBUTE_STEP ? node->attrs.step == 0 : !node->attrs.flag;
    if (attribute == LKS_ATTRIBUTE_TYPE) return lks_same_type(&node->attrs.type, &node->results[0]->type);
    return attribute == LKS_ATTRIBUTE_DTYPE && node->attrs.dtype == node->results[0]->type.dtype;
}

static void print_nodes(printer *p, const lks_block *block);

static void print_block(printer *p, const lks_block *block) {
    if (block->params.count > 0) {
        lks_append(p->text, " with ");
        define_all(p, block->params.items, block->params.count, NULL);
    }
    lks_append(p->text, " {\n");
    p->depth++;
    print_nodes(p, block);
    if (block->yields.count > 0) {
        indent(p);
        lks_append(p->text, "yield ");
        print_uses(p, block->yields.items, block->yields.count);
        lks_append(p->text, "\n");
    }
    p->depth--;
    indent(p);
    lks_append(p->text, "}");
}

/* It has names of its own, and sees no others. */
static void print_body(const printer *p, const lks_graph *body) {
    printer inner = new_printer(p->text, body);
    inner.depth = p->depth;
    print_block(&inner, body->body);
}

static void print_node(printer *p, const lks_node *node) {
    const bool loads = lks_op_has(node->op, LKS_ATTRIBUTE_INDEX);
    indent(p);
    define_all(p, node->results, node->result_count, loads ? p->module->variables.items[node->attrs.index].name : NULL);
    lks_append(p->text, "%s%s(", node->result_count > 0 ? " = " : "", lks_ops[node->op].text);
    print_uses(p, node->operands, node->operand_count);
    int arguments = node->operand_count;
    for (lks_attribute attribute = 0; attribute < LKS_ATTRIBUTE_COUNT; attribute++) {
        if (!lks_op_has(node->op, attribute) || is_implied(node, attribute)) continue;
        if (arguments++ > 0) lks_append(p->text, ", ");
        print_attribute(p, &node->attrs, attribute);
    }
    lks_append(p->text, ")");
    for (int k = 0; k < node->block_count; k++) {
        if (k > 0) lks_append(p->text, " else");
        print_block(p, node->blocks[k]);
    }
    if (node->op == LKS_OP_COMPOSITE) print_body(p, node->attrs.composite->body);
    lks_append(p->text, "\n");
}

static void print_nodes(printer *p, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) print_node(p, block->nodes.items[i]);
}

static void print_variable(lks_text *text, const lks_variable *variable) {
    lks_append(text, "\n%s ", variable->trained ? "param" : "state");
    lks_print_string(text, variable->name);
    lks_append(text, ": %s", lks_type_text(text->arena, &variable->type));
    if (variable->initializer) {
        printer p = new_printer(text, variable->initializer);
        p.depth = 0;
        print_block(&p, variable->initializer->body);
    }
    lks_append(text, "\n");
}

static void print_input(const printer *p, const lks_input *input) {
    static const char *const layouts[] = {[LKS_DENSE] = "", [LKS_RAGGED] = "ragged ", [LKS_SPARSE] = "sparse "};
    lks_text *text = p->text;
    const char *type = type_text(p, &input->type);
    print_label(text, input->name);
    lks_append(text, ": %s%s%s", layouts[input->layout], input->is_text ? "str" : "",
               input->is_text ? type + strcspn(type, "[") : type);
    if (!input->default_data) return;
    lks_append(text, " = ");
    print_elements(text, &input->type, input->default_data, 0);
}

static void print_tokenizing(lks_text *text, const lks_step *step, const lks_tokenizing *tokenizing) {
    for (const lks_text_parts *parts = tokenizing->texts; parts < tokenizing->texts + 2; parts++) {
        lks_append(text, ", [");
        for (const lks_text_part *part = parts->items; part < parts->items + parts->count; part++) {
            lks_append(text, "%s%s", part > parts->items ? ", " : "", part->string ? "string " : "input ");
            lks_print_string(text, part->string ? part->string : step->inputs.items[part->input].name);
        }
        lks_append(text, "]");
    }
    const lks_token_options *options = &tokenizing->options;
    lks_append(text, ", %" PRId64 ", %d, %s, %" PRId32, options->length, options->special,
               lks_overflow_words[options->overflow], tokenizing->pad);
}

static void print_feed(printer *p, const lks_step *step, int position) {
    const lks_feed *feed = &step->feeds.items[position];
    const char *input = step->inputs.items[feed->input].name;
    indent(p);
    define(p, step->graph->body->params.items[position], input);
    lks_append(p->text, " = feed %s(", lks_feed_words[feed->kind]);
    print_label(p->text, input);
    if (feed->kind == LKS_FEED_HASHES) lks_append(p->text, ", %" PRId64, feed->buckets);
    if (feed->kind > LKS_FEED_TOKENS) lks_append(p->text, ", %d", feed->tokens);
    if (feed->file.path) {
        lks_append(p->text, ", ");
        lks_print_string(p->text, feed->file.path);
    }
    if (feed->tokenizing) print_tokenizing(p->text, step, feed->tokenizing);
    lks_append(p->text, ")\n");
}

/* Deferred checks give a step one more parameter and two more yields. They are shown, but do not read back. */
static void print_cancellation(printer *p, const lks_values *params) {
    indent(p);
    define(p, params->items[params->count - 1], "cancellation");
    lks_append(p->text, " = feed cancellation()\n");
}

static void print_failure(const printer *p, const lks_values *yields) {
    lks_append(p->text, "  yield ");
    print_uses(p, yields->items + yields->count - 2, 2);
    lks_append(p->text, "\n");
}

static void print_text_output(lks_text *text, const lks_step *step, int position) {
    const lks_text_output *output =
        lks_text_output_at(&(lks_signature){.texts = LKS_SAME_ITEMS(step->texts)}, position);
    if (!output) return;
    lks_append(text, " detokenize(");
    lks_print_string(text, output->tokenizer.path);
    lks_append(text, ", %d)", output->special);
}

static void print_step(lks_text *text, const lks_step *step) {
    const lks_block *body = step->graph->body;
    printer p = new_printer(text, step->graph);
    lks_append(text, "\nstep ");
    print_label(text, step->name);
    lks_append(text, "(");
    for (int i = 0; i < step->inputs.count; i++) {
        if (i > 0) lks_append(text, ", ");
        print_input(&p, &step->inputs.items[i]);
    }
    lks_append(text, ") {\n");
    for (int i = 0; i < step->feeds.count; i++) print_feed(&p, step, i);
    if (step->checks.count > 0) print_cancellation(&p, &body->params);
    print_nodes(&p, body);
    if (step->checks.count > 0) print_failure(&p, &body->yields);
    for (int i = 0; i < step->outputs.count; i++) {
        lks_append(text, "%s", i ? ", " : "  return ");
        print_label(text, step->outputs.items[i]);
        lks_append(text, " = %s", p.names[body->yields.items[i]->id]);
        print_text_output(text, step, i);
    }
    lks_append(text, "%s}\n", step->outputs.count > 0 ? "\n" : "");
}

void lks_print_stage(lks_text *text, const lks_module *module, lks_step *const *steps, int count) {
    const lks_stage stage = count > 0 ? steps[0]->stage : LKS_STAGE_IR;
    lks_append(text, "mir 1\nstage %s, replicas %d%s", lks_stage_words[stage], module->replicas,
               module->exact ? ", exact" : "");
    if (module->most_batch) lks_append(text, ", batch %" PRId64, module->most_batch);
    lks_append(text, "\n");
    for (int i = 0; i < module->variables.count; i++) print_variable(text, &module->variables.items[i]);
    for (int i = 0; i < count; i++) print_step(text, steps[i]);
}
