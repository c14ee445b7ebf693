/* A whole trial from a seed: its settings, its statements and its outputs. */
#include "passes/analysis/placement.h"
#include "tests/end_to_end/random/run.h"
#include "tests/end_to_end/random/writer.h"

#include <string.h>

typedef struct {
    rule *write;
    int weight, in_large; /* large programs are there for the tiled kernels, and for the passes that need bulk */
} weighted_rule;

static const weighted_rule rules[] = {
    {write_unary, 9, 6},
    {write_binary, 14, 10},
    {write_comparison, 2, 0},
    {write_where, 4, 2},
    {write_cast, 4, 1},
    {write_source, 2, 1},
    {write_transpose, 7, 4},
    {write_reshape, 7, 3},
    {write_new_axis, 4, 1},
    {write_slice, 6, 3},
    {write_pad, 3, 1},
    {write_concat, 4, 2},
    {write_index, 4, 1},
    {write_take, 4, 2},
    {write_update, 3, 1},
    {write_scatter, 3, 1},
    {write_reduction, 10, 7},
    {write_sequence, 3, 1},
    {write_product, 10, 16},
    {write_convolution, 3, 10},
    {write_pool, 2, 3},
    {write_norm, 4, 5},
    {write_layer, 6, 10},
    {write_attention, 1, 6},
    {write_recurrence, 1, 2},
    {write_for, 4, 2},
    {write_while, 2, 1},
    {write_if, 2, 1},
    {write_store, 5, 3},
    {write_gradient, 7, 6},
    {write_training, 2, 3},
    {write_replica_op, 24, 12},
    {write_own_work, 2, 1},
    {write_irregular_input, 2, 1},
    {write_exchange, 7, 3},
    {write_extremes, 6, 0},
    {write_wide_convolution, 1, 3},
    {write_output_layer, 0, 6},
    {write_table_training, 2, 2},
    {write_one_hot_product, 1, 1},
    {write_wide_dense, 2, 4},
};

static bool is_large(const writer *w) {
    return w->longest > 100;
}

static rule *draw_rule(writer *w, const weighted_rule *among, int count) {
    enum { MOST_WEIGHT = 24 };
    for (;;) {
        const int i = draw(w, count);
        if (draw(w, MOST_WEIGHT) < (is_large(w) ? among[i].in_large : among[i].weight)) return among[i].write;
    }
}

static const char *program_text(writer *w, const char *outputs) {
    return TEXT("%.*sstep s(\n%.*s) {\n%.*s  return %s\n}\n", (int)w->variables.length, w->variables.chars,
                (int)w->inputs.length, w->inputs.chars, (int)w->body.length, w->body.chars, outputs);
}

typedef struct {
    writer *w;
    bool elaborated;
} draft;

static void check_draft(void *context) {
    draft *d = context;
    const char *text = program_text(d->w, d->w->outer.items[0]->name.text);
    const lks_step *step = read_step(d->w->arena, text, d->w->trial->on->replicas, false);
    d->elaborated = true;
    lks_check_placements(step->graph, LKS_STAGE_SOURCE);
}

/* The rules on where per-replica values may meet rows are the compiler's to apply. Any other error stays in. */
static bool is_misplaced(writer *w) {
    draft d = {.w = w};
    return w->replica_ops && w->depth == 0 && lks_guard(w->arena, &(lks_error){0}, check_draft, &d) == LKS_INVALID &&
           d.elaborated;
}

static bool try_rule(writer *w, rule *write, binding *from) {
    const writer before = *w;
    const term x = write(w, mention(w, from));
    bool sound = x.text && fits(w, &x.type);
    /* A rule that wrote its own statements gives a name, which may need no other. */
    const binding *last = w->mentioned.count > 0 ? w->mentioned.items[w->mentioned.count - 1] : from;
    if (sound && (last == from || last->is_variable || strcmp(last->name.text, x.text) != 0)) bind_term(w, x);
    if (is_misplaced(w)) {
        const uint64_t draws = w->draws;
        *w = before;
        w->draws = draws;
        sound = from->used = false;
    }
    w->mentioned.count = 0;
    w->per_replica = false;
    return sound;
}

