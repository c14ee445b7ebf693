#include "tests/helpers/differences.h"

#include "tests/helpers/compiled.h"

#include <check.h>
#include <math.h>
#include <stdio.h>

/* An output is named for the modes that made it, r or f, the first applied first. Each is a slope along (dx, dw). */
#define PROGRAM                                                                                                 \
    "import nn\n"                                                                                               \
    "state v = zeros([4, 4], f64)\n"                                                                            \
    "fn f(x, w, s) { %s }\n"                                                                                    \
    "fn image(x, w) { return sin(x[:, :, None, None] * stack([w, w * w + 1], axis=2) + w[0, :, None]) }\n"      \
    "fn reverse(y, x, w, dx, dw) { return sum(grad(y, x) * dx) + sum(grad(y, w) * dw) }\n"                      \
    "fn forward(y, x, w, dx, dw) { return jvp(y, x, dx) + jvp(y, w, dw) }\n"                                    \
    "step probe(x: f64[batch, 4], w: f64[4, 4], s: sparse f64[batch, 4], dx: f64[batch, 4], dw: f64[4, 4]) {\n" \
    "  v := ones_like(v)\n"                                                                                     \
    "  y = sum(sin(f(x, w, s)))\n"                                                                              \
    "  r = reverse(y, x, w, dx, dw); f1 = forward(y, x, w, dx, dw)\n"                                           \
    "%s}\n"

static const char *const first_order = "  return y, r, f1\n";
static const char *const higher_orders = "  rr = reverse(r, x, w, dx, dw); rf = forward(r, x, w, dx, dw)\n"
                                         "  fr = reverse(f1, x, w, dx, dw); ff = forward(f1, x, w, dx, dw)\n"
                                         "  rrr = reverse(rr, x, w, dx, dw)\n"
                                         "  return y, r, f1, rr, rf, fr, ff, rrr\n";

enum { TEXT_SIZE = 2048 };

static const struct {
    const char *slope, *of;
} claims[] = {{"r", "y"}, {"f1", "y"}, {"rr", "r"}, {"rf", "r"}, {"fr", "f1"}, {"ff", "f1"}, {"rrr", "rr"}};

static const double STEP = 1e-6, TOLERANCE = 1e-6;

static void move_input(test_run *run, const char *name, const char *direction, double distance) {
    const test_tensor *x = test_input(run, name), *dx = test_input(run, direction);
    for (int64_t i = 0; i < x->count; i++) test_put(x, i, test_get(x, i) + distance * test_get(dx, i));
}

static void move_and_call(test_run *run, double distance) {
    move_input(run, "x", "dx", distance);
    move_input(run, "w", "dw", distance);
    run->call_count = 0; /* the same random numbers every time */
    test_call(run);
}

static double output(test_run *run, const char *name) {
    return test_get(test_output(run, name), 0);
}

static void check_in_way(const char *text, const char *body, test_way way) {
    test_run *run = test_open(text, way);
    double below[LKS_COUNT(claims)], above[LKS_COUNT(claims)];
    move_and_call(run, -STEP);
    for (int i = 0; i < LKS_COUNT(claims); i++) below[i] = output(run, claims[i].of);
    move_and_call(run, 2 * STEP);
    for (int i = 0; i < LKS_COUNT(claims); i++) above[i] = output(run, claims[i].of);
    move_and_call(run, -STEP);
    ck_assert_msg(output(run, "r") != 0, "%s: the case is flat, so it shows nothing", body);
    for (int i = 0; i < LKS_COUNT(claims); i++) {
        const double wanted = (above[i] - below[i]) / (2 * STEP), got = output(run, claims[i].slope);
        ck_assert_msg(fabs(got - wanted) <= TOLERANCE * (1 + fabs(wanted)),
                      "%s: with replicas=%d, %s is %.12g, and the finite difference %.12g", body, way.replicas,
                      claims[i].slope, got, wanted);
    }
    test_close(run);
}

static void write_program(char *text, const char *body, const char *ending) {
    ck_assert_int_lt(snprintf(text, TEXT_SIZE, PROGRAM, body, ending), TEXT_SIZE);
}

void test_derivatives(const char *body) {
    char text[TEXT_SIZE];
    write_program(text, body, higher_orders);
    check_in_way(text, body, (test_way){0});
    check_in_way(text, body, (test_way){.replicas = 4, .batch = 3, .optimize = true});
}

void test_compiled_derivatives(const char *body) {
    char text[TEXT_SIZE];
    write_program(text, body, first_order);
    test_run *wanted = test_open(text, (test_way){.replicas = 2});
    test_run *got = test_open(text, (test_way){.replicas = 2, .engine = &test_compiled});
    test_call(wanted);
    test_call(got);
    test_assert_same(got, wanted, 1e-10);
    test_close(got);
    test_close(wanted);
}

void test_mark_differentiated_ops(const char *body, bool *seen) {
    char text[TEXT_SIZE];
    write_program(text, body, first_order);
    test_run *run = test_open(text, (test_way){0});
    for (int op = 0; op < LKS_OP_COUNT; op++) seen[op] |= test_count_ops(run->step->graph->body, (lks_op)op) > 0;
    test_close(run);
}
