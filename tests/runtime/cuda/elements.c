/* The kernels between a mixed-precision step's products, on the simulated GPU: the hardware's conversions, the special
 * function unit, and how few passes they make over memory. */
#include "support/text.h"
#include "tests/helpers/command.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <string.h>

static const test_way on_gpu = {.engine = &test_compiled, .devices = "gpu:0", .replicas = 1};

static void save_model(const char *text) {
    test_data_save("m.mir", text, strlen(text));
}

/* An odd number of elements is rounded one by one. */
static const char *const conversions =
    "step s(x: f32[8192], h: f16[2048]) { a, b, c, d = bf16(x), f16(x), bf16(x[1:]), f16(x[1:])\n"
    "e = f32(h); return a, b, c, d, e }";

/* Every exponent, with last places that are odd and even, and lower bits at and beside the ties of both types. */
static test_run *convert(test_way way) {
    static const uint32_t lower[] = {0, 1, 0x1000, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xF000};
    test_run *run = test_open(conversions, way);
    const test_tensor *x = test_input(run, "x"), *h = test_input(run, "h");
    for (uint32_t at = 0; at < x->count; at++)
        ((uint32_t *)x->data)[at] = at >> 4 << 23 | (at & 8 ? 0x7F0000 : 0x20000) | lower[at & 7];
    for (uint32_t at = 0; at < h->count; at++) ((uint16_t *)h->data)[at] = (uint16_t)(at << 5 | (at & 3));
    test_call(run);
    return run;
}

START_TEST(conversions_round_as_the_interpreter_does) {
    test_knob("CAPABILITY", _i ? "7.5" : "9.0");
    test_run *got = convert(on_gpu), *wanted = convert((test_way){0});
    test_assert_same_bits(got, wanted);
    test_close(got);
    test_close(wanted);
}

static const char *const functions = "step s(x: H[2048]) { z = f32(x)\n"
                                     "a, b, c, d = H(exp(z)), H(tanh(z)), sigmoid(x), H(erf(z))\n"
                                     "e, f, g = H(sqrt(z)), H(rsqrt(z)), H(z / z[::-1])\n"
                                     "return a, b, c, d, e, f, g }";

static const char *with_half(lks_arena *arena, const char *text, lks_dtype half) {
    lks_text filled = {.arena = arena};
    for (; *text; text++)
        *text == 'H' ? lks_append(&filled, "%s", lks_dtype_text(half)) : lks_append(&filled, "%c", *text);
    return filled.chars;
}

static test_run *estimate(const char *text, test_way way) {
    static const double extremes[] = {0, INFINITY, -INFINITY, NAN, 88, -87, 89, -104, 60000, -60000};
    test_run *run = test_open(text, way);
    const test_tensor *x = test_input(run, "x");
    for (int64_t at = 0; at < x->count; at++)
        test_put(x, at, at < LKS_COUNT(extremes) ? extremes[at] : (at % 2 ? 1 : -1) * exp2(-14 + (double)at / 100));
    test_call(run);
    return run;
}

/* An error of 2^-16 can only tip a result that is next to a tie, so few differ, and by one place. */
START_TEST(estimates_are_lost_in_the_rounding) {
    lks_arena arena = {0};
    const char *text = with_half(&arena, functions, _i ? LKS_F16 : LKS_BF16);
    const double place = _i ? 0x1p-10 : 0x1p-7, least = _i ? 0x1p-24 : 0x1p-126;
    test_run *got = estimate(text, on_gpu), *wanted = estimate(text, (test_way){0});
    for (int i = 0; i < got->outputs.count; i++) {
        int differing = 0;
        for (int64_t at = 0; at < got->outputs.items[i].count; at++) {
            const double a = test_get(&got->outputs.items[i], at), b = test_get(&wanted->outputs.items[i], at);
            if (a == b || (isnan(a) && isnan(b))) continue;
            ck_assert_msg(fabs(a - b) <= fmax(place * fabs(b), least), "output %d has %g for %g", i, a, b);
            differing += fabs(b) > least;
        }
        ck_assert_int_le(differing, 8);
    }
    test_close(got);
    test_close(wanted);
    lks_arena_release(&arena);
}

static const struct {
    const char *value, *flags;
    bool estimated;
} uses[] = {
    {"bf16(1 + 2 * exp(f32(x)))", "", true},
    {"bf16(1 + 2 * exp(f32(x)))", "--exact", false},
    {"1 + 2 * exp(f32(x))", "", false},
    {"bf16(floor(f32(x) / 3))", "", false},
    {"bf16(log(1 - sigmoid(f32(x))))", "", false},
    {"sum(exp(f32(x) - 1))", "--precision mixed_bf16", true},
    {"sum(tanh(f32(x) - 1))", "--precision mixed_bf16", false},
};

