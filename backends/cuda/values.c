/* Expressions, loads and stores. */
#include "backends/cuda/writer.h"
#include "backends/kernel/index.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { PAIRED_CAPABILITY = 80 }; /* the least that rounds to bf16, and two numbers at once */

const char *lks_cuda_type(lks_dtype dtype) {
    static const char *const types[] = {"bool", "u8", "int", "i64", "u16", "u16", "float", "double"};
    return types[dtype];
}

/* An index takes 32 bits wherever it, and every sum on the way to it, fits them. */
static bool is_narrow(lks_expr x) {
    const bool is_index = x->op == LKS_EXPR_AXIS || x->op == LKS_EXPR_SCALAR || x->op == LKS_EXPR_CONSTANT ||
                          lks_class_of(x->op) == LKS_PRIMITIVE_INDEXING;
    if (!is_index || x->dtype != LKS_I64) return false;
    double reach = x->op == LKS_EXPR_LINEAR ? fabs((double)x->number) : fmax(-(double)x->low, (double)x->high);
    for (int i = 0; x->op == LKS_EXPR_LINEAR && i < x->count; i++)
        reach += fabs((double)x->factors[i]) * fmax(-(double)x->args[i]->low, (double)x->args[i]->high);
    return reach < INT32_MAX;
}

static const char *type_of(lks_expr x) {
    return is_narrow(x) ? "int" : lks_cuda_type(x->dtype);
}

bool lks_cuda_is_wide(const lks_cuda_writer *w, lks_expr x) {
    return x->axes & w->lane_axes || (w->wide_state && (x->sweeps > 0 || x->axes & LKS_RUNNING_BIT));
}

bool lks_cuda_is_packed(const lks_cuda_writer *w, lks_access access, int axis, int width) {
    const lks_expr offset = access.offset;
    if (width == 1 || !w->aligned[access.buffer] || !lks_is_contiguous(offset, axis)) return false;
    if (offset->op == LKS_EXPR_AXIS) return true;
    for (int i = 0; i < offset->count; i++)
        if (!(offset->args[i]->axes & LKS_AXIS_BIT(axis)) && offset->factors[i] % width != 0) return false;
    return offset->number % width == 0;
}

const char *lks_cuda_address(lks_cuda_writer *w, lks_access access) {
    return TEXT("(%s *)b[%d] + %s", lks_cuda_type(w->kernel->buffers.items[access.buffer]->type.dtype), access.buffer,
                lks_cuda_value(w, access.offset));
}

static const char *both(const lks_cuda_writer *w, const char *first, const char *second) {
    if (!first || !second) return first ? first : second;
    return TEXT("%s && %s", first, second);
}

/* `guard` may be NULL. Gives NULL for always. */
static const char *wanted(lks_cuda_writer *w, bool wide, lks_expr guard) {
    const char *on = wide && w->lane_on ? TEXT("%s[l]", w->lane_on) : w->active;
    return both(w, on, guard && !lks_is_int(guard, 1) ? lks_cuda_value(w, guard) : NULL);
}

/* An expression, with the texts of its arguments. The functions up to `spell` are those that primitives.def names. */
typedef struct {
    lks_expr x;
    const char *const *args;
} use;

static const char *constant(const lks_cuda_writer *w, use u) {
    const lks_expr x = u.x;
    const double real = lks_real_of(x);
    if (x->dtype == LKS_F64) return TEXT("__longlong_as_double(%#" PRIx64 "ULL)", (uint64_t)x->number);
    if (x->dtype == LKS_F32) {
        const float narrow = (float)real;
        uint32_t bits = 0;
        memcpy(&bits, &narrow, sizeof bits);
        const bool whole = fabs(real) < 1e6 && real == floor(real) && !signbit(real);
        return whole ? TEXT("%d.f", (int)real) : TEXT("__uint_as_float(%#" PRIx32 "U)", bits);
    }
    if (x->number > INT32_MIN && x->number <= INT32_MAX) return TEXT(x->number < 0 ? "(%d)" : "%d", (int)x->number);
    return TEXT("(%s)%#" PRIx64 "ULL", lks_cuda_type(x->dtype), (uint64_t)x->number);
}

static const char *scalar(const lks_cuda_writer *w, use u) {
    static const char *const fields[] = {
        "batch",     "local_batch", "trips", "first_row", "replica", NULL /* only a CPU has a margin */,
        "random[0]", "random[1]",   "size0", "size1",     "size2",   "size3"};
    _Static_assert(LKS_COUNT(fields) == LKS_SCALAR_COUNT, "every scalar has a field of Call");
    return TEXT("call.%s", fields[u.x->number]);
}

static const char *load(lks_cuda_writer *w, use u) {
    const char *condition = wanted(w, lks_cuda_is_wide(w, u.x), u.x->args[1]);
    const char *at = lks_cuda_address(w, lks_access_of(u.x));
    return condition ? TEXT("%s ? *(%s) : 0", condition, at) : TEXT("*(%s)", at);
}

