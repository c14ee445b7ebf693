#include "frontend/stage/reader.h"

#include "frontend/stage/literal.h"
#include "ir/composite.h"
#include "ir/spelling.h"
#include "ir/verify.h"
#include "support/map.h"

#include <string.h>

enum { MAX_REPLICAS = 1 << 16 };

typedef struct {
    lks_lexer lexer;
    lks_arena *arena;
    lks_module *module;
    lks_stage stage;
    lks_map variables, steps; /* by name; a variable maps to its index */
    lks_builder b;
    lks_map values; /* of the graph being read */
    int depth;
} reader;

/* NAME: TYPE PLACEMENT. */
typedef struct {
    lks_token name;
    lks_type type;
    lks_placement placement;
} declaration;

typedef LKS_LIST(declaration) declarations;

static const lks_location *here(const reader *r) {
    return lks_duplicate(r->arena, &r->lexer.token.where, 1, sizeof(lks_location));
}

static bool next_is(const reader *r, const char *text) {
    lks_lexer ahead = r->lexer;
    lks_advance(&ahead);
    return lks_looking_at(&ahead, text);
}

/* No word is reserved: before a colon, it names a value. */
static bool at_keyword(const reader *r, const char *word) {
    return lks_looking_at(&r->lexer, word) && !next_is(r, ":");
}

static void end_line(reader *r) {
    if (r->lexer.token.kind != LKS_TOKEN_END && !lks_looking_at(&r->lexer, "}"))
        lks_expect_kind(&r->lexer, LKS_TOKEN_NEWLINE, "the end of the line");
}

static lks_token read_label(reader *r) {
    if (r->lexer.token.kind == LKS_TOKEN_STRING) return lks_advance(&r->lexer);
    return lks_expect_kind(&r->lexer, LKS_TOKEN_NAME, "a name");
}

static void add_name(lks_map *map, const lks_token *name, void *meaning) {
    if (lks_map_get(map, name->text, strlen(name->text)))
        lks_raise_at(map->arena, &name->where, "`%s` is defined twice; rename one", name->text);
    lks_map_put(map, name->text, strlen(name->text), meaning);
}

static void *find_name(const lks_map *map, const lks_token *name, const char *kind) {
    void *meaning = lks_map_get(map, name->text, strlen(name->text));
    if (!meaning) lks_raise_at(map->arena, &name->where, "no %s `%s` is defined before this", kind, name->text);
    return meaning;
}

static void add_position(lks_map *map, const lks_token *name, int position) {
    add_name(map, name, lks_duplicate(map->arena, &position, 1, sizeof position));
}

static declarations read_declarations(reader *r) {
    declarations list = {0};
    do {
        declaration declared = {.name = lks_expect_kind(&r->lexer, LKS_TOKEN_NAME, "the name of a value")};
        lks_expect(&r->lexer, ":");
        declared.type = lks_stage_type(&r->lexer);
        declared.placement = (lks_placement)lks_stage_word(&r->lexer, lks_placement_words);
        LKS_PUSH(r->arena, list, declared);
    } while (lks_accept(&r->lexer, ","));
    return list;
}

static void define(reader *r, const declaration *declared, lks_value *value) {
    if (!lks_same_type(&declared->type, &value->type))
        lks_raise_at(r->arena, &declared->name.where, "`%s` is declared as %s, but it is %s", declared->name.text,
                     lks_type_text(r->arena, &declared->type), lks_type_text(r->arena, &value->type));
    value->name = declared->name.text;
    value->placement = declared->placement;
    add_name(&r->values, &declared->name, value);
}

static lks_value *read_use(reader *r) {
    const lks_token name = lks_expect_kind(&r->lexer, LKS_TOKEN_NAME, "the name of a value");
    lks_value *value = find_name(&r->values, &name, "value");
    if (!lks_block_within(r->b.block, value->block))
        lks_raise_at(r->arena, &name.where, "`%s` belongs to a block that has ended; yield it from there", name.text);
    return value;
}

