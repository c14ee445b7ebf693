/* Convolutions of 3 by 3 and their gradients by Winograd's algorithm: its results, its error, and values that are not
 * finite. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    int height, width, channels, filters;
    const char *padding;
    test_way way;
} layer;

/* `d` is the gradient of `y`. Two equal groups are summed as one would be, but always in the direct form. */
static const char source[] =
    "const H = %d\nconst W = %d\nconst C = %d\nconst K = %d\nconst BEFORE = %s\n"
    "const OH = H + BEFORE[0][0] + BEFORE[0][1] - 2\nconst OW = W + BEFORE[1][0] + BEFORE[1][1] - 2\n"
    "fn all_three(x, w, d, groups) {\n"
    "  y = conv2d(x, w, padding=BEFORE, groups=groups)\n"
    "  return [y, grad(sum(y * d), x), grad(sum(y * d), w)]\n"
    "}\n"
    "step results(x: f32[batch, H, W, C], w: f32[3, 3, C, K], d: f32[batch, OH, OW, K]) {\n"
    "  y, dx, dw = all_three(x, w, d, 1)\n"
    "  return y, dx, dw\n"
    "}\n"
    "step filters_first(x: f32[batch, H, W, C], w: f32[K, C, 3, 3], d: f32[batch, OH, OW, K]) {\n"
    "  y = conv2d(x, transpose(w, [2, 3, 1, 0]), padding=BEFORE)\n"
    "  dx, dw = grad(sum(y * d), x), grad(sum(y * d), w)\n"
    "  return y, dx, dw\n"
    "}\n"
    "fn twice(x) { return concat([x, x], axis=3) }\n"
    "fn errors(got, exact) {\n"
    "  off = abs(f64(got[..., :shape(exact)[3]]) - exact)\n"
    "  return stack([max(off), sqrt(mean(off * off))])\n"
    "}\n"
    "step error_ratios(x: f32[batch, H, W, C], w: f32[3, 3, C, K], d: f32[batch, OH, OW, K]) {\n"
    "  fast, direct = all_three(x, w, d, 1), all_three(twice(x), twice(w), twice(d), 2)\n"
    "  exact = all_three(f64(x), f64(w), f64(d), 1)\n"
    "  ratios = concat([errors(fast[0], exact[0]) / errors(direct[0], exact[0]),\n"
    "                   errors(fast[1], exact[1]) / errors(direct[1], exact[1]),\n"
    "                   errors(fast[2], exact[2]) / errors(direct[2], exact[2])])\n"
    "  return ratios\n"
    "}\n";

static const char same[] = "[[1, 1], [1, 1]]";

static test_run *open_layer(const layer *l, test_way way, const char *step) {
    char text[sizeof source + 64];
    snprintf(text, sizeof text, source, l->height, l->width, l->channels, l->filters, l->padding);
    way.step = step;
    return test_open(text, way);
}

/* It must have three transforms for each of the three convolutions. */
static test_run *open_fast(const layer *l, const char *step) {
    test_run *run = open_layer(l,
                               (test_way){.batch = l->way.capacity ? l->way.capacity : l->way.batch,
                                          .stage = LKS_STAGE_FUSED,
                                          .optimize = true},
                               step);
    ck_assert_int_eq(test_count_ops(run->step->graph->body, LKS_OP_TRANSFORM), 9);
    test_close(run);
    return open_layer(l, l->way, step);
}

static const layer layers[] = {
    /* Image by image, with ragged tiles and vectors. */
    {18, 23, 20, 33, same, {.engine = &test_compiled, .replicas = 2, .batch = 19, .capacity = 24}},
    /* In bands, the last of which is short. */
    {41, 30, 16, 24, "[[0, 3], [3, 0]]", {.engine = &test_compiled, .threads = 3, .batch = 2, .capacity = 3}},
    /* In blocks of filters, and one replica has no rows. */
    {4, 3, 128, 256, same, {.engine = &test_compiled, .replicas = 3, .threads = 2, .batch = 2, .capacity = 24}},
    /* Tiles of 2 by 2. */
    {2, 2, 64, 64, same, {.engine = &test_compiled, .batch = 30, .unfused = true}},
    {8, 8, 32, 32, same, {.batch = 4, .stage = LKS_STAGE_FUSED, .optimize = true}},
};

static const struct {
    const char *input;
    double value;
} spoilers[] = {{"x", NAN}, {"x", INFINITY}, {"w", NAN}, {"d", -INFINITY}};

static void scale(const test_tensor *x, double factor) {
    for (int64_t at = 0; at < x->count; at++) test_put(x, at, test_get(x, at) * factor);
}

/* An element near the start, which is at an image's edge or a filter's corner. */
static double exchange(test_run *const runs[2], const char *name, double value) {
    const double before = test_get(test_input(runs[0], name), 21);
    for (int i = 0; i < 2; i++) test_put(test_input(runs[i], name), 21, value);
    return before;
}

static void compare(test_run *const runs[2]) {
    for (int i = 0; i < 2; i++) test_call(runs[i]);
    for (int k = 0; k < runs[0]->outputs.count; k++) { /* an error goes with the size of a whole tile */
        const test_tensor *wanted = &runs[1]->outputs.items[k];
        double largest = 0;
        for (int64_t at = 0; at < wanted->count; at++)
            if (isfinite(test_get(wanted, at))) largest = fmax(largest, fabs(test_get(wanted, at)));
        for (int i = 0; i < 2; i++) scale(&runs[i]->outputs.items[k], 1 / largest);
    }
    test_assert_same(runs[0], runs[1], 3e-6);
}

