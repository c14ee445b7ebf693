#include "frontend/stage/literal.h"

#include "ir/composite.h"
#include "ir/spelling.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

int lks_stage_word(lks_lexer *lexer, const char *const *words) {
    for (int i = 0; words[i]; i++)
        if (lks_accept(lexer, words[i])) return i;
    lks_text wanted = {.arena = lexer->arena};
    for (int i = 0; words[i]; i++) lks_append(&wanted, "%s`%s`", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
    lks_unexpected(lexer, wanted.chars);
}

bool lks_stage_item(lks_lexer *lexer, int64_t position, const char *closing) {
    if (position > 0 && !lks_looking_at(lexer, closing) && !lks_accept(lexer, ","))
        lks_unexpected(lexer, lks_format(lexer->arena, "`,` or `%s`", closing));
    return !lks_accept(lexer, closing);
}

int64_t lks_stage_integer(lks_lexer *lexer, int64_t least, int64_t most) {
    const lks_location where = lexer->token.where;
    const bool negative = lks_accept(lexer, "-");
    const uint64_t size = lks_expect_kind(lexer, LKS_TOKEN_INTEGER, "an integer").integer;
    const int64_t value = (int64_t)(negative ? -size : size);
    if (size > (uint64_t)INT64_MAX + negative || value < least || value > most)
        lks_raise_at(lexer->arena, &where, "this integer must be between %" PRId64 " and %" PRId64, least, most);
    return value;
}

static int64_t read_int64(lks_lexer *lexer) {
    return lks_stage_integer(lexer, INT64_MIN, INT64_MAX);
}

static int read_int(lks_lexer *lexer) {
    return (int)lks_stage_integer(lexer, 0, INT_MAX);
}

static bool read_bool(lks_lexer *lexer) {
    return lks_stage_word(lexer, (const char *const[]){"false", "true", NULL}) == 1;
}

lks_op lks_stage_op(lks_lexer *lexer) {
    const lks_token name = lks_expect_kind(lexer, LKS_TOKEN_NAME, "the name of an op");
    for (lks_op op = 0; op < LKS_OP_COUNT; op++)
        if (strcmp(lks_ops[op].text, name.text) == 0) return op;
    lks_raise_at(lexer->arena, &name.where,
                 "a printed stage has no op `%s`; if another release printed this, print it again from its source",
                 name.text);
}

static lks_dtype read_dtype(lks_lexer *lexer) {
    lks_dtype dtype = LKS_BOOL;
    const lks_token *token = &lexer->token;
    if (token->kind != LKS_TOKEN_NAME || !lks_dtype_parse(token->text, strlen(token->text), &dtype))
        lks_unexpected(lexer, "an element type, such as f32");
    lks_advance(lexer);
    return dtype;
}

static lks_symbol read_symbol(lks_lexer *lexer) {
    for (lks_symbol symbol = LKS_BATCH; symbol < LKS_NAMED; symbol++)
        if (lks_accept(lexer, lks_symbol_text(symbol))) return symbol;
    lks_unexpected(
        lexer,
        "`batch`, `local_batch`, `trips`, `entries` or `margin` (a stage whose named sizes vary can't be read back)");
}

static lks_dim read_dim(lks_lexer *lexer) {
    const lks_location where = lexer->token.where;
    lks_dim dim = {.scale = 1};
    if (lexer->token.kind != LKS_TOKEN_NAME) {
        dim.scale = read_int64(lexer);
        if (!lks_accept(lexer, "*")) return lks_fixed(dim.scale);
    }
    if (dim.scale == 0 || dim.scale < -LKS_MAX_ELEMENTS || dim.scale > LKS_MAX_ELEMENTS)
        lks_raise_at(lexer->arena, &where, "this factor must not be 0, nor beyond 2^40");
    dim.symbol = read_symbol(lexer);
    if (lks_accept(lexer, "+") || lks_looking_at(lexer, "-")) dim.offset = read_int64(lexer);
    return dim;
}

lks_type lks_stage_shape(lks_lexer *lexer, lks_dtype dtype) {
    lks_type type = lks_scalar_type(dtype);
    if (!lks_accept(lexer, "[")) return type;
    for (double count = 1; lks_stage_item(lexer, type.rank, "]");) {
        const lks_location where = lexer->token.where;
        if (type.rank == LKS_MAX_RANK) lks_raise_at(lexer->arena, &where, "a tensor has %d axes at most", LKS_MAX_RANK);
        const lks_dim dim = type.dims[type.rank++] = read_dim(lexer);
        count *= fmax(1, (double)dim.scale + fabs((double)dim.offset));
        if ((dim.symbol ? dim.scale : dim.offset) < 0) lks_raise_at(lexer->arena, &where, "a size can't be negative");
        if (count > (double)LKS_MAX_ELEMENTS) lks_raise_at(lexer->arena, &where, "a tensor has 2^40 elements at most");
    }
    return type;
}

lks_type lks_stage_type(lks_lexer *lexer) {
    return lks_stage_shape(lexer, read_dtype(lexer));
}

static double read_float(lks_lexer *lexer) {
    const double sign = lks_accept(lexer, "-") ? -1 : 1;
    if (lks_accept(lexer, "nan")) return NAN;
    if (lks_accept(lexer, "inf")) return sign * INFINITY;
    if (lexer->token.kind != LKS_TOKEN_INTEGER && lexer->token.kind != LKS_TOKEN_FLOAT)
        lks_unexpected(lexer, "a number");
    return sign * lks_advance(lexer).number;
}

static void read_element(lks_lexer *lexer, lks_dtype dtype, lks_text *bytes) {
    static const int64_t ranges[][2] = {
        [LKS_U8] = {0, UINT8_MAX}, [LKS_I32] = {INT32_MIN, INT32_MAX}, [LKS_I64] = {INT64_MIN, INT64_MAX}};
    const size_t at = bytes->length / lks_dtype_bytes(dtype);
    lks_append_bytes(bytes, &(int64_t){0}, lks_dtype_bytes(dtype));
    if (lks_is_integer(dtype))
        lks_set_integer(dtype, bytes->chars, at, lks_stage_integer(lexer, ranges[dtype][0], ranges[dtype][1]));
    else
        lks_set_float(dtype, bytes->chars, at, dtype == LKS_BOOL ? read_bool(lexer) : read_float(lexer));
}

/* Memory grows with the text, not with the size that the type claims. */
const void *lks_stage_elements(lks_lexer *lexer, const lks_type *type) {
    const lks_location where = lexer->token.where;
    if (!lks_is_fixed(type)) lks_raise_at(lexer->arena, &where, "only a tensor of a fixed shape can list its elements");
    lks_text bytes = {.arena = lexer->arena};
    lks_append_bytes(&bytes, "", 0);
    if (type->rank == 0) {
        read_element(lexer, type->dtype, &bytes);
        return bytes.chars;
    }
    int64_t count = 0;
    for (lks_expect(lexer, "["); lks_stage_item(lexer, count, "]"); count++) read_element(lexer, type->dtype, &bytes);
    if (count != lks_element_count(type, NULL))
        lks_raise_at(lexer->arena, &where, "%s has %" PRId64 " elements, but this list has %" PRId64,
                     lks_type_text(lexer->arena, type), lks_element_count(type, NULL), count);
    return bytes.chars;
}

static lks_axes read_axes(lks_lexer *lexer) {
    lks_axes axes = {0};
    for (lks_expect(lexer, "["); lks_stage_item(lexer, axes.count, "]"); axes.count++) {
        if (axes.count == LKS_MAX_RANK)
            lks_raise_at(lexer->arena, &lexer->token.where, "a tensor has %d axes at most", LKS_MAX_RANK);
        axes.at[axes.count] = read_int(lexer);
    }
    return axes;
}

static void read_pair(lks_lexer *lexer, const char *name, int64_t pair[2]) {
    lks_expect(lexer, name);
    lks_expect(lexer, "=");
    for (int i = 0; i < 2; i++) {
        lks_expect(lexer, i == 0 ? "[" : ",");
        pair[i] = read_int64(lexer);
    }
    lks_expect(lexer, "]");
    lks_expect(lexer, ",");
}

static lks_window read_window(lks_lexer *lexer) {
    lks_window window = {0};
    lks_expect(lexer, "(");
    read_pair(lexer, "stride", window.stride);
    read_pair(lexer, "dilation", window.dilation);
    read_pair(lexer, "before", window.before);
    lks_expect(lexer, "groups");
    lks_expect(lexer, "=");
    window.groups = read_int64(lexer);
    lks_expect(lexer, ")");
    return window;
}

static void read_argument(lks_lexer *lexer, lks_composite *composite) {
    lks_argument argument = {.name = lks_expect_kind(lexer, LKS_TOKEN_NAME, "the name of an argument").text};
    lks_expect(lexer, "=");
    if (strcmp(argument.name, "gradient_by") == 0 && lks_accept(lexer, "[")) {
        for (int i = 0; lks_stage_item(lexer, i, "]"); i++)
            LKS_PUSH(lexer->arena, composite->gradient_by, read_int(lexer));
        return;
    }
    if (lexer->token.kind == LKS_TOKEN_STRING)
        argument.text = lks_advance(lexer).text;
    else
        argument.number = read_float(lexer);
    LKS_PUSH(lexer->arena, composite->arguments, argument);
}

/* All but its body. */
static const lks_composite *read_composite(lks_lexer *lexer) {
    lks_composite *composite = LKS_NEW(lexer->arena, lks_composite, 1);
    composite->function = lks_expect_kind(lexer, LKS_TOKEN_STRING, "a function's name in quotes").text;
    while (lks_accept(lexer, ",")) read_argument(lexer, composite);
    return composite;
}

#define READ_TYPE lks_stage_type(lexer)
#define READ_DTYPE read_dtype(lexer)
#define READ_INT read_int(lexer)
#define READ_INT64 read_int64(lexer)
#define READ_AXES read_axes(lexer)
#define READ_DIM read_dim(lexer)
#define READ_WINDOW read_window(lexer)
#define READ_BOOL read_bool(lexer)
#define READ_CHECK (lks_check_kind) lks_stage_word(lexer, lks_check_words)
#define READ_OP lks_stage_op(lexer)
#define READ_DATA lks_stage_elements(lexer, &attrs->type)
#define READ_COMPOSITE read_composite(lexer)
#define READ_ATTRIBUTE(id, field, c_type, kind) \
    case LKS_ATTRIBUTE_##id: attrs->field = READ_##kind; break;

void lks_stage_attribute(lks_lexer *lexer, lks_attribute attribute, lks_attrs *attrs) {
    switch (attribute) {
        LKS_ATTRIBUTES(READ_ATTRIBUTE)
    case LKS_ATTRIBUTE_COUNT: break;
    }
}