/* Operands, then attributes in the order of the op table. */
static lks_values read_arguments(reader *r, lks_op op, lks_attrs *attrs) {
    lks_lexer *lexer = &r->lexer;
    lks_values operands = {0};
    lks_expect(lexer, "(");
    bool more = lks_stage_item(lexer, 0, ")");
    for (; more && lexer->token.kind == LKS_TOKEN_NAME && !next_is(r, "="); more = lks_stage_item(lexer, 1, ")"))
        LKS_PUSH(r->arena, operands, read_use(r));
    for (lks_attribute attribute = 0; attribute < LKS_ATTRIBUTE_COUNT; attribute++) {
        const char *word = lks_attribute_words[attribute];
        const bool implied =
            lks_is_optional(op, attribute) || attribute == LKS_ATTRIBUTE_TYPE || attribute == LKS_ATTRIBUTE_DTYPE;
        if (!lks_op_has(op, attribute) || (implied && !(more && lks_looking_at(lexer, word)))) continue;
        if (!more)
            lks_raise_at(r->arena, r->b.where, "%s lacks its `%s`", lks_ops[op].text,
                         attribute == LKS_ATTRIBUTE_INDEX       ? "variable"
                         : attribute == LKS_ATTRIBUTE_COMPOSITE ? "function"
                                                                : word);
        if (attribute == LKS_ATTRIBUTE_INDEX) {
            const lks_token name = lks_expect_kind(lexer, LKS_TOKEN_STRING, "a variable's name in quotes");
            attrs->index = *(const int *)find_name(&r->variables, &name, "variable");
        } else {
            if (attribute != LKS_ATTRIBUTE_COMPOSITE) {
                lks_expect(lexer, word);
                lks_expect(lexer, "=");
            }
            lks_stage_attribute(lexer, attribute, attrs);
        }
        more = lks_stage_item(lexer, 1, ")");
    }
    if (more) lks_unexpected(lexer, "`)`");
    return operands;
}

static void read_nodes(reader *r, const char *last_word);

static void read_body(reader *r) {
    if (++r->depth > LKS_MAX_DEPTH) lks_raise_at(r->arena, here(r), "blocks nest more than %d deep", LKS_MAX_DEPTH);
    lks_expect(&r->lexer, "{");
    lks_skip_newlines(&r->lexer);
    read_nodes(r, "yield");
    if (lks_accept(&r->lexer, "yield")) {
        do lks_yield(&r->b, read_use(r));
        while (lks_accept(&r->lexer, ","));
        end_line(r);
    }
    lks_expect(&r->lexer, "}");
    r->depth--;
}

static void read_params(reader *r) {
    const declarations params = lks_accept(&r->lexer, "with") ? read_declarations(r) : (declarations){0};
    for (int i = 0; i < params.count; i++) define(r, &params.items[i], lks_param(&r->b, params.items[i].type));
}

static lks_block *read_block(reader *r) {
    const lks_location *where = r->b.where;
    lks_block *block = lks_begin_block(&r->b);
    read_params(r);
    read_body(r);
    lks_end_block(&r->b);
    r->b.where = where;
    return block;
}

static lks_graph *begin_graph(reader *r) {
    r->b = lks_new_graph(r->module);
    r->values = (lks_map){.arena = r->arena};
    return r->b.graph;
}

static const lks_graph *read_composite_body(reader *r) {
    const reader outer = *r;
    const lks_graph *body = begin_graph(r);
    read_params(r);
    read_body(r);
    r->b = outer.b;
    r->values = outer.values;
    return body;
}

static void read_node(reader *r) {
    declarations results = {0};
    if (next_is(r, ":")) {
        results = read_declarations(r);
        lks_expect(&r->lexer, "=");
    }
    r->b.where = here(r);
    const lks_op op = lks_stage_op(&r->lexer);
    lks_attrs attrs = {0};
    if (results.count > 0 && lks_op_has(op, LKS_ATTRIBUTE_TYPE)) attrs.type = results.items[0].type;
    if (results.count > 0 && lks_op_has(op, LKS_ATTRIBUTE_DTYPE)) attrs.dtype = results.items[0].type.dtype;
    const lks_values operands = read_arguments(r, op, &attrs);
    if (op == LKS_OP_COMPOSITE) attrs.composite = lks_with_body(r->arena, attrs.composite, read_composite_body(r));
    const lks_node *node = NULL;
    if (lks_ops[op].op_class == LKS_CLASS_CONTROL) {
        lks_block *first = read_block(r), *second = lks_accept(&r->lexer, "else") ? read_block(r) : NULL;
        node = lks_emit_control_like(&r->b, &(lks_node){.op = op, .attrs = attrs}, operands.items, operands.count,
                                     (lks_block *[]){first, second});
    } else {
        node = lks_emit_node(&r->b, op, operands.items, operands.count, &attrs);
    }
    if (node->result_count != results.count)
        lks_raise_at(r->arena, node->where, "the results of this %s number %d, but the line names %d", lks_ops[op].text,
                     node->result_count, results.count);
    for (int i = 0; i < results.count; i++) define(r, &results.items[i], node->results[i]);
    end_line(r);
}