void write_statements(writer *w, int count) {
    while (count > 0) {
        rule *write = draw_rule(w, rules, LKS_COUNT(rules));
        if (!try_rule(w, write, pick(w))) continue;
        count--;
        /* The gradients of windows and of attention are ops of their own. */
        if (((write == write_pool || write == write_convolution || write == write_attention) && one_in(w, 3)) ||
            write == write_wide_convolution)
            try_rule(w, write_gradient, w->reach.items[w->reach.count - 1]);
    }
}

static binding *last_float(writer *w) {
    for (int i = w->reach.count; i-- > 0;)
        if (lks_is_float(w->reach.items[i]->name.type.dtype)) return w->reach.items[i];
    return pick(w);
}

static binding *largest_float(writer *w) {
    binding *best = last_float(w);
    for (int i = 0; i < w->reach.count; i++) {
        const lks_type *type = &w->reach.items[i]->name.type;
        if (lks_is_float(type->dtype) && largest_count(w, type) > largest_count(w, &best->name.type))
            best = w->reach.items[i];
    }
    return best;
}

/* All that nothing has used, and a few others, which must then be stored as well as passed on. */
static const char *write_outputs(writer *w) {
    const char *names = "";
    for (int i = 0, count = w->reach.count; i < count; i++) {
        binding *b = w->reach.items[i];
        if (b->used && i + 1 < count && !one_in(w, 8)) continue;
        if (lks_find_axis(&b->name.type, LKS_LOCAL_BATCH) >= 0)
            b = bind_term(w, fitted(w, mention(w, b), fixed_part(b->name.type)));
        names = TEXT("%s%s%s", names, *names ? ", " : "", b->name.text);
    }
    return TEXT("%s%s", names, w->outputs);
}

static void draw_settings(writer *w, trial *t, trial_kind kind) {
    const int scale = kind == LARGE ? 99 : kind == BF16_PRODUCTS ? 90 : draw(w, 100);
    w->most_elements = scale < 88 ? 1500 : scale < 98 ? 25000 : 300000;
    w->longest = scale < 88 ? 34 : scale < 98 ? 200 : LONGEST_AXIS;
    const int most_rows = !is_large(w) && !one_in(w, 5) ? 9 : one_in(w, 4) ? 130 : 36;
    t->batch = 1 + draw(w, most_rows);
    t->batch2 = scale >= 98 && !one_in(w, 3) ? 0 : 1 + draw(w, most_rows);
    t->batch3 = is_large(w) || one_in(w, 2) ? 0 : 1 + draw(w, 3);
    t->on->spare = one_in(w, 2) ? 0 : draw(w, 8);
    t->on->replicas = one_in(w, 4) ? 1 : 1 + draw(w, one_in(w, 2) ? 4 : USUAL_REPLICAS);
    t->on->threads =
        t->on->replicas > 4 || one_in(w, is_large(w) ? 4 : 2) ? 1 : 2 + draw(w, t->on->replicas == 1 ? 5 : 2);
    t->on->folded = one_in(w, 2);
    t->aware = w->replica_ops = one_in(w, 6);
    t->on->uneven = !t->aware && one_in(w, 8);
    t->half = one_in(w, 30) ? 1 + draw(w, 2) : 0;
    t->on->cpu = one_in(w, 4) ? 1 + draw(w, 2) : 0;
    t->stages = scale < 98;
    t->fused = true;
    t->named = t->seed % 3 == 0;
    t->on->room = t->named ? 1 + t->seed % 23 : 0;
    t->on->unfused = one_in(w, 5);
    t->on->without = one_in(w, 2) ? 0 : draw(w, 32);
    w->wild = one_in(w, 6);
    w->real = one_in(w, 5) ? LKS_F64 : one_in(w, 20) ? (lks_dtype)(LKS_F16 + draw(w, 2)) : LKS_F32;
    if (kind == BF16_PRODUCTS) w->real = LKS_BF16;
}