START_TEST(only_what_a_half_type_hides_is_estimated) {
    lks_arena arena = {0};
    save_model(lks_format(&arena, "step s(x: bf16[64]) { y = %s; return y }", uses[_i].value));
    const char *source = test_command_text("compile m.mir --emit cuda %s", uses[_i].flags);
    ck_assert_int_eq(strstr(source, "estimate::") != NULL, uses[_i].estimated);
    lks_arena_release(&arena);
}

static const char *const loss = "import nn\nstep s(x: bf16[batch, WORDS], y: i32[batch]) { z = f32(x)\n"
                                "loss = nn.cross_entropy(z, y); g = bf16(grad(sum(loss), z)); return loss, g }";

static const struct {
    const char *text, *shows; /* words of its source for sm_90 */
    int64_t batch;
} sweeps[] = {
    {"const WORDS = 12296\n", "stash +", 2},
    {"const WORDS = 768\n", "bool in[", 3},
    /* Two operands of unlike types, one element at a time. */
    {"step s(a: bf16[batch, 4099], b: f32[batch, 4099]) { z = f32(a) * b\n"
     "y = z - max(z, axis=1, keepdims=true); return y }",
     "(stash + 8208)", 2},
    /* Three sweeps, with totals from two launches that merge. */
    {"step s(x: f32[batch, 64]) { d = x - mean(x, axis=0); y = d * rsqrt(mean(d * d, axis=0)); return y }",
     "if (on) EACH(4) own1[l]", 1 << 14},
    /* Blocks share each column. One launch merges their partials, and the second sweep reads `g` back. */
    {"step s(a: bf16[batch, 256], b: bf16[batch, 256]) { g = a * b\n"
     "y = bf16(f32(g) - mean(f32(g), axis=0) * 3); return g, y }",
     "run0[", 1 << 14},
};

START_TEST(later_sweeps_take_what_the_first_kept) {
    lks_arena arena = {0};
    const char *text = lks_format(&arena, "%s%s", sweeps[_i].text, strstr(sweeps[_i].text, "step") ? "" : loss);
    save_model(text);
    test_assert_holds(
        test_command_text("compile m.mir --emit cuda --devices gpu:0 --arch sm_90 --batch %d", (int)sweeps[_i].batch),
        sweeps[_i].shows);
    test_way way = on_gpu;
    way.capacity = sweeps[_i].batch;
    way.batch = way.capacity < 601 ? way.capacity : 601;
    test_run *got = test_open(text, way), *wanted = test_open(text, test_reference(way));
    test_call(got);
    test_call(wanted);
    test_assert_same(got, wanted, 0x1p-7);
    test_close(got);
    test_close(wanted);
    lks_arena_release(&arena);
}

/* The mean is far from zero, and the first row of each image is far from that. */
static test_run *normalise(test_way way) {
    way.batch = 2;
    test_run *run = test_open("step s(x: f16[batch, 8, 9, 2]) {\n"
                              "y, mean, variance = batch_norm_training(f32(x), ones([2]), zeros([2]), 1e-5)\n"
                              "return mean, variance }",
                              way);
    const test_tensor *x = test_input(run, "x");
    for (int64_t at = 0; at < x->count; at++) test_put(x, at, (at % 144 < 18 ? 980 : 1000) + 4 * test_random("x", at));
    test_call(run);
    return run;
}

START_TEST(moments_of_one_pass_do_not_cancel) {
    test_run *got = normalise(on_gpu), *wanted = normalise((test_way){0});
    test_assert_same(got, wanted, 1e-5);
    test_close(got);
    test_close(wanted);
}

/* Small whole numbers tie often, and the first must win. */
static test_run *pool(test_way way) {
    way.batch = 2;
    test_run *run =
        test_open("step s(x: bf16[batch, 6, 6, 8]) { z = f32(x); y = max_pool(relu(z - 1), 3, 2, \"same\")\n"
                  "g = grad(sum(y * y), z); return y, g }",
                  way);
    const test_tensor *x = test_input(run, "x");
    for (int64_t at = 0; at < x->count; at++) test_put(x, at, floor(4 * test_random("x", at)));
    test_call(run);
    return run;
}

START_TEST(a_pool_keeps_its_winners) {
    test_run *got = pool(on_gpu), *wanted = pool((test_way){0});
    test_assert_same(got, wanted, 0);
    test_close(got);
    test_close(wanted);
}

