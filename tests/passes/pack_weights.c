/* Which weights are packed ahead of their products, and which values a prologue keeps. */
#include "passes/memory/prologue.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#define W "param w = normal([320, 256]) / 16\n"
#define RECURRENT(w) "for t in 0..3 { x = tanh((x @ " w ") @ transpose(" w ") / 4) }\n"

static const struct {
    const char *text;
    int64_t batch;
    int packed, kept;
    double tolerance;
} examples[] = {
    {W "step s(x: f32[batch, 320]) { y = relu(x @ w + 1); return y }", 21, 1, 1, 1e-5},
    {W "step s(x: f32[batch, 320]) {" RECURRENT("w") "return x }", 13, 2, 2, 1e-4},
    /* It changes in each call, so it is packed once in each. */
    {W "step s(x: f32[batch, 320]) {" RECURRENT("w") "w := w * 0.5; return x }", 13, 2, 0, 1e-4},
    {"step s(x: bf16[batch, 2, 330], w: bf16[288, 330]) {\n"
     "  y = x @ transpose(w) / 64 + x * x @ transpose(w) / 64 + abs(x) @ transpose(w) / 64; return y }",
     9, 1, 0, 2e-2},
    {"param w = normal([3, 128, 192]) / 9\n"
     "step s(x: f32[batch, 3, 128]) { y = transpose(transpose(x, [1, 0, 2]) @ w, [1, 0, 2]); return y }",
     10, 1, 1, 1e-5},
    /* One use, too many rows, and a weight that most of the step streams. */
    {"step s(x: f32[batch, 320], w: f32[320, 256]) { y = x @ w / 9; return y }", 21, 0, 0, 1e-5},
    {W "step s(x: f32[batch, 5, 320]) { y = x @ w; return y }", 60, 0, 0, 1e-5},
    {W "step s(x: f32[batch, 20, 320]) { y = x @ w; z = x[:, 0] @ w; return y, z }", 2, 0, 0, 1e-5},
    /* Out of a branch in a loop. */
    {"param v = uniform([40])\n"
     "step s(x: f32[batch, 40]) { for t in 0..3 { if sum(x) < 1e6 { x = cumsum(x * cumsum(v, axis=0), axis=1) / 99 } "
     "}\n"
     "  return x }",
     4, 0, 1, 1e-5},
    /* A result, what follows the call, and a mere broadcast. */
    {"param v = uniform([40])\n step s(x: f32[batch, 40]) { e = exp(v); y = x * e; return y, e }", 4, 0, 0, 1e-5},
    {"param v = uniform([40])\n step s(x: f32[batch, 40]) { y = x * exp(v * uniform([40])); return y }", 4, 0, 0, 1e-5},
    {"param v = uniform([40])\n step s(x: f32[40]) { y = update(zeros([50, 40]) + v, 3, x); return y }", 1, 0, 0, 1e-5},
};

START_TEST(they_are_found_and_give_the_same) {
    test_run *run = test_open(examples[_i].text, (test_way){.engine = &test_compiled, .batch = examples[_i].batch});
    ck_assert_int_eq(test_count_ops(run->step->graph->body, LKS_OP_COPY), examples[_i].packed);
    const lks_split_step parts =
        lks_split_off_prologue(run->step, &(lks_pass_options){.fuse = true, .capacity = examples[_i].batch});
    ck_assert_int_eq(parts.prologue ? test_count_ops(parts.prologue->graph->body, LKS_OP_STORE) : 0, examples[_i].kept);
    test_close(run);
    test_compare(examples[_i].text,
                 (test_way){.engine = &test_compiled,
                            .replicas = 1 + _i % 2,
                            .threads = 2,
                            .cpu = _i % 3 == 1 ? test_cpu(1) : NULL,
                            .batch = examples[_i].batch - (examples[_i].batch > 1),
                            .capacity = examples[_i].batch},
                 examples[_i].tolerance);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pack_weights");
    TCase *all = tcase_create("all");
    test_add_costly_loop(all, they_are_found_and_give_the_same, LKS_COUNT(examples));
    suite_add_tcase(suite, all);
    return suite;
}