static const char *linear(const lks_cuda_writer *w, use u) {
    lks_text sum = {.arena = w->arena};
    for (int i = 0; i < u.x->count; i++) {
        lks_append(&sum, "%s%s%s", i ? " + " : "", is_narrow(u.x) ? "" : "(i64)", u.args[i]);
        if (u.x->factors[i] != 1) lks_append(&sum, " * %" PRId64, u.x->factors[i]);
    }
    if (u.x->number) lks_append(&sum, " + %" PRId64, u.x->number);
    return sum.chars;
}

static const char *divide(const lks_cuda_writer *w, use u, const char *symbol) {
    return TEXT("(%s)%s %s %" PRId64, is_narrow(u.x->args[0]) ? "u32" : "u64", u.args[0], symbol, u.x->number);
}

static const char *cast(const lks_cuda_writer *w, use u) {
    return TEXT("(%s)%s", type_of(u.x), u.args[0]);
}

static const char *reinterpret(const lks_cuda_writer *w, use u) {
    const lks_dtype from = u.x->args[0]->dtype, to = u.x->dtype;
    if (from == LKS_F32) return TEXT("__float_as_int(%s)", u.args[0]);
    if (from == LKS_F64) return TEXT("__double_as_longlong(%s)", u.args[0]);
    if (to == LKS_F32) return TEXT("__int_as_float(%s)", u.args[0]);
    if (to == LKS_F64) return TEXT("__longlong_as_double(%s)", u.args[0]);
    return TEXT("(%s)%s%s", lks_cuda_type(to), from == LKS_I32 ? "(u32)" : "", u.args[0]);
}

static const char *listed(const lks_cuda_writer *w, const char *const *args, int count) {
    return count == 1 ? args[0] : TEXT("%s, %s", args[0], listed(w, args + 1, count - 1));
}

static const char *call(const lks_cuda_writer *w, use u) {
    const char *name = lks_function_text(w->kernel->pool, (lks_math_function)u.x->number);
    return TEXT("%s ? call_%s(%s) : 0.0", u.args[0], name, listed(w, u.args + 1, u.x->count - 1));
}

static const char *convert(const lks_cuda_writer *w, use u) {
    const lks_dtype to = u.x->dtype;
    if (to == LKS_F32) return TEXT("halves::from_%s(%s)", lks_dtype_text(u.x->args[0]->dtype), u.args[0]);
    const bool by_integers = to == LKS_BF16 && w->capability < PAIRED_CAPABILITY;
    return TEXT("halves::to_%s%s(%s)", lks_dtype_text(to), by_integers ? "_by_integers" : "", u.args[0]);
}

static const char *estimate(const lks_cuda_writer *w, use u) {
#define ESTIMATE_NAME(name) #name,
    static const char *const names[] = {LKS_ESTIMATES(ESTIMATE_NAME)};
    return TEXT("estimate::%s(%s)", names[u.x->number], listed(w, u.args, u.x->count));
}

/* Unsigned arithmetic wraps, and shifts in zeros. */
static const char *infix(const lks_cuda_writer *w, use u, const char *symbol, bool wraps) {
    const char *as = "";
    if (u.x->dtype == LKS_I64) as = wraps ? "(u64)" : "(i64)";
    if (u.x->dtype == LKS_I32 && wraps) as = "(u32)";
    return TEXT("%s%s %s %s", as, u.args[0], symbol, u.args[1]);
}

static const char *spell(lks_cuda_writer *w, use u) {
#define X u.args[0]
#define Y u.args[1]
#define Z u.args[2]
#define OWN(name) (name)(w, u)
#define FORMAT TEXT
#define VARIABLE(stem) TEXT(stem "%d", (int)u.x->number)
#define BY_NUMBER(symbol) divide(w, u, symbol)
#define FUNCTION(name) TEXT(name "%s(%s)", u.x->dtype == LKS_F32 ? "f" : "", listed(w, u.args, u.x->count))
#define WRAPPING(symbol) infix(w, u, symbol, true)
#define SIGNED(symbol) infix(w, u, symbol, false)
#define LKS_PRIMITIVE(id, text, arity, primitive_class, cost, cuda, llvm) \
    case LKS_EXPR_##id: return cuda;
    switch (u.x->op) {
#include "backends/kernel/primitives.def"
    }
    __builtin_unreachable();
}

const char *lks_cuda_arithmetic(lks_cuda_writer *w, lks_expr_op op, lks_dtype dtype, const char *const *args) {
    return spell(w, (use){lks_pattern(w->arena, op, dtype), args});
}

static const char *name_of(const lks_cuda_writer *w, lks_expr x) {
    return TEXT("e%d", w->numbers[x->id]);
}

static void load_vectors(lks_cuda_writer *w, lks_expr x, const char *address, const char *condition) {
    lks_cuda_line(w, "%s %s[%d]; EVERY(%d, %d) load<%d>(%s + l, %s, %s);", type_of(x), name_of(w, x), w->lanes,
                  w->width, w->lanes, w->width, name_of(w, x), address, condition ? condition : "true");
}

