/* Pools and their gradients against plain loops, since the interpreter runs the same decomposition as compiled code. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>

enum { IMAGES = 2, CHANNELS = 3, MOST_ELEMENTS = 8000 };

typedef struct {
    int length, size, stride, dilation, before, after;
} window;

static const window pools[][2] = {
    {{9, 3, 2, 1, 1, 1}, {8, 3, 2, 1, 1, 1}},       {{10, 13, 1, 1, 6, 6}, {9, 13, 1, 1, 6, 6}},
    {{11, 5, 2, 2, 3, 0}, {12, 4, 3, 1, 0, 2}},     {{3, 1, 1, 1, 0, 0}, {60, 24, 1, 1, 23, 4}},
    {{70, 37, 2, 1, 36, 30}, {4, 2, 2, 1, 1, 0}},   {{2, 2, 1, 1, 0, 0}, {300, 147, 3, 1, 9, 140}},
    {{50, 19, 3, 2, 20, 11}, {20, 20, 1, 1, 0, 0}},
};

static int count_of(const window *w) {
    return (w->length + w->before + w->after - (w->size - 1) * w->dilation - 1) / w->stride + 1;
}

/* -1 for padding. */
static int pixel_at(const window *w, int output, int tap) {
    const int64_t channel = output % CHANNELS, image = output / CHANNELS / count_of(w) / count_of(w + 1);
    const int row =
        output / CHANNELS / count_of(w + 1) % count_of(w) * w[0].stride - w[0].before + tap / w[1].size * w[0].dilation;
    const int column =
        output / CHANNELS % count_of(w + 1) * w[1].stride - w[1].before + tap % w[1].size * w[1].dilation;
    if (row < 0 || row >= w[0].length || column < 0 || column >= w[1].length) return -1;
    return (int)(((image * w[0].length + row) * w[1].length + column) * CHANNELS + channel);
}

static double take_maximum(const window *w, const test_tensor *x, int output, double g, double *dx) {
    int best = -1;
    for (int tap = 0; tap < w[0].size * w[1].size; tap++) {
        const int at = pixel_at(w, output, tap);
        if (at >= 0 && (best < 0 || !(isnan(test_get(x, best)) || test_get(x, at) <= test_get(x, best)))) best = at;
    }
    dx[best] += g;
    return test_get(x, best);
}

static double take_mean(const window *w, const test_tensor *x, int output, double g, double *dx) {
    double sum = 0;
    int count = 0;
    for (int tap = 0; tap < w[0].size * w[1].size; tap++) count += pixel_at(w, output, tap) >= 0;
    for (int tap = 0; tap < w[0].size * w[1].size; tap++) {
        const int at = pixel_at(w, output, tap);
        if (at < 0) continue;
        sum += test_get(x, at);
        dx[at] += g / count;
    }
    return sum / count;
}

/* One channel is full of ties, one is -inf throughout, and one has a few NaN. */
static double pixel(int at, bool averages) {
    const unsigned draw = (unsigned)at * 2654435761U >> 12;
    if (averages || at % CHANNELS == 0) return 1 + draw % 40;
    return at % CHANNELS == 1 ? -INFINITY : draw % 61 == 0 ? NAN : (double)(draw % 1000);
}

START_TEST(a_pool_and_its_gradient_match_plain_loops) {
    const window *w = pools[_i / 2];
    const bool averages = _i % 2;
    char text[600];
    snprintf(text, sizeof text,
             "step s(x: f32[batch, %d, %d, 3], g: f32[batch, %d, %d, 3]) {\n"
             "  y = %s_pool(x, [%d, %d], [%d, %d], [[%d, %d], [%d, %d]], [%d, %d])\n"
             "  dx = grad(sum(y * (g + 2)), x)\n  return y, dx\n}\n",
             w[0].length, w[1].length, count_of(w), count_of(w + 1), averages ? "avg" : "max", w[0].size, w[1].size,
             w[0].stride, w[1].stride, w[0].before, w[0].after, w[1].before, w[1].after, w[0].dilation, w[1].dilation);
    test_run *run = test_open(text, (test_way){.engine = &test_compiled, .batch = IMAGES, .threads = 2});
    const test_tensor *x = test_input(run, "x"), *g = test_input(run, "g");
    for (int at = 0; at < x->count; at++) test_put(x, at, pixel(at, averages));
    test_call(run);
    double y[MOST_ELEMENTS], dx[MOST_ELEMENTS] = {0};
    for (int at = 0; at < g->count; at++)
        y[at] = (averages ? take_mean : take_maximum)(w, x, at, test_get(g, at) + 2, dx);
    test_assert_numbers(test_output(run, "y"), averages ? 1e-6 : 0, y, (int)g->count);
    test_assert_numbers(test_output(run, "dx"), 1e-5, dx, (int)x->count);
    test_close(run);
}

START_TEST(no_window_is_stored) {
    test_run *run = test_open("step s(x: f32[1, 64, 64, 16]) {\n"
                              "  dx = grad(sum(max_pool(x, 31, 1, 15) * avg_pool(x, 13, 1, 6)), x)\n  return dx\n}\n",
                              (test_way){.optimize = true, .stage = LKS_STAGE_FUSED});
    const lks_block *body = run->step->graph->body;
    for (int i = 0; i < body->nodes.count; i++)
        for (int k = 0; k < body->nodes.items[i]->result_count; k++)
            ck_assert_int_le(lks_element_count(&body->nodes.items[i]->results[k]->type, NULL), 3LL * 64 * 64 * 16);
    test_close(run);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pools");
    TCase *all = tcase_create("all");
    test_add_costly_loop(all, a_pool_and_its_gradient_match_plain_loops, 2 * LKS_COUNT(pools));
    tcase_add_test(all, no_window_is_stored);
    suite_add_tcase(suite, all);
    return suite;
}