static void read_nodes(reader *r, const char *last_word) {
    while (r->lexer.token.kind == LKS_TOKEN_NAME && !at_keyword(r, last_word)) read_node(r);
}

/* The variable gets its name last, so that its initial value can load only earlier ones. */
static void read_variable(reader *r, bool trained) {
    lks_variable variable = {.trained = trained, .where = here(r)};
    const lks_token name = read_label(r);
    variable.name = name.text;
    lks_expect(&r->lexer, ":");
    variable.type = lks_stage_type(&r->lexer);
    variable.initializer = begin_graph(r);
    read_body(r);
    const lks_values *yields = &variable.initializer->body->yields;
    if (!lks_is_fixed(&variable.type) || yields->count != 1 || !lks_same_type(&yields->items[0]->type, &variable.type))
        lks_raise_at(r->arena, variable.where,
                     "a variable needs a fixed shape, and a block that yields one such value");
    lks_verify_graph(variable.initializer, LKS_STAGE_SOURCE);
    add_position(&r->variables, &name, r->module->variables.count);
    LKS_PUSH(r->arena, r->module->variables, variable);
}

static const char *input_problem(const lks_input *input) {
    const lks_type *type = &input->type;
    const bool batched = type->rank > 0 && lks_dim_equal(type->dims[0], lks_symbolic(LKS_BATCH));
    for (int i = batched; i < type->rank; i++)
        if (type->dims[i].symbol) return "an input's sizes are fixed, but for a first axis of `batch`";
    if (!batched && (input->layout != LKS_DENSE || input->is_text)) return "this kind of input has `batch` first";
    if (input->layout == LKS_RAGGED && type->rank < 2) return "a ragged input needs a capacity after `batch`";
    if (input->layout == LKS_SPARSE && (type->rank != 2 || input->is_text))
        return "a sparse input is a matrix of numbers";
    return NULL;
}

static void read_input(reader *r, lks_step *step, lks_map *inputs) {
    const lks_token name = read_label(r);
    lks_input input = {.name = name.text};
    lks_expect(&r->lexer, ":");
    if (lks_accept(&r->lexer, "ragged"))
        input.layout = LKS_RAGGED;
    else if (lks_accept(&r->lexer, "sparse"))
        input.layout = LKS_SPARSE;
    input.is_text = lks_accept(&r->lexer, "str");
    input.type = input.is_text ? lks_stage_shape(&r->lexer, LKS_I32) : lks_stage_type(&r->lexer);
    const char *problem = input_problem(&input);
    if (problem) lks_raise_at(r->arena, &name.where, "%s", problem);
    if (lks_accept(&r->lexer, "=")) input.default_data = lks_stage_elements(&r->lexer, &input.type);
    add_position(inputs, &name, step->inputs.count);
    LKS_PUSH(r->arena, step->inputs, input);
}

static bool offers(const lks_input *input, lks_feed_kind kind) {
    switch (kind) {
    case LKS_FEED_VALUES: return !input->is_text;
    case LKS_FEED_LENGTHS: return input->layout == LKS_RAGGED;
    case LKS_FEED_SPANS:
    case LKS_FEED_COLUMNS: return input->layout == LKS_SPARSE;
    case LKS_FEED_HASHES:
    case LKS_FEED_WORDS: break;
    default: return input->is_text && input->type.rank == 1;
    }
    return input->is_text;
}

static const char *read_string(reader *r) {
    return lks_expect_kind(&r->lexer, LKS_TOKEN_STRING, "a string").text;
}

static int64_t read_next_integer(reader *r, int64_t least, int64_t most) {
    lks_expect(&r->lexer, ",");
    return lks_stage_integer(&r->lexer, least, most);
}

static int read_fed_input(reader *r, const lks_step *step, const lks_map *inputs, lks_feed_kind kind) {
    const lks_token name = read_label(r);
    const int input = *(const int *)find_name(inputs, &name, "input");
    if (!offers(&step->inputs.items[input], kind))
        lks_raise_at(r->arena, &name.where, "`%s` does not apply to this kind of input", lks_feed_words[kind]);
    return input;
}

