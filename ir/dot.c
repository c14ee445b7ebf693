#include "ir/dot.h"

#include "ir/composite.h"
#include "ir/spelling.h"
#include "support/escape.h"

#include <string.h>

enum { LABEL_WIDTH = 40, ITEMS_SHOWN = 6 };

static const char *const placement_colours[] = {
    [LKS_MIRRORED] = "#e9ecef", [LKS_SHARDED] = "#cfe5fb", [LKS_PER_REPLICA] = "#ffe3b8"};
static const char collective_style[] = "style=\"filled,rounded\", fillcolor=\"#f8b9b4\", penwidth=2",
                  fusion_style[] = "peripheries=2";

typedef struct {
    lks_text *text;
    const lks_module *module;
    int *boxes;           /* by value id: the box that gives it, or 0 if it is not drawn */
    const char **sources; /* by value id: the variable or the scalar input that it is, or NULL */
    const char **stores;  /* by value id: the variable that takes it, or NULL */
    int box_count, depth;
} drawing;

/* Graphviz gives a meaning to backslashes and to HTML entities, even within quotes. */
static const char *escaped(lks_arena *arena, const char *name) {
    lks_text text = {.arena = arena};
    lks_append(&text, "%s", "");
    for (const char *at = lks_xml_text(arena, name); *at; at++) lks_append(&text, "%s%c", *at == '\\' ? "\\" : "", *at);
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

typedef LKS_LIST(const char *) words;

static void add_word(lks_arena *arena, words *list, const char *word) {
    for (int i = 0; word && i < list->count; i++)
        if (strcmp(list->items[i], word) == 0) return;
    if (word) LKS_PUSH(arena, *list, word);
}

/* On lines of their own, wrapped, and at most `most` of them. */
static void append_words(lks_text *label, const char *lead, const words *list, const char *joint, int most) {
    size_t width = strlen(lead);
    if (list->count > 0) lks_append(label, "%s%s", label->length ? "\\n" : "", lead);
    for (int i = 0; i < list->count && i <= most; i++) {
        const bool rest = i == most && i + 1 < list->count;
        const char *word = rest ? lks_format(label->arena, "%d more", list->count - i) : list->items[i];
        const bool wraps = i > 0 && width + strlen(word) > LABEL_WIDTH;
        lks_append(label, "%s%s%s", i ? joint : "", wraps ? "\\n" : i ? " " : "", escaped(label->arena, word));
        width = (wraps ? 0 : width) + strlen(word) + 2;
    }
}

/* A box that lists the types of `values`, and takes the colour of the least uniform. `title` is already escaped. */
static int draw_box(drawing *d, const char *title, const char *style, lks_value *const *values, int count) {
    lks_arena *arena = d->text->arena;
    lks_text label = {.arena = arena};
    words types = {0}, stores = {0};
    lks_placement placement = LKS_MIRRORED;
    for (int i = 0; i < count; i++) {
        if (values[i]->placement > placement) placement = values[i]->placement;
        add_word(arena, &types, lks_type_text_with(arena, &values[i]->type, lks_names_of_sizes(d->module)));
        if (!d->boxes[values[i]->id]) add_word(arena, &stores, d->stores[values[i]->id]);
    }
    lks_append(&label, "%s", title);
    append_words(&label, "", &types, ",", ITEMS_SHOWN);
    append_words(&label, "stores ", &stores, ",", ITEMS_SHOWN);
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

/* The layers that an op or a fusion is a part of, and then its ops: those that compute, if any does. */
static void append_work(lks_text *title, const lks_node *node) {
    lks_arena *arena = title->arena;
    const lks_block *fused = node->op == LKS_OP_FUSION ? node->blocks[0] : NULL;
    words owners = {0}, ops = {0};
    for (int round = 0; round < 2 && ops.count == 0; round++)
        for (int i = 0; i < (fused ? fused->nodes.count : 1); i++) {
            const lks_node *part = fused ? fused->nodes.items[i] : node;
            if (round == 0 ? !lks_computes(part) : !is_shown(part)) continue;
            const char *owner = lks_owner_text(arena, part->where), *op = lks_ops[part->op].text;
            const char *name = !fused && node->result_count == 1 ? node->results[0]->name : NULL;
            if (part->op == LKS_OP_ALL_REDUCE) op = lks_format(arena, "%s %s", op, lks_ops[part->attrs.reduction].text);
            if (part->op == LKS_OP_COMPOSITE) op = part->attrs.composite->function;
            if (*owner && part->where->layer && lks_ops[part->op].op_class != LKS_CLASS_COLLECTIVE)
                add_word(arena, &owners, owner);
            add_word(arena, &ops, name && part->op != LKS_OP_ALL_REDUCE ? lks_format(arena, "%s = %s", name, op) : op);
        }
    append_words(title, "", &owners, ",", ITEMS_SHOWN / 2);
    if (owners.count > 0) lks_append(title, ":");
    append_words(title, "", &ops, "", 2 * ITEMS_SHOWN);
}

/* Variables and scalar inputs go everywhere, so they are named where they are read, without arrows. */
static const char *with_reads(const drawing *d, lks_text *title, lks_value *const *values, int count) {
    words reads = {0};
    for (int i = 0; i < count; i++) add_word(title->arena, &reads, d->sources[values[i]->id]);
    append_words(title, "reads ", &reads, ",", ITEMS_SHOWN);
    return title->chars;
}

static const char *titled(const drawing *d, const char *title, lks_value *const *read, int count) {
    lks_text text = {.arena = d->text->arena};
    lks_append(&text, "%s", title);
    return with_reads(d, &text, read, count);
}

static const char *variable_name(const drawing *d, const lks_node *node) {
    return d->module->variables.items[node->attrs.index].name;
}

static void draw_op(drawing *d, const lks_node *node) {
    lks_text title = {.arena = d->text->arena};
    const lks_values inputs = lks_node_inputs(title.arena, node);
    const bool collective = lks_ops[node->op].op_class == LKS_CLASS_COLLECTIVE;
    const char *style = collective ? collective_style : node->op == LKS_OP_FUSION ? fusion_style : "";
    lks_append(&title, "%s", "");
    if (node->op == LKS_OP_STORE)
        lks_append(&title, "stores %s", escaped(title.arena, variable_name(d, node)));
    else
        append_work(&title, node);
    draw_source(d, with_reads(d, &title, inputs.items, inputs.count), style, node->results, node->result_count);
    draw_arrows(d, inputs.items, inputs.count, d->box_count);
}

/* Whether the box of the stored value has said so. */
static bool is_told(const drawing *d, const lks_node *store) {
    const int value = store->operands[0]->id;
    return d->boxes[value] && d->stores[value] == variable_name(d, store);
}

static void draw_nodes(drawing *d, const lks_block *block);

static void draw_control(drawing *d, const lks_node *node) {
    const lks_values *params = &node->blocks[0]->params;
    open_frame(d, lks_ops[node->op].text);
    draw_source(d, titled(d, lks_is_loop(node) ? "each trip" : "condition", node->operands, node->operand_count),
                "style=\"filled,dashed\"", params->items, params->count);
    const int entry = d->box_count;
    for (int k = 0; k < node->block_count; k++) {
        if (node->block_count > 1) open_frame(d, k == 0 ? "then" : "else");
        draw_nodes(d, node->blocks[k]);
        if (node->block_count > 1) close_frame(d);
    }
    draw_source(d, "yield", "style=\"filled,dashed\"", node->results, node->result_count);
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
        } else if (node->op == LKS_OP_LOAD || node->op == LKS_OP_VARIABLE) {
            d->sources[node->results[0]->id] = variable_name(d, node);
        } else if (node->op == LKS_OP_STORE ? !is_told(d, node) : is_shown(node)) {
            draw_op(d, node);
        }
    }
}

