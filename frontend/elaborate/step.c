/* A step's inputs and outputs. */
#include "executable/serializer.h"
#include "frontend/elaborate/tensors.h"

#include <string.h>

static bool is_same_feed(lks_elaborator *e, const lks_feed *a, const lks_feed *b) {
    if (a->input != b->input || a->kind != b->kind || a->buckets != b->buckets || a->tokens != b->tokens) return false;
    if (a->file.path && strcmp(a->file.path, b->file.path) != 0) return false;
    if (!a->tokenizing) return true;
    const lks_text first = lks_write_object(e->arena, lks_serialize_tokenizing, a->tokenizing),
                   second = lks_write_object(e->arena, lks_serialize_tokenizing, b->tokenizing);
    return first.length == second.length && memcmp(first.chars, second.chars, first.length) == 0;
}

lks_value *lks_feed_value(lks_elaborator *e, lks_feed feed) {
    lks_builder outermost = e->b;
    outermost.block = e->b.graph->body;
    lks_spend(e, e->step->feeds.count);
    for (int i = 0; i < e->step->feeds.count; i++)
        if (is_same_feed(e, &feed, &e->step->feeds.items[i])) return outermost.block->params.items[i];
    LKS_PUSH(e->arena, e->step->feeds, feed);
    return lks_param(&outermost, lks_feed_type(&e->step->inputs.items[feed.input], &feed, e->step->feeds.items));
}

void lks_sparse_parts(lks_elaborator *e, int input, lks_value **parts) {
    static const lks_feed_kind kinds[LKS_SPARSE_PARTS] = {LKS_FEED_SPANS, LKS_FEED_COLUMNS, LKS_FEED_VALUES};
    for (int i = 0; i < LKS_SPARSE_PARTS; i++)
        parts[i] = lks_feed_value(e, (lks_feed){.input = input, .kind = kinds[i]});
}

/* All of them come first, so that `T + 1` may stand before `T`. Until the inputs are bound, they are the frame's only
 * names. */
static void bind_named_dims(lks_elaborator *e, const lks_function *function) {
    for (int i = 0; i < function->parameters.count; i++) {
        const lks_annotation *annotation = function->parameters.items[i].annotation;
        for (int axis = 0; annotation && axis < annotation->dims.count; axis++) {
            const lks_expression *dim = annotation->dims.items[axis];
            lks_locate(e, &dim->where);
            if (lks_is_new_size(e, dim))
                lks_bind_name(e, dim->text, lks_of_size(lks_named_size(e, dim->text)), LKS_ASSIGNED);
        }
    }
}

static bool is_named_dim(const lks_elaborator *e, const char *name) {
    return lks_map_get(&e->frame->by_name, name, strlen(name)) != NULL;
}

static void check_shape(lks_elaborator *e, const lks_input *input) {
    const lks_type *type = &input->type;
    const bool has_rows = type->rank > 0 && lks_dim_equal(type->dims[0], lks_symbolic(LKS_BATCH));
    for (int axis = has_rows; axis < type->rank; axis++)
        if (type->dims[axis].symbol && (!lks_is_named(type->dims[axis].symbol) || input->layout == LKS_SPARSE))
            lks_reject(e,
                       "the input `%s` is %s, but only an input's first axis can vary, and it is then `batch` itself; "
                       "transpose or reshape inside the step",
                       input->name, lks_type_text(e->arena, type));
    if (input->layout == LKS_SPARSE && (input->is_text || !has_rows || type->rank != 2))
        lks_reject(e, "a sparse input is a matrix of numbers; write it like `sparse f32[batch, 1000]`");
    if (input->layout == LKS_RAGGED && (!has_rows || type->rank < 2))
        lks_reject(e, "a ragged input has rows and a longest length; write it like `ragged i32[batch, 64]`");
    if (input->is_text && !has_rows)
        lks_reject(e, "a str input is `str[batch]`, or `ragged str[batch, 64]` for several strings a row");
    if (input->layout != LKS_DENSE && type->dims[1].offset > INT32_MAX)
        lks_reject(e, "the rows of `%s` are too wide; the limit is 2^31 - 1", input->name);
}

static const void *default_data(lks_elaborator *e, const lks_input *input, lks_object fallback) {
    if (!lks_is_fixed(&input->type))
        lks_reject(e, "`%s` has a row for each example, so it can't have a default; leave that out", input->name);
    const lks_value *value = lks_coerce_to(e, fallback, &input->type, "the default");
    if (lks_made_by(value, LKS_OP_CONSTANT)) return value->node->attrs.data;
    const void *element = NULL;
    if (!lks_is_splat(value, &element))
        lks_reject(e,
                   "the default of `%s` must be a number, or a list of its whole shape; compute it in the step instead",
                   input->name);
    const int64_t count = lks_element_count(&input->type, NULL);
    const size_t size = lks_dtype_bytes(input->type.dtype);
    lks_spend(e, count / 16);
    char *data = lks_alloc(e->arena, (size_t)count, size);
    for (size_t i = 0; i < (size_t)count; i++) memcpy(data + i * size, element, size);
    return data;
}

