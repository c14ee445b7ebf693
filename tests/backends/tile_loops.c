/* The assembly of the innermost loops of tiles, for the instruction sets that are not timed. */
#include "compiler/cpu_code.h"
#include "tests/backends/only_kernel.h"
#include "tests/helpers/suite.h"

#include <stdlib.h>
#include <string.h>

enum { CAPACITY = 64 };

static const struct {
    const char *cpu, *inputs, *product;
    const char *multiplies; /* the instruction */
    int least;              /* of it in the longest loop */
} cases[] = {
    {"neon", "x: f32[batch, 28, 28, 1], w: f32[3, 3, 1, 32]", "conv2d(x, w)", "\tfmla", 20},
    {"neon", "x: f32[batch, 34, 34, 3], w: f32[3, 3, 3, 16]", "conv2d(x, w)", "\tfmla", 20},
    {"neon", "x: f32[batch, 200], w: f32[batch, 96]", "transpose(x) @ w", "\tfmla", 20},
    {"neon_bf16", "x: bf16[batch, 200], w: bf16[200, 96]", "x @ w", "\tbfmmla", 24},
    {"neon_bf16", "x: bf16[batch, 200], w: bf16[batch, 64]", "transpose(x) @ w", "\tbfmmla", 24},
    {"amx", "x: bf16[batch, 2000], w: bf16[2000, 96]", "x @ w", "\ttdpbf16ps", 4},
};

static int count(const char *text, const char *word) {
    int found = 0;
    for (; (text = strstr(text, word)); text++) found++;
    return found;
}

START_TEST(sums_stay_in_registers) {
    lks_arena arena = {0};
    const only_kernel only = lower_only_kernel(
        lks_format(&arena, "step s(%s) { y = %s; return y }", cases[_i].inputs, cases[_i].product), CAPACITY);
    const lks_plan_options options = {
        .cpu = cpu_called(cases[_i].cpu), .capacity = CAPACITY, .replicas = 1, .threads = 1};
    const lks_generator *generator = NULL;
    lks_blob code = {0};
    ck_assert_int_eq(lks_load_generator(&generator, NULL), LKS_OK);
    const lks_plan *plan = lks_make_plan(&only.run->arena, only.run->step->graph, &options);
    ck_assert_int_eq(generator->compile(plan, 0, LKS_CODE_ASSEMBLY, &code, NULL), LKS_OK);
    const int tile_kernels = options.cpu.bf16 == LKS_BF16_AMX;
    ck_assert(count(code.bytes, "ldtilecfg") == tile_kernels && count(code.bytes, "tilerelease") == tile_kernels);
    int most = 0;
    for (const char *at = code.bytes, *next = NULL; at && (at = strstr(at, "\n.LBB")); at = next) {
        /* A loop of one block ends where its label comes again. */
        const char *label = lks_format(&arena, "\t%.*s\n", (int)strcspn(at + 1, ":"), at + 1), *end = strstr(at, label);
        next = strstr(at + 1, "\n.LBB");
        if (!end || (next && end > next)) continue;
        const char *loop = lks_format(&arena, "%.*s", (int)(end - at), at);
        const int multiplies = count(loop, cases[_i].multiplies);
        if (multiplies > most) most = multiplies;
        ck_assert_msg(!multiplies || !(strstr(loop, "[sp") || strstr(loop, "tilestored")), "%.3000s", loop);
    }
    ck_assert_int_ge(most, cases[_i].least);
    free(code.bytes);
    test_close(only.run);
    lks_arena_release(&arena);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("tile_loops");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, sums_stay_in_registers, 0, LKS_COUNT(cases));
    suite_add_tcase(suite, all);
    return suite;
}