static const lks_tokenizing *read_tokenizing(reader *r, const lks_step *step, const lks_map *inputs) {
    static const char *const kinds[] = {"input", "string", NULL};
    lks_lexer *lexer = &r->lexer;
    lks_tokenizing *made = LKS_NEW(r->arena, lks_tokenizing, 1);
    for (lks_text_parts *parts = made->texts; parts < made->texts + 2; parts++) {
        lks_expect(lexer, ",");
        lks_expect(lexer, "[");
        while (lks_stage_item(lexer, parts->count, "]"))
            LKS_PUSH(r->arena, *parts,
                     lks_stage_word(lexer, kinds)
                         ? (lks_text_part){.string = read_string(r)}
                         : (lks_text_part){.input = read_fed_input(r, step, inputs, LKS_FEED_TOKENS)});
    }
    made->options.length = read_next_integer(r, 1, INT32_MAX);
    made->options.special = read_next_integer(r, 0, 1);
    lks_expect(lexer, ",");
    made->options.overflow = (lks_overflow)lks_stage_word(lexer, lks_overflow_words);
    made->pad = (int32_t)read_next_integer(r, INT32_MIN, INT32_MAX);
    return made;
}

static int read_token_feed(reader *r, const lks_step *step) {
    const lks_location *where = here(r);
    const int64_t position = read_next_integer(r, 0, INT32_MAX);
    if (position >= step->feeds.count || step->feeds.items[position].kind != LKS_FEED_TOKENS)
        lks_raise_at(r->arena, where, "this must be the position of an earlier `tokenize` among the feeds");
    return (int)position;
}

static lks_type feed_type(const reader *r, const lks_step *step, const lks_feed *feed) {
    const bool shared_out = step->stage >= LKS_STAGE_REPLICATED && r->module->replicas > 1;
    lks_type type = lks_feed_type(&step->inputs.items[feed->input], feed, step->feeds.items);
    if (shared_out && type.dims[0].symbol == LKS_BATCH) type.dims[0].symbol = LKS_LOCAL_BATCH;
    return type;
}

/* Reads a line such as `x: f32[batch] sharded = feed values(x)`, or gives false and stays where it was. */
static bool read_feed(reader *r, lks_step *step, const lks_map *inputs) {
    lks_lexer *lexer = &r->lexer;
    const lks_lexer start = *lexer;
    const declarations declared = next_is(r, ":") ? read_declarations(r) : (declarations){0};
    if (declared.count != 1 || !lks_accept(lexer, "=") || !lks_accept(lexer, "feed")) {
        *lexer = start;
        return false;
    }
    lks_feed feed = {.kind = (lks_feed_kind)lks_stage_word(lexer, lks_feed_words)};
    lks_expect(lexer, "(");
    feed.input = read_fed_input(r, step, inputs, feed.kind);
    if (feed.kind == LKS_FEED_HASHES) feed.buckets = read_next_integer(r, 1, INT64_C(1) + INT32_MAX);
    if (feed.kind == LKS_FEED_WORDS || feed.kind == LKS_FEED_TOKENS) {
        lks_expect(lexer, ",");
        feed.file.path = lks_expect_kind(lexer, LKS_TOKEN_STRING, "a file's name").text;
    }
    if (feed.kind == LKS_FEED_TOKENS) feed.tokenizing = read_tokenizing(r, step, inputs);
    if (feed.kind > LKS_FEED_TOKENS) feed.tokens = read_token_feed(r, step);
    lks_expect(lexer, ")");
    end_line(r);
    define(r, declared.items, lks_param(&r->b, feed_type(r, step, &feed)));
    LKS_PUSH(r->arena, step->feeds, feed);
    return true;
}

static void read_text_output(reader *r, lks_step *step, const lks_token *name, const lks_type *type) {
    if (!lks_holds_texts(type))
        lks_raise_at(r->arena, &name->where, "a text needs a row of ids, not %s", lks_type_text(r->arena, type));
    lks_expect(&r->lexer, "(");
    lks_text_output text = {.output = step->outputs.count, .tokenizer.path = read_string(r)};
    text.special = read_next_integer(r, 0, 1);
    lks_expect(&r->lexer, ")");
    LKS_PUSH(r->arena, step->texts, text);
}