static lks_input declare_input(lks_elaborator *e, const lks_parameter *parameter) {
    const lks_annotation *annotation = parameter->annotation;
    lks_input input = {.name = parameter->name};
    const lks_object fallback = parameter->fallback ? lks_evaluate(e, parameter->fallback) : lks_none();
    lks_locate(e, &parameter->where);
    if (is_named_dim(e, input.name)) lks_reject(e, "`%s` names both an input and a size; rename one", input.name);
    if (!annotation) lks_reject(e, "a step's input needs a type; write it like `%s: f32[batch, 10]`", input.name);
    input.type = lks_annotated_type(e, annotation);
    input.layout = annotation->layout;
    input.is_text = strcmp(annotation->element->text, "str") == 0;
    for (int axis = 0; axis < input.type.rank; axis++) {
        const lks_expression *dim = annotation->dims.items[axis];
        if (dim->kind == LKS_SYNTAX_NAME && is_named_dim(e, dim->text)) input.dim_names[axis] = dim->text;
    }
    check_shape(e, &input);
    if (parameter->fallback) input.default_data = default_data(e, &input, fallback);
    return input;
}

static void declare_inputs(lks_elaborator *e, const lks_function *function) {
    lks_begin_block(&e->b); /* which no node owns, so the defaults leave nothing in the step */
    bind_named_dims(e, function);
    for (int i = 0; i < function->parameters.count; i++)
        LKS_PUSH(e->arena, e->step->inputs, declare_input(e, &function->parameters.items[i]));
    lks_end_block(&e->b);
    for (int i = 0; i < e->step->inputs.count; i++) {
        const lks_input *input = &e->step->inputs.items[i];
        lks_object object = {.kind = input->is_text ? LKS_KIND_TEXT : LKS_KIND_SPARSE, .index = i};
        if (!input->is_text && input->layout != LKS_SPARSE)
            object = lks_of_tensor(lks_feed_value(e, (lks_feed){.input = i}));
        lks_locate(e, &function->parameters.items[i].where);
        lks_bind_name(e, input->name, object, LKS_ASSIGNED);
    }
}

/* Each entry is an output, as in g.dense.w. */
static void add_gradients(lks_elaborator *e, const char *name, lks_list set) {
    for (int i = 0; i < set.count; i++) {
        const lks_object *entry = set.items[i].list.items;
        const char *output = lks_format(e->arena, "%s.%s", name, e->module->variables.items[entry[0].index].name);
        lks_yield(&e->b, entry[1].value);
        LKS_PUSH(e->arena, e->step->outputs, output);
    }
}

static void add_output(lks_elaborator *e, const lks_expression *name, lks_object value) {
    lks_locate(e, &name->where);
    if (name->kind != LKS_SYNTAX_NAME)
        lks_reject(e, "a step returns names, which name its outputs; bind this first, as in `y = ...`, and return `y`");
    lks_spend(e, e->step->outputs.count);
    for (int i = 0; i < e->step->outputs.count; i++) {
        const char *earlier = e->step->outputs.items[i];
        if (strcspn(earlier, ".") == strlen(name->text) && strncmp(earlier, name->text, strlen(name->text)) == 0)
            lks_reject(e, "`%s` is returned twice; leave one out", name->text);
    }
    if (value.kind == LKS_KIND_SET) {
        add_gradients(e, name->text, value.list);
        return;
    }
    lks_value *tensor = lks_to_tensor(e, value);
    const lks_text_output *text = lks_map_get(&e->texts, &tensor->id, sizeof tensor->id);
    if (text)
        LKS_PUSH(e->arena, e->step->texts, (lks_text_output){e->step->outputs.count, text->tokenizer, text->special});
    lks_yield(&e->b, tensor);
    LKS_PUSH(e->arena, e->step->outputs, name->text);
}

static void add_outputs(lks_elaborator *e, const lks_expression *returned) {
    if (returned->kind != LKS_SYNTAX_LIST) add_output(e, returned, e->frame->result);
    for (int i = 0; returned->kind == LKS_SYNTAX_LIST && i < returned->parts.count; i++)
        add_output(e, returned->parts.items[i], e->frame->result.list.items[i]);
}

/* Windows take the place of an input's rows, and are cut before any size is known. */
static void check_windows(lks_elaborator *e, const lks_function *function) {
    const lks_step *step = e->step;
    for (int f = 0; f < step->feeds.count; f++) {
        const lks_feed *feed = &step->feeds.items[f];
        if (!feed->tokenizing || feed->tokenizing->options.overflow != LKS_OVERFLOW_WINDOWS) continue;
        const char *text = step->inputs.items[feed->input].name;
        lks_locate(e, &function->parameters.items[feed->input].where);
        if (lks_sole_token_feed(&(lks_signature){.feeds = LKS_SAME_ITEMS(step->feeds)}, feed->input) != f)
            lks_reject(e, "`%s` is cut into windows, so one `tokenize` must read it alone, and without a pair", text);
        for (const lks_input *other = step->inputs.items; other < step->inputs.items + step->inputs.count; other++)
            for (int axis = 0; other->name != text && axis < other->type.rank; axis++)
                if (other->type.dims[axis].symbol || other->dim_names[axis])
                    lks_reject(
                        e, "`%s` is cut into windows, so `%s` can't have rows or a named size; use overflow=\"cut\"",
                        text, other->name);
    }
}

void lks_elaborate_step(lks_elaborator *e, const lks_function *function) {
    e->step = LKS_NEW(e->arena, lks_step, 1);
    *e->step = (lks_step){.name = function->name, .graph = e->b.graph, .where = &function->where};
    e->texts = (lks_map){.arena = e->arena};
    declare_inputs(e, function);
    if (e->shared->options->signatures_only) return;
    lks_execute(e, &function->body);
    if (e->frame->returned && e->frame->returned->value) add_outputs(e, e->frame->returned->value);
    check_windows(e, function);
    lks_review_rebindings(e);
    lks_keep_sizes_positive(e);
}
