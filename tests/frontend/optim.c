/* The optimizers of optim.mir, against their formulas written out in C. */
#include "tests/helpers/run.h"
#include "tests/helpers/suite.h"

#include "support/text.h"

#include <math.h>
#include <string.h>

static const double lr = 0.125;

typedef struct {
    double p, m, v;
    int t;
} trajectory;

static void sgd(trajectory *s, double g) {
    s->p -= lr * g;
}

static void momentum(trajectory *s, double g) {
    s->m = 0.5 * s->m - lr * g;
    s->p += s->m;
}

static void nesterov(trajectory *s, double g) {
    s->m = 0.5 * s->m - lr * g;
    s->p += 0.5 * s->m - lr * g;
}

static void adagrad(trajectory *s, double g) {
    s->v += g * g;
    s->p -= lr * g / sqrt(0.1 + s->v + 1e-7);
}

static void rmsprop(trajectory *s, double g) {
    s->v = 0.9 * s->v + 0.1 * g * g;
    s->p -= lr * g / sqrt(s->v + 1e-7);
}

static void adam(trajectory *s, double g) {
    s->t++;
    s->m = 0.9 * s->m + 0.1 * g;
    s->v = 0.999 * s->v + 0.001 * g * g;
    s->p -= lr * sqrt(1 - pow(0.999, s->t)) / (1 - pow(0.9, s->t)) * s->m / (sqrt(s->v) + 1e-7);
}

static void adamw(trajectory *s, double g) {
    s->p -= lr * 0.004 * s->p;
    adam(s, g);
}

static const struct {
    const char *call;
    void (*update)(trajectory *s, double g);
} optimizers[] = {
    {"sgd(g, lr)", sgd},
    {"sgd(g, lr, momentum=0.5)", momentum},
    {"sgd(g, lr, 0.5, nesterov=true)", nesterov},
    {"adagrad(g, lr)", adagrad},
    {"rmsprop(g, lr)", rmsprop},
    {"adam(g, lr)", adam},
    {"adamw(g, lr)", adamw},
    {"lazy_adam(g, lr)", adam},
};

/* The small gradient shows where each formula has its eps. */
START_TEST(an_optimizer_follows_its_formula) {
    lks_arena arena = {0};
    test_run *run =
        test_open(lks_format(&arena,
                             "import optim\nparam w = f32([1, 0.01]); param wide = f64([1, 0.01]); param stem = 7.0\n"
                             "step train(lr: f32 = 0.125) {\n"
                             "  g = grads(f64(sum(w ** 3) + stem) + sum(wide ** 3), frozen=[\"stem\"]); optim.%s }",
                             optimizers[_i].call),
                  (test_way){.replicas = 2, .optimize = true});
    trajectory s[2] = {{.p = 1}, {.p = 0.01}};
    for (int call = 0; call < 3; call++) {
        test_call(run);
        for (int k = 0; k < 2; k++) optimizers[_i].update(&s[k], 3 * s[k].p * s[k].p);
        test_assert_numbers(test_variable(run, "w"), 1e-6, TEST_NUMBERS(s[0].p, s[1].p));
        test_assert_numbers(test_variable(run, "wide"), 1e-8, TEST_NUMBERS(s[0].p, s[1].p));
    }
    test_assert_numbers(test_variable(run, "stem"), 0, TEST_NUMBERS(7));
    test_close(run);
    lks_arena_release(&arena);
}

/* Of two params with one gradient, `a.w` has the first group's rate and a decay, and `a.b` the other rate and none. */
START_TEST(rates_and_decay_go_by_group) {
    lks_arena arena = {0};
    const char *call = optimizers[_i].call;
    test_run *run = test_open(
        lks_format(
            &arena,
            "import optim\nfn a() { param w = 2.0; param b = 2.0; return w + b }\n"
            "step train(rate: f32 = 0.125) { g = grads(3 * a()); lr = [[\"*.w\", 2 * rate], [\"a.w\", 9], rate]\n"
            "  optim.%.*s, weight_decay=[[[\"*.b\"], 0], 0.5]) }",
            (int)strlen(call) - 1, call),
        (test_way){0});
    const bool decoupled = optimizers[_i].update == adamw;
    void (*update)(trajectory *, double) = decoupled ? adam : optimizers[_i].update;
    trajectory w = {.p = 2}, b = {.p = 2};
    for (int step = 0; step < 2; step++) {
        test_call(run);
        const double before = w.p;
        update(&w, decoupled ? 3 : 3 + 0.5 * before);
        w.p = before + 2 * (w.p - before) - (decoupled ? 2 * lr * 0.5 * before : 0);
        update(&b, 3);
        test_assert_numbers(test_variable(run, "a.w"), 1e-6, TEST_NUMBERS(w.p));
        test_assert_numbers(test_variable(run, "a.b"), 1e-6, TEST_NUMBERS(b.p));
    }
    test_close(run);
    lks_arena_release(&arena);
}