static void draw_step(drawing *d, const lks_step *step) {
    lks_arena *arena = d->text->arena;
    const lks_block *body = step->graph->body;
    d->boxes = LKS_NEW(arena, int, step->graph->value_count);
    d->sources = LKS_NEW(arena, const char *, step->graph->value_count);
    d->stores = LKS_NEW(arena, const char *, step->graph->value_count);
    for (int i = 0; i < body->nodes.count; i++)
        if (body->nodes.items[i]->op == LKS_OP_STORE)
            d->stores[body->nodes.items[i]->operands[0]->id] = variable_name(d, body->nodes.items[i]);
    open_frame(d, lks_format(arena, "step %s (%s)", escaped(arena, step->name), lks_stage_words[step->stage]));
    for (int i = 0; i < step->feeds.count; i++) {
        const lks_feed *feed = &step->feeds.items[i];
        const char *title = escaped(arena, step->inputs.items[feed->input].name);
        if (feed->kind != LKS_FEED_VALUES) title = lks_format(arena, "%s(%s)", lks_feed_words[feed->kind], title);
        if (body->params.items[i]->type.rank == 0)
            d->sources[body->params.items[i]->id] = step->inputs.items[feed->input].name;
        else
            draw_source(d, title, "shape=ellipse", &body->params.items[i], 1);
    }
    draw_nodes(d, body);
    for (int i = 0; i < step->outputs.count; i++) {
        lks_value *const *output = &body->yields.items[i];
        const char *title = lks_format(arena, "return %s", escaped(arena, step->outputs.items[i]));
        draw_arrows(d, output, 1, draw_box(d, titled(d, title, output, 1), "shape=ellipse, penwidth=2", output, 1));
    }
    close_frame(d);
}

void lks_print_dot(lks_text *text, const lks_module *module, lks_step *const *steps, int count) {
    drawing d = {.text = text, .module = module, .depth = 1};
    lks_append(text, "strict digraph lockstep {\n");
    line(&d, "graph [fontname=Helvetica, labeljust=l, color=\"#868e96\", ranksep=0.3, newrank=true];");
    line(&d, "node [fontname=Helvetica, fontsize=10, shape=box, style=filled];");
    line(&d, "edge [color=\"#868e96\", arrowsize=0.6];");
    open_frame(&d, lks_format(text->arena, "%d replica%s", module->replicas, module->replicas == 1 ? "" : "s"));
    for (int i = 0; i < LKS_COUNT(placement_colours); i++)
        line(&d, "%s [fillcolor=\"%s\"];", lks_placement_words[i], placement_colours[i]);
    line(&d, "collective [%s];", collective_style);
    line(&d, "\"one kernel\" [fillcolor=white, %s];", fusion_style);
    line(&d, "%s -> %s -> %s -> collective -> \"one kernel\" [style=invis];", lks_placement_words[LKS_MIRRORED],
         lks_placement_words[LKS_SHARDED], lks_placement_words[LKS_PER_REPLICA]);
    close_frame(&d);
    for (int i = 0; i < count; i++) draw_step(&d, steps[i]);
    lks_append(text, "}\n");
}
