/* Sorts and selections on the CPU, against the interpreter's whole sort. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>

/* Each output has a sort of its own, so that they take every way there is to a rank. */
static const char source[] = "step s(x: %s[batch, %d]) {\n"
                             "  n = shape(x)[1]\n"
                             "  all = argsort(x)\n"
                             "  few = top_k(x[:, 1:], 5)[1]\n"
                             "  many = argsort(x[:, 2:])[:, :n // 9 + 1]\n"
                             "  last = argsort(x[:, 3:])[:, -3:]\n"
                             "  tail = argsort(x[:, 4:], descending=true)[:, -(n // 3):]\n"
                             "  middle = argsort(x[:, 5:])[:, n // 2 - 3:n // 2]\n"
                             "  return all, few, many, last, tail, middle\n"
                             "}\n";

static double spread(int64_t at, int kind) {
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0, -NAN};
    const uint64_t draw = (uint64_t)at * UINT64_C(0x9E3779B97F4A7C15) >> 40;
    if (kind == 0) return draw % 97 == 0 ? specials[draw / 97 % LKS_COUNT(specials)] : (double)(draw % 4001) / 8 - 200;
    return kind == 1 ? (double)(draw % 3) : kind == 2 ? (double)at / 4 : -(double)at / 4;
}

static void compare(lks_dtype dtype, int length, test_way way) {
    char text[sizeof source + 20];
    snprintf(text, sizeof text, source, lks_dtype_text(dtype), length);
    way.engine = &test_compiled;
    test_run *got = test_open(text, way), *wanted = test_open(text, test_reference(way));
    ck_assert_int_eq(test_count_ops(got->step->graph->body, LKS_OP_PARTIAL_ARGSORT), 5);
    for (int kind = 0; kind < 4; kind++) {
        for (int64_t at = 0; at < way.batch * length; at++) {
            test_put(test_input(got, "x"), at, spread(at, kind));
            test_put(test_input(wanted, "x"), at, spread(at, kind));
        }
        test_call(got);
        test_call(wanted);
        test_assert_same(got, wanted, 0);
    }
    test_close(wanted);
    test_close(got);
}

START_TEST(every_type_keeps_the_order_of_ties_and_nan) {
    compare((lks_dtype)_i, 2999, (test_way){.batch = 3, .capacity = 4, .threads = 2});
}

START_TEST(short_rows) {
    compare(_i ? LKS_F64 : LKS_F32, _i ? 21 : 67, (test_way){.batch = 200, .replicas = 3});
}

START_TEST(threads_share_one_long_row) {
    compare(_i ? LKS_I64 : LKS_F32, 40001, (test_way){.batch = 1, .threads = 3 + _i});
}

static const char *const steps[] = {
    "step s(x: f32[batch, 3]) { y, ids = top_k(x, 4, axis=0); z = sort(x, 0)[2]; return y, ids, z }",
    "step s(x: f32[batch, 50]) { y = sort(x)[:, 45:] + sort(x)[:, 40:30:-2]; return y }",
    "step s(x: f32[batch, 50]) { y = grad(sum(sort(x)[:, 7:9] ** 2), x); return y }",
};

START_TEST(slices_need_no_whole_sort) {
    const test_way way = {.engine = &test_compiled, .replicas = 2, .batch = 7, .capacity = 9};
    test_run *run = test_open(steps[_i], way);
    ck_assert_int_eq(test_count_ops(run->step->graph->body, LKS_OP_ARGSORT), 0);
    test_close(run);
    test_compare(steps[_i], way, 1e-6);
}

START_TEST(too_few_rows_still_fail) {
    test_assert_fails(steps[0], (test_way){.engine = &test_compiled, .batch = 3}, "out of range");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("sorting");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, every_type_keeps_the_order_of_ties_and_nan, 0, LKS_DTYPE_COUNT);
    tcase_add_loop_test(all, short_rows, 0, 2);
    tcase_add_loop_test(all, threads_share_one_long_row, 0, 2);
    tcase_add_loop_test(all, slices_need_no_whole_sort, 0, LKS_COUNT(steps));
    tcase_add_test(all, too_few_rows_still_fail);
    suite_add_tcase(suite, all);
    return suite;
}