static void read_outputs(reader *r, lks_step *step) {
    lks_map outputs = {.arena = r->arena};
    do {
        const lks_token name = read_label(r);
        lks_expect(&r->lexer, "=");
        lks_value *value = read_use(r);
        for (int i = 0; i < value->type.rank; i++)
            if (value->type.dims[i].symbol > LKS_BATCH)
                lks_raise_at(r->arena, &name.where, "an output's sizes may depend only on `batch`, but this is %s",
                             lks_type_text(r->arena, &value->type));
        if (lks_accept(&r->lexer, "detokenize")) read_text_output(r, step, &name, &value->type);
        add_name(&outputs, &name, value);
        lks_yield(&r->b, value);
        LKS_PUSH(r->arena, step->outputs, name.text);
    } while (lks_accept(&r->lexer, ","));
    end_line(r);
}

static void read_step(reader *r) {
    lks_step *step = LKS_NEW(r->arena, lks_step, 1);
    *step = (lks_step){.stage = r->stage, .where = here(r), .graph = begin_graph(r)};
    const lks_token name = read_label(r);
    step->name = name.text;
    add_name(&r->steps, &name, step);
    lks_map inputs = {.arena = r->arena};
    lks_expect(&r->lexer, "(");
    while (lks_stage_item(&r->lexer, step->inputs.count, ")")) read_input(r, step, &inputs);
    lks_expect(&r->lexer, "{");
    lks_skip_newlines(&r->lexer);
    while (read_feed(r, step, &inputs)) continue;
    read_nodes(r, "return");
    if (lks_accept(&r->lexer, "return")) read_outputs(r, step);
    lks_expect(&r->lexer, "}");
    lks_verify_step(step);
    LKS_PUSH(r->arena, r->module->steps, step);
}

static void read_header(reader *r, int replicas) {
    lks_lexer *lexer = &r->lexer;
    if (lks_accept(lexer, "mir")) {
        const lks_token version = lks_expect_kind(lexer, LKS_TOKEN_INTEGER, "the language's version");
        if (version.integer != 1) lks_raise_at(r->arena, &version.where, "this release reads only `mir 1`");
        end_line(r);
    }
    lks_expect(lexer, "stage");
    r->stage = (lks_stage)lks_stage_word(lexer, lks_stage_words);
    lks_expect(lexer, ",");
    lks_expect(lexer, "replicas");
    const lks_location *where = here(r);
    const int printed = r->module->replicas = (int)lks_stage_integer(lexer, 1, MAX_REPLICAS);
    if (replicas != 0 && replicas != printed)
        lks_raise_at(r->arena, where,
                     "this stage was printed for %d replica%s, not %d; use --replicas %d, or print it again from its "
                     "source",
                     printed, printed == 1 ? "" : "s", replicas, printed);
    r->module->exact = lks_accept(lexer, ",");
    if (r->module->exact) lks_expect(lexer, "exact");
    if (r->module->exact && lks_accept(lexer, ",")) {
        lks_expect(lexer, "batch");
        r->module->most_batch = lks_stage_integer(lexer, 1, LKS_MAX_BATCH);
    }
    end_line(r);
}

lks_module *lks_read_stage(lks_arena *arena, const lks_source *source, int replicas) {
    reader r = {.lexer = lks_lex(arena, source),
                .arena = arena,
                .module = LKS_NEW(arena, lks_module, 1),
                .variables.arena = arena,
                .steps.arena = arena};
    r.module->arena = arena;
    read_header(&r, replicas);
    while (r.lexer.token.kind != LKS_TOKEN_END) {
        enum { PARAM, STATE, STEP };
        const int kind = lks_stage_word(&r.lexer, (const char *const[]){"param", "state", "step", NULL});
        if (kind == STEP)
            read_step(&r);
        else
            read_variable(&r, kind == PARAM);
        end_line(&r);
    }
    return r.module;
}

bool lks_is_printed_stage(lks_arena *arena, const lks_source *source) {
    lks_lexer lexer = lks_lex(arena, source);
    if (lks_accept(&lexer, "mir")) {
        lks_advance(&lexer);
        lks_skip_newlines(&lexer);
    }
    return lks_accept(&lexer, "stage") && lexer.token.kind == LKS_TOKEN_NAME;
}