/* Row 0 has a gradient in both calls, row 1 only in the first, and row 2 never. */
START_TEST(lazy_adam_leaves_rows_without_a_gradient) {
    test_run *run = test_open("import optim\nparam w = ones([3, 2])\n"
                              "step train(ids: i32[batch]) { optim.lazy_adam(grads(sum(take(w, ids)[:, 0])), 0.125) }",
                              (test_way){.replicas = 2, .batch = 2});
    trajectory twice = {.p = 1}, once = {.p = 1};
    test_set(test_input(run, "ids"), TEST_NUMBERS(0, 1));
    test_call(run);
    test_set(test_input(run, "ids"), TEST_NUMBERS(0, 0));
    test_call(run);
    adam(&once, 1);
    adam(&twice, 1);
    adam(&twice, 2);
    test_assert_numbers(test_variable(run, "w"), 1e-6, TEST_NUMBERS(twice.p, 1, once.p, 1, 1, 1));
    test_assert_numbers(test_variable(run, "lazy_adam.m.w"), 1e-6, TEST_NUMBERS(twice.m, 0, once.m, 0, 0, 0));
    test_close(run);
}

START_TEST(patterns_choose_params) {
    test_run *run = test_open(
        "fn layer() { param b = 1.0; param beta = 1.0; return b + beta }\n"
        "step main() { loss = layer(name=\"q\") + layer(name=\"k\") + layer(name=\"v[0]\"); g = grads(loss)\n"
        "  y = [len(grads(loss, only=\"*.b\")), len(grads(loss, only=\"q.b\")), len(grads(loss, only=\"v[0].\")),\n"
        "       len(grads(loss, frozen=[\"[qk].*\", \"*.beta\"])), len(subset(g, \"?.b*\", frozen=\"k.beta\")),\n"
        "       len(params(frozen=\"q.\"))]; return y }",
        (test_way){0});
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 0, TEST_NUMBERS(3, 2, 2, 1, 3, 4));
    test_close(run);
}

START_TEST(clipping_takes_the_norm_of_all_gradients) {
    test_run *run = test_open(
        "import optim\nparam a = 0.0; param b = 0.0\n"
        "step main() { g = grads(3 * a + 4 * b)\n"
        "  y = [v for p, v in optim.clip_by_global_norm(g, 1)] + [v for p, v in optim.clip_by_global_norm(g, 6)]\n"
        "  return y }",
        (test_way){0});
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 1e-6, TEST_NUMBERS(.6, .8, 3, 4));
    test_close(run);
}

START_TEST(the_loss_scale_halves_and_doubles) {
    test_run *run =
        test_open("import optim\nparam w = 0.0\n"
                  "step main(x: f32) { g, finite = optim.scaled_grads(w * x, initial=8, growth_steps=2)\n"
                  "  if finite { optim.sgd(g, 1) }\n"
                  "  y = [w, variable(\"scaled_grads.scale\"), f32(variable(\"scaled_grads.good\"))]; return y }",
                  (test_way){.replicas = 2});
    static const double calls[][4] = {{1, -1, 8, 1}, {1e38, -1, 4, 0}, {1, -2, 4, 1}, {1, -3, 8, 0}, {NAN, -3, 4, 0}};
    for (int i = 0; i < LKS_COUNT(calls); i++) {
        test_set(test_input(run, "x"), calls[i], 1);
        test_call(run);
        test_assert_numbers(test_output(run, "y"), 0, calls[i] + 1, 3);
    }
    test_close(run);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("frontend_optim");
    TCase *cases = tcase_create("optim");
    tcase_add_loop_test(cases, an_optimizer_follows_its_formula, 0, LKS_COUNT(optimizers));
    tcase_add_loop_test(cases, rates_and_decay_go_by_group, 0, LKS_COUNT(optimizers));
    tcase_add_test(cases, lazy_adam_leaves_rows_without_a_gradient);
    tcase_add_test(cases, patterns_choose_params);
    tcase_add_test(cases, clipping_takes_the_norm_of_all_gradients);
    tcase_add_test(cases, the_loss_scale_halves_and_doubles);
    suite_add_tcase(suite, cases);
    return suite;
}
