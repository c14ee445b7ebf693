/* A tile prefetches in a burst before its loop, or paced through it. Slow misses or wide vectors ask for the second. */
#include "compiler/cpu_code.h"
#include "tests/backends/only_kernel.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <stdlib.h>
#include <string.h>

/* Both factors and the epilogue's input are too large for any CPU's cache. */
static const char source[] = "step s(x: f32[batch, 500], g: f32[batch, 600], w: f32[500, 600]) {\n"
                             "  y = w - (transpose(x) @ g) / 100\n"
                             "  return y\n"
                             "}";
enum { CAPACITY = 1100 };

static const char *const instruction_sets[] = {"avx512", "avx2", "neon"};

/* Counts the prefetches in the basic blocks that have no FMA, and in those that have. */
static void count_prefetches(char *llvm, int counts[2]) {
    for (char *block = llvm, *end = NULL; (end = strstr(block, "\n\n")); block = end + 1) {
        *end = '\0';
        const bool in_tile = strstr(block, "@llvm.fmuladd") != NULL;
        for (const char *at = block; (at = strstr(at, "call void @llvm.prefetch")); at++) counts[in_tile]++;
    }
}

START_TEST(the_cpu_chooses_the_mechanism) {
    const only_kernel only = lower_only_kernel(source, CAPACITY);
    lks_plan_options options = {
        .cpu = cpu_called(instruction_sets[_i / 2]), .capacity = CAPACITY, .replicas = 1, .threads = 1};
    options.cpu.slow_misses = _i % 2;
    const bool paced = options.cpu.slow_misses || strcmp(options.cpu.name, "avx512") == 0;
    const lks_generator *generator = NULL;
    lks_blob llvm = {0};
    ck_assert_int_eq(lks_load_generator(&generator, NULL), LKS_OK);
    const lks_plan *plan = lks_make_plan(&only.run->arena, only.run->step->graph, &options);
    ck_assert_int_eq(generator->compile(plan, 0, LKS_CODE_LLVM, &llvm, NULL), LKS_OK);
    int counts[2] = {0};
    count_prefetches(llvm.bytes, counts);
    ck_assert_int_gt(counts[paced], 0);
    ck_assert_int_eq(counts[!paced], 0);
    ck_assert_int_eq(strstr(plan->codes.items[0].text, "paced") != NULL, paced);
    free(llvm.bytes);
    test_close(only.run);
}

static const char *const tunings[] = {"avx512-amd", "avx512-intel", "avx2", "neon"};

START_TEST(each_mechanism_gives_the_product) {
    const lks_cpu cpu = cpu_called(tunings[_i]);
    if (!lks_runs_here(&cpu)) return;
    test_compare(source, (test_way){.engine = &test_compiled, .cpu = tunings[_i], .batch = 9, .capacity = CAPACITY},
                 1e-5);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("prefetches");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, the_cpu_chooses_the_mechanism, 0, 2 * LKS_COUNT(instruction_sets));
    tcase_add_loop_test(all, each_mechanism_gives_the_product, 0, LKS_COUNT(tunings));
    suite_add_tcase(suite, all);
    return suite;
}