/* At the capacity, the tensors are large enough to be computed again for the gradient. */
START_TEST(a_residual_block_trains_as_in_the_interpreter) {
    const char *text = "import nn, optim\n"
                       "fn normed(x) { return nn.batch_norm(nn.conv(x, 8, 1, bias=false), true) }\n"
                       "step s(x: f32[batch, 8, 8, 8]) { h = relu(normed(x, name=\"a\") + normed(x, name=\"b\"))\n"
                       "h = relu(h + normed(nn.gelu(h, true), name=\"c\"))\n"
                       "optim.sgd(grads(mean(nn.conv(h, 8, 1) * x)), 1) }";
    test_way way = on_gpu;
    way.precision = LKS_BF16, way.batch = 2, way.capacity = 512;
    test_compare(text, way, 0x1p-7);
}

/* `passes` are those of our own kernels, over a half tensor of so many `elements`. */
static const struct {
    const char *inputs, *body;
    double elements, passes;
    int replicas;
} traffic[] = {
    {"x: f32[batch, 16, 8], y: i32[batch, 16]", "l = nn.cross_entropy(nn.dense(x, 50304, bias=false), y)", 16 * 50304,
     2, 1},
    {"x: f32[batch, 1024, 8]", "l = nn.dense(nn.gelu(nn.dense(x, 1024, name=\"a\"), approximate=true), 8)", 1024 * 1024,
     5, 1},
    {"x: f32[batch, 64, 64, 8]", "l = nn.conv(relu(normed(x, name=\"a\")), 8, 1)", 64 * 64 * 512, 8, 1},
    /* An all-reduce comes between the sums of the gradient and its last pass. */
    {"x: f32[batch, 64, 64, 8]",
     "l = nn.conv(relu(normed(nn.conv(relu(normed(x, name=\"a\")), 8, 1, name=\"b\"), name=\"c\")), 8, 1)",
     64 * 64 * 512, 16, 2},
    {"x: f32[batch, 64, 64, 8]",
     "h = relu(normed(x, name=\"a\") + normed(x, name=\"b\"))\n"
     "l = nn.conv(relu(h + normed(nn.conv(h, 8, 1, name=\"c\"), name=\"d\")), 8, 1, name=\"e\")",
     64 * 64 * 512, 27, 1},
    {"x: f32[batch, 64, 64, 8]", "l = nn.conv(max_pool(relu(normed(x, name=\"a\")), 3, 2, \"same\"), 8, 1)",
     64 * 64 * 512, 6, 1},
};

START_TEST(kernels_make_few_passes) {
    lks_arena arena = {0};
    save_model(lks_format(&arena,
                          "import nn, optim\n"
                          "fn normed(x) { return nn.batch_norm(nn.conv(x, 512, 1, bias=false), true) }\n"
                          "step s(%s) { %s\noptim.sgd(grads(mean(l * l)), 0.1) }",
                          traffic[_i].inputs, traffic[_i].body));
    const json_t *plan = test_command_json(
        "compile m.mir --emit plan --json --batch %d --replicas %d --arch sm_90 --precision mixed_bf16",
        64 * traffic[_i].replicas, traffic[_i].replicas);
    const json_t *events = json_object_get(plan, "events");
    double bytes = 0;
    for (size_t i = 0; i < json_array_size(events); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(events, i), "kind")), "launch") == 0)
            bytes += json_number_value(json_object_get(json_array_get(events, i), "bytes"));
    ck_assert_double_eq_tol(bytes / (2 * 64 * traffic[_i].elements), traffic[_i].passes + 0.25, 0.25);
    lks_arena_release(&arena);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_elements");
    TCase *all = tcase_create("all");
    tcase_add_checked_fixture(all, test_command_begin, test_command_end);
    tcase_add_loop_test(all, conversions_round_as_the_interpreter_does, 0, 2);
    tcase_add_loop_test(all, estimates_are_lost_in_the_rounding, 0, 2);
    tcase_add_loop_test(all, only_what_a_half_type_hides_is_estimated, 0, LKS_COUNT(uses));
    tcase_add_loop_test(all, later_sweeps_take_what_the_first_kept, 0, LKS_COUNT(sweeps));
    tcase_add_test(all, moments_of_one_pass_do_not_cancel);
    tcase_add_test(all, a_pool_keeps_its_winners);
    tcase_add_test(all, a_residual_block_trains_as_in_the_interpreter);
    tcase_add_loop_test(all, kernels_make_few_passes, 0, LKS_COUNT(traffic));
    suite_add_tcase(suite, all);
    return suite;
}
