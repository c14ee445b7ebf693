/* Products of half types read them from memory as they are, in every layout and on every instruction set. The inputs
 * are small whole numbers, so a sum is exact in any order. */
#include "tests/backends/exact_products.h"
#include "tests/backends/only_kernel.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <string.h>

/* H is the half type. The last item of an input's fixed axes is NaN if the product cuts it off. */
static const struct {
    const char *inputs, *product;
    const char *shows; /* words of its schedule with vdpbf16ps */
} products[] = {
    {"x: H[batch, 64], w: H[64, 128]", "x @ w", "2 at once"},
    {"x: H[batch, 38], w: H[38, 54]", "x[:, :-1] @ w[:-1, :-1]", "right packed"},
    {"x: H[4, 38], w: H[38, 65]", "x[:-1, :-1] @ w[:-1, :-1]", "2 at once"},
    {"x: H[batch, 76], w: H[71, 76]", "x[:, :-1] @ transpose(w[:-1, :-1])", "in groups of 2, along axis 2"},
    {"x: H[batch, 51], w: H[batch, 301]", "transpose(x[:, :-1]) @ w[:, :-1]", "left packed"},
    {"x: H[40, 51], w: H[batch, 40]", "transpose(x) @ transpose(w)", "2 at once"},
    {"x: H[batch, 60], w: H[30, 80]", "x[:, ::-2] @ w[:, ::2]", "left packed"},
    {"x: H[batch, 3, 9, 8], w: H[batch, 19, 3, 8]", "x @ transpose(w, [0, 2, 3, 1])", "2 at once"},
    {"x: H[9, 40], w: H[3, 20, 64, 2]", "einsum(\"rkp,nkcp->rnc\", [reshape(x, [9, 20, 2]), w])", "2 at once"},
    {"x: H[14, 4602], w: H[4602, 66]", "f32(x[:-1, :-1]) @ f32(w[:-1, :-1])", "depth blocks"},
    {"x: H[4602, 14], w: H[66, 4602]", "transpose(f32(w[:-1, :-1]) @ f32(x[:-1, :-1]))", "runs of"},
    {"x: H[8301, 12], w: H[8301, 32]", "transpose(f32(x)) @ f32(w)", "runs of"},
    {"x: f32[batch, 37], w: H[37, 64]", "x @ f32(w)", "one by one"},
    {"x: H[batch, 37], w: f32[37, 64]", "f32(x) @ w", "left packed"},
    {"x: H[batch, 9, 9, 3], w: H[3, 3, 3, 24]", "conv2d(x, w)", "2 at once"},
    {"x: H[batch, 9, 9, 12], w: H[batch, 7, 7, 40]", "grad(sum(conv2d(x, u) * w), u)", "left packed"},
    {"x: H[3, 3, 24, 18], w: H[batch, 5, 5, 18]", "grad(sum(conv2d(v, x, stride=2) * w), v)", NULL},
};

static const char *program(lks_arena *arena, int number, const char *half) {
    const char *text = lks_format(arena,
                                  "step s(%s) {\n u = zeros([3, 3, 12, 40], H); v = zeros([%s, 11, 11, 24], H)\n"
                                  " y = %s\n return y\n}",
                                  products[number].inputs, strstr(products[number].inputs, "batch") ? "batch" : "1",
                                  products[number].product);
    lks_text filled = {.arena = arena};
    for (const char *c = text; *c; c++) *c == 'H' ? lks_append(&filled, "%s", half) : lks_append(&filled, "%c", *c);
    return filled.chars;
}

START_TEST(a_product_is_exact) {
    lks_arena arena = {0};
    assert_exact(program(&arena, _i, "bf16"), (test_way){.batch = 37, .threads = 2});
    if (strstr(products[_i].inputs, "batch")) assert_exact(program(&arena, _i, "bf16"), (test_way){.batch = 3});
    lks_arena_release(&arena);
}

