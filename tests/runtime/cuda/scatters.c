/* Sorts, scatters and running totals that many blocks share, on the simulated GPU. Small whole numbers add up to the
 * same in any order, so the default mode must give the interpreter's bits; exact mode must give a CPU's with any. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *inputs, *formula;
    int64_t batch, capacity;
    int ids; /* how many values the input `ids` takes */
} example;

/* Every third id is 0, so that one segment is long whatever the others are. */
static void make_up(const test_tensor *feed, const example *e, bool whole) {
    static const double odd[] = {NAN, -0.0, 0.0, INFINITY, -INFINITY, -NAN};
    for (int64_t i = 0; i < feed->count; i++) {
        const double unit = test_random(feed->name, i);
        if (strcmp(feed->name, "ids") == 0 || strcmp(feed->name, "columns(m)") == 0)
            test_put(feed, i, i % 3 ? floor(unit * e->ids) : 0);
        if (strcmp(feed->name, "spans(m)") == 0 && i % 20 == 0) test_put(feed, i, 0); /* a long row */
        if (strcmp(feed->name, "x") == 0 || strcmp(feed->name, "m") == 0)
            test_put(feed, i, whole ? floor(unit * 16) - 7 : exp(unit * 9) * (i % 2 ? 1 : -1));
        if (strcmp(feed->name, "rising") == 0) test_put(feed, i, (double)i);
        if (strcmp(feed->name, "keys") != 0) continue;
        const bool is_odd = lks_is_float(feed->type.dtype) && unit < 0.003;
        test_put(feed, i, is_odd ? odd[i % LKS_COUNT(odd)] : floor(unit * 3000) - 1000);
    }
}

static void assert_same_bits(const example *e, bool exact, bool backward) {
    test_knob("ORDER", backward ? "backward" : "forward");
    char text[512];
    snprintf(text, sizeof text, "step s(%s) { y = %s; return y }", e->inputs, e->formula);
    const test_way way = {.engine = &test_compiled,
                          .devices = "gpu:0",
                          .replicas = 1,
                          .batch = e->batch,
                          .capacity = e->capacity,
                          .exact = exact};
    test_way on_cpu = way;
    on_cpu.devices = NULL;
    test_run *runs[] = {test_open(text, way), test_open(text, exact ? on_cpu : test_reference(way))};
    for (int k = 0; k < LKS_COUNT(runs); k++) {
        for (int i = 0; i < runs[k]->feeds.count; i++) make_up(&runs[k]->feeds.items[i], e, !exact);
        test_call(runs[k]);
    }
    test_assert_same_bits(runs[0], runs[1]);
    for (int k = 0; k < LKS_COUNT(runs); k++) test_close(runs[k]);
}

static const example sorts[] = {
    {"keys: f32[batch]", "argsort(keys)", 9001, 17000, 0},
    {"keys: f32[batch]", "argsort(keys)", 1, 17000, 0},
    {"keys: f64[batch, 4100]", "argsort(keys, descending=true)", 2, 3, 0},
    {"keys: bf16[batch, 3]", "argsort(keys)", 700, 1100, 0},
    {"keys: i64[batch, 100]", "argsort(keys)", 37, 37, 0},
    {"keys: i32[batch, 7000]", "argsort(keys)[:, 590:600]", 2, 2, 0},
    {"keys: f32[batch, 6200]", "argsort(keys)[:, 3099:3101]", 1, 1, 0},
    {"keys: f32[batch, 17000]", "top_k(keys, 50)[1]", 2, 3, 0},
    {"keys: i64[batch]", "top_k(keys, 512)[1]", 8300, 20000, 0},
    {"rising: f32[batch, 5000]", "top_k(rising, 3)[1]", 2, 2, 0},
};

START_TEST(sorts_are_stable) {
    assert_same_bits(&sorts[_i], false, _i % 2);
}

#define ROWS "ids: i32[batch], x: f32[batch, 8]"

/* The first IN_ORDER are of floats that meet. */
enum { IN_ORDER = 6 };
static const example sums[] = {
    {ROWS, "scatter_add(ones([300, 8]), ids, x)", 2500, 4200, 300},
    {"ids: i32[batch, 2], x: f64[batch, 2]", "scatter_add(ones([5], f64), ids, x)", 1100, 1100, 1},
    {"ids: i32[batch], x: f32[batch, 19]", "scatter_add(ones([9, 19]), ids, 2 * x)", 800, 800, 9},
    {"ids: i32[batch, 300, 2], x: f32[batch, 300, 2]", "put_along_axis(x[:, :7], ids, x, 1, op=\"add\")", 3, 5, 7},
    {"m: sparse f32[batch, 300], x: f32[batch, 8], w: f32[300, 8]", "grad(sum((m @ w) * x), w)", 400, 500, 300},
    {"x: f32[batch, 300]", "cumsum(x, axis=1)", 3, 3, 0},
    {"x: i32[batch, 3, 90]", "scatter_add(x[0, 0], 89 - arange(3)[:, None] * (arange(90) // 2), x[0])", 1, 1, 0},
    {"x: i32[batch, 4200]", "scatter_add(x[0, :4], (arange(4200) + 370) // 1200, x[0])", 1, 1, 0},
    {ROWS, "scatter_add(ones([300, 8]), ids, x)", 1, 4200, 300},
    {ROWS, "scatter(ones([300, 8]), ids, x)", 400, 500, 300},
    {"x: f32[batch]", "cumsum(x)", 13000, 17000, 0},
    {"x: i32[batch, 20]", "cumsum(x, axis=0)", 600, 700, 0},
    {"x: f32[batch, 500]", "cumsum(x, axis=1)", 5, 7, 0},
    {"x: i64[batch, 70]", "cumsum(x, axis=1)", 21, 21, 0},
};

START_TEST(sums_get_every_term_once) {
    assert_same_bits(&sums[_i], false, _i % 2);
}

START_TEST(exact_sums_get_their_terms_in_order) {
    assert_same_bits(&sums[_i], true, _i % 2 == 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_scatters");
    TCase *all = tcase_create("scatters");
    tcase_add_loop_test(all, sorts_are_stable, 0, LKS_COUNT(sorts));
    tcase_add_loop_test(all, sums_get_every_term_once, 0, LKS_COUNT(sums));
    tcase_add_loop_test(all, exact_sums_get_their_terms_in_order, 0, IN_ORDER);
    suite_add_tcase(suite, all);
    return suite;
}
