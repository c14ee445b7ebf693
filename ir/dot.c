#include "ir/dot.h"

#include "ir/spelling.h"

#include <string.h>

enum { LABEL_WIDTH = 36, RESULTS_SHOWN = 4 };

static const char *const placement_colours[] = {
    [LKS_MIRRORED] = "#e9ecef", [LKS_SHARDED] = "#cfe5fb", [LKS_PER_REPLICA] = "#ffe3b8"};
static const char collective_style[] = "shape=octagon, fillcolor=\"#f8b9b4\", penwidth=2";

typedef struct {
    lks_text *text;
    const lks_module *module;
    int *boxes; /* by value id: the box that gives it, or 0 if it is not drawn */
    int box_count, depth;
} drawing;

/* Graphviz gives a meaning to backslashes and to HTML entities, even within quotes. */
static const char *escaped(lks_arena *arena, const char *name) {
    lks_text text = {.arena = arena};
    lks_append(&text, "%s", "");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (*at < ' ' || *at == 0x7F)
            lks_append(&text, "\\\\x%02X", *at);
        else if (strchr("&<>", *at))
            lks_append(&text, "&#%d;", *at);
        else
            lks_append(&text, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
    return text.chars;
}

LKS_PRINTF(2) static void line(const drawing *d, const char *format, ...) {
    va_list args;
    va_start(args, format);
    lks_append(d->text, "%*s", 2 * d->depth, "");
    lks_append_list(d->text, format, args);
    lks_append(d->text, "\n");
    va_end(args);
}

static void open_frame(drawing *d, const char *title) {
    line(d, "subgraph cluster_%d {", ++d->box_count);
    d->depth++;
    line(d, "label=\"%s\";", title);
}

static void close_frame(drawing *d) {
    d->depth--;
    line(d, "}");
}

/* A box that lists the types of `values`, and takes the colour of the least uniform. `title` is already escaped. */
static int draw_box(drawing *d, const char *title, const char *style, lks_value *const *values, int count) {
    lks_text label = {.arena = d->text->arena};
    lks_append(&label, "%s", title);
    lks_placement placement = LKS_MIRRORED;
    for (int i = 0; i < count; i++) {
        if (values[i]->placement > placement) placement = values[i]->placement;
        if (i < RESULTS_SHOWN) lks_append(&label, "\\n%s", lks_type_text(label.arena, &values[i]->type));
    }
    if (count > RESULTS_SHOWN) lks_append(&label, "\\nand %d more", count - RESULTS_SHOWN);
    line(d, "n%d [label=\"%s\", fillcolor=\"%s\"%s%s];", ++d->box_count, label.chars, placement_colours[placement],
         *style ? ", " : "", style);
    return d->box_count;
}

static void draw_source(drawing *d, const char *title, const char *style, lks_value *const *values, int count) {
    const int box = draw_box(d, title, style, values, count);
    for (int i = 0; i < count; i++) d->boxes[values[i]->id] = box;
}

static void draw_arrows(const drawing *d, lks_value *const *values, int count, int to) {
    for (int i = 0; i < count; i++)
        if (d->boxes[values[i]->id]) line(d, "n%d -> n%d;", d->boxes[values[i]->id], to);
}

/* Single numbers would crowd out the rest. */
static bool is_shown(const lks_node *node) {
    const void *element = NULL;
    return node->result_count != 1 || !lks_is_splat(node->results[0], &element);
}

/* Each kind of op in the fusion once, in order of first use. */
static const char *fusion_title(lks_arena *arena, const lks_block *block) {
    lks_text title = {.arena = arena};
    bool listed[LKS_OP_COUNT] = {false};
    size_t width = LABEL_WIDTH;
    lks_append(&title, "fusion");
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_op op = block->nodes.items[i]->op;
        if (listed[op] || !is_shown(block->nodes.items[i])) continue;
        listed[op] = true;
        const size_t length = strlen(lks_ops[op].text) + 1;
        const bool wraps = width + length > LABEL_WIDTH;
        lks_append(&title, "%s%s", wraps ? "\\n" : " ", lks_ops[op].text);
        width = (wraps ? 0 : width) + length;
    }
    return title.chars;
}