static void write_body(writer *w) {
    write_statements(w, 2 + draw(w, is_large(w) ? 4 : one_in(w, 8) ? 14 : 6));
    if (w->trial->seed % SEEDS_PER_TURN == 0) try_rule(w, write_function_in_turn, last_float(w));
    if (one_in(w, 2)) try_rule(w, one_in(w, 4) ? write_training : write_gradient, last_float(w));
}

/* Each kernel costs time in LLVM, so these are short. */
static void write_exact_body(writer *w) {
    write_statements(w, 1 + draw(w, one_in(w, 12) ? 8 : is_large(w) ? 2 : 3));
    if (w->trial->seed % SEEDS_PER_TURN == 0) try_rule(w, write_function_in_turn, last_float(w));
    if (one_in(w, 2)) try_rule(w, one_in(w, 4) ? write_training : write_gradient, last_float(w));
    if (!one_in(w, 4)) try_rule(w, write_total, largest_float(w));
}

/* One statement that is large enough for a long sum, or for a pass that needs bulk. Gives its rule. */
static rule *write_bulky_body(writer *w) {
    static const weighted_rule bulky[] = {
        {write_long_sum, .in_large = 24},      {write_long_product, .in_large = 12},
        {write_long_scatter, .in_large = 4},   {write_token_layer, .in_large = 6},
        {write_image_layers, .in_large = 6},   {write_wide_convolution, .in_large = 3},
        {write_attention, .in_large = 4},      {write_output_layer, .in_large = 3},
        {write_table_training, .in_large = 2}, {write_wide_dense, .in_large = 3},
        {write_large_weight, .in_large = 3},   {write_one_hot_product, .in_large = 1}};
    rule *write = NULL;
    do write = draw_rule(w, bulky, LKS_COUNT(bulky));
    while (!try_rule(w, write, pick(w)));
    if ((write == write_attention || write == write_wide_convolution) && one_in(w, 2))
        try_rule(w, write_gradient, last_float(w));
    write_statements(w, one_in(w, 5));
    return write;
}

trial generate_trial(lks_arena *arena, int seed, trial_kind kind, bool exact) {
    trial t = {.seed = seed, .on = {plain_configuration()}, .configurations = 1};
    writer state = {.arena = arena,
                    .trial = &t,
                    .outputs = "",
                    .variables.arena = arena,
                    .inputs.arena = arena,
                    .body.arena = arena};
    writer *w = &state;
    if (exact)
        draw_exact_settings(w, &t, kind);
    else
        draw_settings(w, &t, kind);
    lks_append(&w->variables, "import nn\nimport optim\n"
                              "fn attend(x, causal, mask=None) { return nn.attention(x, x, tanh(x), causal, mask) }\n");
    lks_append(&w->body, "%s", "");
    new_input(w, draw_type(w, one_in(w, t.exact ? 15 : 5) ? draw_dtype(w) : w->real, !one_in(w, 10)));
    if (kind == BF16_PRODUCTS) try_rule(w, one_in(w, 3) ? write_convolution : write_product, pick(w));
    if (!exact)
        write_body(w);
    else if (w->longest < LONGEST_AXIS)
        write_exact_body(w);
    else if (write_bulky_body(w) == write_large_weight)
        t.judged = false; /* the interpreter would take minutes */
    if (!is_large(w) && one_in(w, 12)) bind_term(w, write_failure(w));
    if (w->reach.count == 0) bind_term(w, mention(w, pick(w)));
    t.program = program_text(w, write_outputs(w));
    if (exact) draw_configurations(w, &t);
    return t;
}
