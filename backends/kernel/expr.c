#include "backends/kernel/expr.h"

#include <string.h>

const lks_primitive lks_primitives[] = {
#define LKS_PRIMITIVE(id, text, arity, primitive_class, cost, cuda, llvm) \
    {text, arity, LKS_PRIMITIVE_##primitive_class, LKS_COST_##cost},
#include "backends/kernel/primitives.def"
};

lks_expr lks_intern(lks_exprs *pool, struct lks_expr_node shape) {
    lks_arena *arena = pool->known.arena;
    if (shape.low == 0 && shape.high == 0 && shape.op != LKS_EXPR_CONSTANT) {
        shape.low = -LKS_UNBOUNDED;
        shape.high = LKS_UNBOUNDED;
    }
    const int64_t head[] = {shape.op, shape.dtype, shape.number, shape.high, shape.axes, shape.sweeps};
    int64_t short_key[16];
    const int length = LKS_COUNT(head) + 2 * shape.count;
    int64_t *key = length <= LKS_COUNT(short_key) ? short_key : LKS_NEW(arena, int64_t, length);
    memcpy(key, head, sizeof head);
    for (int i = 0; i < shape.count; i++) {
        key[LKS_COUNT(head) + 2 * i] = shape.args[i]->id;
        key[LKS_COUNT(head) + 2 * i + 1] = shape.factors ? shape.factors[i] : 0;
    }
    struct lks_expr_node *made = lks_map_get(&pool->known, key, (size_t)length * sizeof *key);
    if (made) return made;
    made = lks_duplicate(arena, &shape, 1, sizeof shape);
    made->id = pool->count++;
    made->args =
        (const lks_expr *)lks_duplicate(arena, (const void *)shape.args, (size_t)shape.count, sizeof(lks_expr));
    if (shape.factors) made->factors = lks_duplicate(arena, shape.factors, (size_t)shape.count, sizeof(int64_t));
    made->reads = shape.op == LKS_EXPR_LOAD || shape.op == LKS_EXPR_INDEX;
    for (int i = 0; i < shape.count; i++) {
        made->axes |= shape.args[i]->axes;
        made->reads |= shape.args[i]->reads;
        if (made->sweeps < shape.args[i]->sweeps) made->sweeps = shape.args[i]->sweeps;
    }
    lks_map_put(&pool->known, key, (size_t)length * sizeof *key, made);
    return made;
}

lks_expr lks_int(lks_exprs *pool, lks_dtype dtype, int64_t number) {
    if (dtype == LKS_I32) number = (int32_t)(uint32_t)number;
    const bool bounded = !lks_is_float(dtype) && number > -LKS_UNBOUNDED && number < LKS_UNBOUNDED;
    return lks_intern(pool, (struct lks_expr_node){.op = LKS_EXPR_CONSTANT,
                                                   .dtype = dtype,
                                                   .number = number,
                                                   .low = bounded ? number : -LKS_UNBOUNDED,
                                                   .high = bounded ? number : LKS_UNBOUNDED});
}

lks_expr lks_real(lks_exprs *pool, lks_dtype dtype, double number) {
    if (dtype == LKS_F32) number = (float)number;
    int64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return lks_int(pool, dtype, bits);
}

double lks_real_of(lks_expr constant) {
    double number = 0;
    memcpy(&number, &constant->number, sizeof number);
    return number;
}

static bool is_bounded(lks_expr x) {
    return x->low > -LKS_UNBOUNDED && x->high < LKS_UNBOUNDED;
}

/* 1 or 0 if the ranges decide the comparison, else -1. */
static int decide(lks_expr_op op, lks_expr x, lks_expr y) {
    if (!is_bounded(x) || !is_bounded(y) || x->reads || y->reads) return -1;
    if (op == LKS_EXPR_LT || op == LKS_EXPR_LE) {
        const int64_t slack = op == LKS_EXPR_LE;
        if (x->high < y->low + slack) return 1;
        return x->low >= y->high + slack ? 0 : -1;
    }
    if (x == y) return op == LKS_EXPR_EQ;
    return x->high < y->low || y->high < x->low ? op == LKS_EXPR_NE : -1;
}

static lks_expr fold(lks_exprs *pool, lks_expr_op op, lks_expr x, lks_expr y, lks_expr z) {
    if (op == LKS_EXPR_WHERE && (y == z || x->op == LKS_EXPR_CONSTANT)) return x->number ? y : z;
    if ((op == LKS_EXPR_AND || op == LKS_EXPR_OR) && x->dtype == LKS_BOOL) {
        if (x == y || lks_is_int(x, op == LKS_EXPR_OR) || lks_is_int(y, op == LKS_EXPR_AND)) return x;
        if (x->op == LKS_EXPR_CONSTANT || y->op == LKS_EXPR_CONSTANT) return y;
    }
    const int decided = lks_class_of(op) == LKS_PRIMITIVE_COMPARISON ? decide(op, x, y) : -1;
    return decided < 0 ? NULL : lks_int(pool, LKS_BOOL, decided);
}

lks_expr lks_calc(lks_exprs *pool, lks_expr_op op, lks_expr x, lks_expr y, lks_expr z) {
    const lks_expr folded = y ? fold(pool, op, x, y, z) : NULL;
    if (folded) return folded;
    struct lks_expr_node shape = {.op = op, .dtype = x->dtype, .count = 1 + (y != NULL) + (z != NULL)};
    shape.args = (lks_expr[]){x, y, z};
    if (lks_class_of(op) == LKS_PRIMITIVE_COMPARISON) shape.dtype = LKS_BOOL;
    if (op == LKS_EXPR_WHERE && y) shape.dtype = y->dtype;
    return lks_intern(pool, shape);
}

lks_expr lks_retype(lks_exprs *pool, lks_expr_op op, lks_expr x, lks_dtype dtype) {
    if (x->dtype == dtype) return x;
    return lks_intern(pool, (struct lks_expr_node){.op = op, .dtype = dtype, .count = 1, .args = &x});
}

lks_expr lks_not(lks_exprs *pool, lks_expr condition) {
    if (condition->op == LKS_EXPR_CONSTANT) return lks_int(pool, LKS_BOOL, !condition->number);
    return lks_calc(pool, LKS_EXPR_XOR, condition, lks_int(pool, LKS_BOOL, 1), NULL);
}

lks_expr lks_call_function(lks_exprs *pool, lks_math_function function, lks_expr wanted, lks_expr x, lks_expr y) {
    return lks_intern(pool, (struct lks_expr_node){.op = LKS_EXPR_CALL,
                                                   .dtype = LKS_F64,
                                                   .number = function,
                                                   .count = y ? 3 : 2,
                                                   .args = (lks_expr[]){wanted, x, y}});
}

lks_expr lks_pattern(lks_arena *arena, lks_expr_op op, lks_dtype dtype) {
    const struct lks_expr_node shape = {.op = op, .dtype = dtype, .count = lks_primitives[op].arity};
    return lks_duplicate(arena, &shape, 1, sizeof shape);
}

void lks_collect(lks_arena *arena, lks_expr root, bool *seen, lks_expr_list *list) {
    if (!root || seen[root->id]) return;
    seen[root->id] = true;
    for (int i = 0; i < root->count; i++) lks_collect(arena, root->args[i], seen, list);
    LKS_PUSH(arena, *list, root);
}

lks_expr_list lks_parts_of(const lks_exprs *pool, lks_expr root) {
    lks_expr_list parts = {0};
    lks_collect(pool->known.arena, root, LKS_NEW(pool->known.arena, bool, pool->count), &parts);
    return parts;
}

const char *lks_function_text(const lks_exprs *pool, lks_math_function function) {
#define LKS_FUNCTION_TEXT(name) #name,
#define LKS_PORTABLE_TEXT(name) [LKS_FUNCTION_##name] = "lks_" #name,
    static const char *const texts[] = {LKS_FUNCTIONS(LKS_FUNCTION_TEXT)};
    static const char *const portable[LKS_COUNT(texts)] = {LKS_PORTABLE_FUNCTIONS(LKS_PORTABLE_TEXT)};
    return pool->exact && portable[function] ? portable[function] : texts[function];
}