static const char *op_title(const drawing *d, const lks_node *node) {
    lks_arena *arena = d->text->arena;
    const char *op = lks_ops[node->op].text;
    if (node->op == LKS_OP_FUSION) return fusion_title(arena, node->blocks[0]);
    if (lks_op_has(node->op, LKS_ATTRIBUTE_INDEX))
        return lks_format(arena, "%s %s", op, escaped(arena, d->module->variables.items[node->attrs.index].name));
    if (node->op == LKS_OP_ALL_REDUCE) return lks_format(arena, "%s %s", op, lks_ops[node->attrs.reduction].text);
    const char *name = node->result_count == 1 ? node->results[0]->name : NULL;
    return name ? lks_format(arena, "%s = %s", escaped(arena, name), op) : op;
}

static const char *op_style(const lks_node *node) {
    switch (lks_ops[node->op].op_class) {
    case LKS_CLASS_COLLECTIVE: return collective_style;
    case LKS_CLASS_VARIABLE: return "shape=cylinder";
    case LKS_CLASS_CONTROL: return "peripheries=2";
    default: return "";
    }
}

static void draw_nodes(drawing *d, const lks_block *block);

static void draw_control(drawing *d, const lks_node *node) {
    const lks_values *params = &node->blocks[0]->params;
    open_frame(d, lks_ops[node->op].text);
    draw_source(d, lks_is_loop(node) ? "each trip" : "condition", "shape=invhouse", params->items, params->count);
    const int entry = d->box_count;
    for (int k = 0; k < node->block_count; k++) {
        if (node->block_count > 1) open_frame(d, k == 0 ? "then" : "else");
        draw_nodes(d, node->blocks[k]);
        if (node->block_count > 1) close_frame(d);
    }
    draw_source(d, "yield", "shape=house", node->results, node->result_count);
    const int exit = d->box_count;
    close_frame(d);
    draw_arrows(d, node->operands, node->operand_count, entry);
    for (int k = 0; k < node->block_count; k++)
        draw_arrows(d, node->blocks[k]->yields.items, node->blocks[k]->yields.count, exit);
    line(d, "n%d -> n%d [style=dashed%s];", entry, exit, lks_is_loop(node) ? ", dir=back" : "");
}

static void draw_nodes(drawing *d, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (node->block_count > 0 && node->op != LKS_OP_FUSION) {
            draw_control(d, node);
        } else if (is_shown(node)) {
            const lks_values inputs = lks_node_inputs(d->text->arena, node);
            draw_source(d, op_title(d, node), op_style(node), node->results, node->result_count);
            draw_arrows(d, inputs.items, inputs.count, d->box_count);
        }
    }
}

static void draw_step(drawing *d, const lks_step *step) {
    lks_arena *arena = d->text->arena;
    const lks_block *body = step->graph->body;
    d->boxes = LKS_NEW(arena, int, step->graph->value_count);
    open_frame(d, lks_format(arena, "step %s (%s)", escaped(arena, step->name), lks_stage_words[step->stage]));
    for (int i = 0; i < step->feeds.count; i++) {
        const lks_feed *feed = &step->feeds.items[i];
        const char *title = escaped(arena, step->inputs.items[feed->input].name);
        if (feed->kind != LKS_FEED_VALUES) title = lks_format(arena, "%s(%s)", lks_feed_words[feed->kind], title);
        draw_source(d, title, "shape=ellipse", &body->params.items[i], 1);
    }
    draw_nodes(d, body);
    for (int i = 0; i < step->outputs.count; i++) {
        lks_value *const *output = &body->yields.items[i];
        const char *title = lks_format(arena, "return %s", escaped(arena, step->outputs.items[i]));
        draw_arrows(d, output, 1, draw_box(d, title, "shape=ellipse, penwidth=2", output, 1));
    }
    close_frame(d);
}

void lks_print_dot(lks_text *text, const lks_module *module, lks_step *const *steps, int count) {
    drawing d = {.text = text, .module = module, .depth = 1};
    lks_append(text, "strict digraph lockstep {\n");
    line(&d, "graph [fontname=Helvetica, labeljust=l, color=\"#868e96\", ranksep=0.3, newrank=true];");
    line(&d, "node [fontname=Helvetica, fontsize=10, shape=box, style=filled];");
    line(&d, "edge [color=\"#495057\", arrowsize=0.6];");
    open_frame(
        &d, lks_format(text->arena, "placements on %d replica%s", module->replicas, module->replicas == 1 ? "" : "s"));
    for (int i = 0; i < LKS_COUNT(placement_colours); i++)
        line(&d, "%s [fillcolor=\"%s\"];", lks_placement_words[i], placement_colours[i]);
    line(&d, "collective [%s];", collective_style);
    close_frame(&d);
    for (int i = 0; i < count; i++) draw_step(&d, steps[i]);
    lks_append(text, "}\n");
}