static bool rounds_in_pairs(const lks_cuda_writer *w, lks_expr x) {
    return x->op == LKS_EXPR_CONVERT && lks_is_half(x->dtype) && w->lanes % 2 == 0 &&
           w->capability >= PAIRED_CAPABILITY;
}

static const char *declare(lks_cuda_writer *w, lks_expr x, const char *formula) {
    const char *name = name_of(w, x);
    if (!lks_cuda_is_wide(w, x)) {
        lks_cuda_line(w, "const %s %s = %s;", type_of(x), name, formula);
    } else if (x->op == LKS_EXPR_LOAD && lks_cuda_is_packed(w, lks_access_of(x), w->vector_axis, w->width) &&
               !(x->args[1]->axes & LKS_AXIS_BIT(w->vector_axis))) {
        const char *condition = wanted(w, true, x->args[1]);
        load_vectors(w, x, lks_cuda_address(w, lks_access_of(x)), condition);
    } else {
        lks_cuda_line(w, "%s %s[%d]; EACH(%d) %s[l] = %s;", type_of(x), name, w->lanes, w->lanes, name, formula);
    }
    return name;
}

static const void *write_expr(void *writer, lks_expr x, void *landing) {
    (void)landing;
    lks_cuda_writer *w = writer;
    const char **args = LKS_NEW(w->arena, const char *, x->count);
    for (int i = 0; i < x->count; i++) args[i] = lks_cuda_value(w, x->args[i]);
    if (lks_cuda_is_wide(w, x) && rounds_in_pairs(w, x)) {
        lks_cuda_line(w, "u16 %s[%d]; EVERY(2, %d) halves::pair_to_%s(%s + l, &%s);", name_of(w, x), w->lanes, w->lanes,
                      lks_dtype_text(x->dtype), name_of(w, x), args[0]);
        return name_of(w, x);
    }
    const char *formula = spell(w, (use){x, args});
    return x->count == 0 && x->op != LKS_EXPR_SCALAR ? formula : declare(w, x, formula);
}

const char *lks_cuda_value(lks_cuda_writer *w, lks_expr x) {
    const char *name = lks_walk_to(&w->walk, x, write_expr, w);
    return lks_cuda_is_wide(w, x) ? TEXT("%s[l]", name) : name;
}

void lks_cuda_define(lks_cuda_writer *w, lks_expr x, const char *text) {
    lks_remember(&w->walk, x, declare(w, x, text));
}

void lks_cuda_define_loaded(lks_cuda_writer *w, lks_expr x, const char *address, bool packed) {
    if (packed) load_vectors(w, x, address, wanted(w, true, NULL));
    lks_remember(&w->walk, x, packed ? name_of(w, x) : declare(w, x, TEXT("*(%s)", address)));
}

void lks_cuda_hoist(lks_cuda_writer *w, lks_expr x, uint32_t axes, int sweeps) {
    const lks_expr_list parts = lks_parts_of(w->kernel->pool, x);
    for (int i = 0; i < parts.count; i++)
        if (!(parts.items[i]->axes & ~axes) && parts.items[i]->sweeps <= sweeps) lks_cuda_value(w, parts.items[i]);
}

static void write_store(lks_cuda_writer *w, const lks_kernel_store *store, const char *also) {
    const lks_access access = {store->buffer, store->offset};
    const bool wide = lks_cuda_is_wide(w, store->offset);
    const char *condition = both(w, wanted(w, wide, NULL), also), *test = condition ? TEXT("if (%s) ", condition) : "";
    const char *value = lks_cuda_value(w, store->value), *at = lks_cuda_address(w, access);
    if (!wide || !lks_cuda_is_packed(w, access, w->vector_axis, w->width))
        lks_cuda_line(w, "%s%s*(%s) = %s;", wide ? TEXT("EACH(%d) ", w->lanes) : "", test, at, value);
    else if (lks_cuda_is_wide(w, store->value))
        lks_cuda_line(w, "EVERY(%d, %d) %sstore<%d>(%s, &%s);", w->width, w->lanes, test, w->width, at, value);
    else
        lks_cuda_line(w, "EVERY(%d, %d) %sfill<%d>(%s, %s);", w->width, w->lanes, test, w->width, at, value);
}

/* Every load comes first, since a result may replace an input. */
void lks_cuda_stores(lks_cuda_writer *w, int sweep, const char *condition) {
    const lks_kernel_store *stores = w->kernel->stores.items;
    for (int i = 0; i < w->kernel->stores.count; i++) {
        if (stores[i].sweep != sweep) continue;
        lks_cuda_value(w, stores[i].value);
        lks_cuda_value(w, stores[i].offset);
    }
    for (int i = 0; i < w->kernel->stores.count; i++)
        if (stores[i].sweep == sweep) write_store(w, &stores[i], condition);
}