START_TEST(a_widened_product_is_exact) {
    lks_arena arena = {0};
    int count = 1;
    while (test_cpu(count)) count++;
    assert_exact(program(&arena, _i, "f16"), (test_way){.batch = 37, .cpu = test_cpu(_i % count)});
    assert_exact(program(&arena, _i, "bf16"), (test_way){.batch = 3, .cpu = test_cpu((_i + 1) % count)});
    lks_arena_release(&arena);
}

/* A widened copy would be a second kernel. */
START_TEST(a_product_is_one_kernel) {
    if (!products[_i].shows) return;
    lks_arena arena = {0};
    const only_kernel only = lower_only_kernel(program(&arena, _i, "bf16"), CAPACITY);
    const lks_cpu cpu = cpu_called("avx512_bf16-amd");
    lks_schedule schedule = {.kernel = only.kernel, .cpu = &cpu, .cycles = INFINITY, .split_axis = -1};
    lks_choose_tiles(&schedule);
    lks_share_work(&schedule, (lks_thread_set){.count = 1}, 1);
    const char *key = key_of(&schedule);
    ck_assert_msg(strstr(key, products[_i].shows), "%.1000s", strstr(key, "sum order"));
    test_close(only.run);
    lks_arena_release(&arena);
}

/* With a small cache, this has more sums than the scratch keeps between blocks of the depth. */
START_TEST(many_rows_are_summed_in_parts) {
    const char *text = "step s(x: f16[1100, 1100], w: f16[1100, 128]) { y = f32(x) @ f32(w); return y }";
    const only_kernel only = lower_only_kernel(text, 1);
    const lks_cpu cpu = cpu_called("sse2");
    if (lks_runs_here(&cpu)) {
        ck_assert_int_gt(schedule_on(only.kernel, &cpu, 1).tiling->kept_strips, 0);
        assert_exact(text, (test_way){.cpu = cpu.name});
    }
    test_close(only.run);
}

static test_run *convert_all_bits(const char *text, test_way way) {
    test_run *run = test_open(text, way);
    const test_tensor *x = test_input(run, "x");
    /* Every bf16 and f16; and as f32, each with the lower halves that lie at and beside their ties. */
    static const uint32_t lower[] = {0, 1, 0x1000, 0x3000, 0x7FFF, 0x8000, 0x8001};
    for (uint32_t at = 0; at < x->count; at++)
        if (x->type.dtype == LKS_F32)
            ((uint32_t *)x->data)[at] = at << 16 | lower[at >> 16];
        else
            ((uint16_t *)x->data)[at] = (uint16_t)at;
    test_call(run);
    return run;
}

/* Only the first may take an instruction that flushes subnormal numbers. */
static const char *const conversions[] = {
    "step s(x: f32[458752]) { y = bf16(where(abs(x) > 1e-30, x * 2, 0)); return y }",
    "step s(x: f32[458752]) { y, z = bf16(x), f16(x); return y, z }",
    "step s(x: f16[65536]) { y, z = f32(x), f32(relu(-x)); return y, z }",
    "step s(x: bf16[65536]) { y, z = f32(x), abs(x); return y, z }",
};

START_TEST(instructions_convert_as_the_interpreter_does) {
    test_run *wanted = convert_all_bits(conversions[_i], (test_way){0});
    for (int i = -1; i < 0 || test_cpu(i); i++) {
        test_run *got =
            convert_all_bits(conversions[_i], (test_way){.engine = &test_compiled, .cpu = i < 0 ? NULL : test_cpu(i)});
        test_assert_same(got, wanted, 0);
        test_close(got);
    }
    test_close(wanted);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("halves");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, a_product_is_one_kernel, 0, LKS_COUNT(products));
    test_add_costly_loop(all, a_product_is_exact, LKS_COUNT(products));
    test_add_costly_loop(all, a_widened_product_is_exact, LKS_COUNT(products));
    tcase_add_test(all, many_rows_are_summed_in_parts);
    tcase_add_loop_test(all, instructions_convert_as_the_interpreter_does, 0, LKS_COUNT(conversions));
    suite_add_tcase(suite, all);
    return suite;
}
