/* Every elementwise op and conversion of a float type in exact mode, on the numbers where devices are apt to differ. */
#ifndef TESTS_BACKENDS_HARD_ELEMENTS_H
#define TESTS_BACKENDS_HARD_ELEMENTS_H

#include "support/text.h"
#include "tests/helpers/compiled.h"

#include <check.h>
#include <math.h>
#include <string.h>

static const lks_dtype float_types[] = {LKS_F32, LKS_F64, LKS_BF16, LKS_F16};

/* With both signs, each meets every other. They lie at the ends of the types' ranges and of the functions' paths. */
static const double hard_sizes[] = {
    0,        0x1p-1074, 0x1.8p-1023, 0x1p-1022, 0x1p-149, 0x1p-133,       0x1.fffffcp-127,
    0x1p-126, 0x1p-70,   0x1p-24,     0x1p-14,   0.5,      0x1.fffffep-1,  1,
    M_PI_2,   2.5,       3,           87.5,      88.7,     255.5,          720,
    65504,    1e5,       0x1p31,      0x1p63,    1e22,     0x1.fffffep127, 0x1.6ac5b262ca1ffp+849,
    INFINITY, NAN};
enum {
    HARD_NUMBERS = 2 * LKS_COUNT(hard_sizes),
    HARD_PAIRS = HARD_NUMBERS * HARD_NUMBERS,
    HARD_ROWS = HARD_PAIRS + 1499
};

/* T converts to the type. The functions of the op table come on top. */
static const char *const hard_formulas[] = {"-x",
                                            "x + y",
                                            "x - y",
                                            "x * y",
                                            "x / y",
                                            "x // y",
                                            "x % y",
                                            "x ** y",
                                            "x == y",
                                            "x != y",
                                            "x < y",
                                            "x <= y",
                                            "x > y",
                                            "x >= y",
                                            "f16(x)",
                                            "bf16(x)",
                                            "f32(x)",
                                            "f64(x)",
                                            "u8(x)",
                                            "i32(x)",
                                            "i64(x)",
                                            "bool(x)",
                                            "T(n)",
                                            "T(i32(n))",
                                            "where(x < y, x, x * y)",
                                            "x * y + x",
                                            "bf16(x * y)",
                                            "f16(x * y) + f16(y)",
                                            "abs(-x) - relu(y)",
                                            "grad(sum(sqrt(x) / y * x), x)",
                                            "max(stack([x, y, -x], axis=1), axis=1)",
                                            "min(stack([x, y], axis=1), axis=1)"};

static inline const char *hard_model(lks_arena *arena, lks_dtype dtype) {
    LKS_LIST(const char *) formulas = {0};
    for (int i = 0; i < LKS_COUNT(hard_formulas); i++) LKS_PUSH(arena, formulas, hard_formulas[i]);
    for (lks_op op = 0; op < LKS_OP_COUNT; op++)
        if (lks_op_is(op, LKS_TRAIT_BUILTIN) && lks_op_accepts(op, dtype))
            LKS_PUSH(arena, formulas,
                     lks_format(arena, "%s(x%s)", lks_ops[op].text, lks_ops[op].operand_count == 2 ? ", y" : ""));
    LKS_PUSH(arena, formulas, dtype == LKS_F64 ? "bitcast(x - y, i64)" : "bitcast(f32(x - y), i32)");
    const char *type = lks_dtype_text(dtype);
    lks_text text = {.arena = arena};
    lks_append(&text, "fn T(x) { return %s(x) }\nstep s(x: %s[batch], y: %s[batch], n: i64[batch]) {\n", type, type,
               type);
    for (int i = 0; i < formulas.count; i++) lks_append(&text, "  r%d = %s\n", i, formulas.items[i]);
    for (int i = 0; i < formulas.count; i++) lks_append(&text, "%sr%d", i ? ", " : "  return ", i);
    lks_append(&text, "\n}");
    return text.chars;
}

static inline uint64_t random_bits(const char *name, int64_t row) {
    return (uint64_t)ldexp(test_random(name, 2 * row), 32) << 32 | (uint64_t)ldexp(test_random(name, 2 * row + 1), 32);
}

/* After the pairs come any bits, NaNs with payloads among them, and numbers of the usual sizes. */
static inline void put_hard(const test_tensor *x, int64_t at, int64_t row, int64_t hard) {
    const uint64_t bits = row % 16 ? random_bits(x->name, row) : UINT64_MAX;
    if (row < HARD_PAIRS)
        test_put(x, at, hard % 2 ? -hard_sizes[hard / 2] : hard_sizes[hard / 2]);
    else if (row % 2)
        test_put(x, at, 12 * test_random(x->name, row) - 6);
    else
        memcpy((char *)x->data + (size_t)at * lks_dtype_bytes(x->type.dtype), &bits, lks_dtype_bytes(x->type.dtype));
}

/* Calls the step on as many rows as its batch has, from `first` on. Each `n` lies at or beside a tie of f32. */
static inline void call_on_hard_rows(test_run *run, int64_t first) {
    for (int64_t at = 0, row = first; at < run->way.batch; at++, row++) {
        put_hard(test_input(run, "x"), at, row, row % HARD_NUMBERS);
        put_hard(test_input(run, "y"), at, row, row / HARD_NUMBERS);
        const int64_t tie = (int64_t)((random_bits("n", row) >> 39 | 1) << 39) >> row % 40;
        ((int64_t *)test_input(run, "n")->data)[at] = tie + row % 3 - 1;
    }
    test_call(run);
}

static inline test_run *open_hard(lks_dtype dtype, test_way way) {
    lks_arena arena = {0};
    way.engine = &test_compiled;
    way.exact = true;
    way.batch = way.batch ? way.batch : HARD_ROWS;
    test_run *run = test_open(hard_model(&arena, dtype), way);
    lks_arena_release(&arena);
    return run;
}

static inline uint64_t bits_at(const test_tensor *x, int64_t at) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)x->data + (size_t)at * lks_dtype_bytes(x->type.dtype), lks_dtype_bytes(x->type.dtype));
    return bits;
}

/* Against this machine's fused vectors, NaNs too. A way with a smaller batch takes the rows in several calls. */
static inline void assert_hard_rows_agree(lks_dtype dtype, test_way way) {
    test_run *wanted = open_hard(dtype, (test_way){0}), *got = open_hard(dtype, way);
    call_on_hard_rows(wanted, 0);
    for (int64_t first = 0; first < HARD_ROWS; first += got->way.batch) {
        call_on_hard_rows(got, first);
        for (int i = 0; i < got->outputs.count; i++)
            for (int64_t at = 0; at < got->way.batch; at++) {
                const unsigned long long bits = bits_at(&got->outputs.items[i], at),
                                         other = bits_at(&wanted->outputs.items[i], first + at);
                if (bits != other)
                    ck_abort_msg("%s of %a and %a in %s is %llx, not %llx", got->outputs.items[i].name,
                                 test_get(test_input(got, "x"), at), test_get(test_input(got, "y"), at),
                                 lks_dtype_text(dtype), bits, other);
            }
    }
    test_close(got);
    test_close(wanted);
}

#endif