START_TEST(the_results_are_those_of_the_direct_form_also_where_not_finite) {
    const layer *l = &layers[_i];
    test_run *const runs[] = {open_fast(l, "results"), open_layer(l, test_reference(l->way), "results")};
    compare(runs);
    for (int k = 0; k < LKS_COUNT(spoilers); k++) {
        const double before = exchange(runs, spoilers[k].input, spoilers[k].value);
        compare(runs);
        exchange(runs, spoilers[k].input, before);
    }
    for (int i = 0; i < 2; i++) { /* the image's transform overflows */
        scale(test_input(runs[i], "x"), 3e38);
        scale(test_input(runs[i], "w"), 1e-10);
        scale(test_input(runs[i], "d"), 1e-10);
    }
    compare(runs);
    for (int i = 0; i < 2; i++) test_close(runs[i]);
}

static const layer imported[] = {
    {9, 10, 48, 20, same, {.engine = &test_compiled, .replicas = 2, .batch = 5}},
    /* The replicas gather their rows, and share out the blocks of filters. */
    {4, 4, 128, 256, same, {.engine = &test_compiled, .replicas = 2, .batch = 3, .capacity = 16}},
};

START_TEST(filters_may_come_first) {
    const layer *l = &imported[_i];
    test_run *const runs[] = {open_fast(l, "filters_first"), open_layer(l, test_reference(l->way), "filters_first")};
    compare(runs);
    exchange(runs, "x", NAN);
    compare(runs);
    for (int i = 0; i < 2; i++) test_close(runs[i]);
}

START_TEST(half_types_are_transformed_in_f32) {
    const layer l = {12, 12, 64, 64, same, {.engine = &test_compiled, .batch = 8, .precision = LKS_BF16}};
    test_run *const runs[] = {open_fast(&l, "results"), open_layer(&l, test_reference(l.way), "results")};
    for (int i = 0; i < 2; i++) test_call(runs[i]);
    test_assert_same(runs[0], runs[1], 1e-2);
    for (int i = 0; i < 2; i++) test_close(runs[i]);
}

/* Besides the layers' own images, there are one's transformed tiles before and after the product, of 2.25 images each.
 */
START_TEST(images_still_go_through_the_layers_one_by_one) {
    test_run *run = test_open("import nn\nstep s(x: f32[batch, 32, 32, 1]) {\n"
                              "  for i in range(3) { x = relu(nn.conv(x, 16, 3, padding=\"same\", name=\"c{i}\")) }\n"
                              "  y = mean(x, axis=[1, 2])\n"
                              "  return y\n"
                              "}",
                              (test_way){.engine = &test_compiled, .batch = 64});
    ck_assert_int_lt(test_describe(run).arena_bytes, (int64_t)sizeof(float) * 32 * 32 * 16 * 14);
    test_close(run);
}

START_TEST(frozen_filters_give_the_same_bits_as_blocks_of_others) {
    const char *text = "param w = uniform([3, 3, 128, 256], -1, 1)\n"
                       "step s(x: f32[batch, 16, 16, 128], zero: f32 = 0) {\n"
                       "  y = max(abs(conv2d(x, w) - conv2d(x, w + zero)))\n"
                       "  return y\n"
                       "}";
    test_run *run = test_open(text, (test_way){.engine = &test_compiled, .threads = 2, .batch = 1});
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 0, TEST_NUMBERS(0));
    test_close(run);
}

static const layer measured[] = {
    {16, 16, 64, 64, same, {.engine = &test_compiled, .batch = 4}},
    {7, 7, 256, 256, same, {.engine = &test_compiled, .batch = 8}},
    {24, 24, 16, 16, same, {.engine = &test_compiled, .batch = 600}},
};

START_TEST(the_error_is_within_four_times_that_of_the_direct_form) {
    test_run *run = open_fast(&measured[_i], "error_ratios");
    for (int rectified = 0; rectified < 2; rectified++) {
        const test_tensor *x = test_input(run, "x");
        for (int64_t at = 0; rectified && at < x->count; at++) test_put(x, at, fmax(test_get(x, at), 0));
        test_call(run);
        const test_tensor *ratios = test_output(run, "ratios");
        for (int64_t at = 0; at < ratios->count; at++)
            ck_assert_msg(test_get(ratios, at) < 4, "ratio %d is %g", (int)at, test_get(ratios, at));
    }
    test_close(run);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("winograd");
    TCase *all = tcase_create("winograd");
    test_add_costly_loop(all, the_results_are_those_of_the_direct_form_also_where_not_finite, LKS_COUNT(layers));
    test_add_costly_loop(all, filters_may_come_first, LKS_COUNT(imported));
    tcase_add_test(all, images_still_go_through_the_layers_one_by_one);
    tcase_add_test(all, frozen_filters_give_the_same_bits_as_blocks_of_others);
    test_add_costly_loop(all, half_types_are_transformed_in_f32, 1);
    test_add_costly_loop(all, the_error_is_within_four_times_that_of_the_direct_form, LKS_COUNT(measured));
    suite_add_tcase(suite, all);
    return suite;
}
