/* NVIDIA's own compiler on the generated code. It needs no GPU. */
#include "compiler/cuda_code.h"
#include "compiler/listing.h"
#include "passes/passes.h"
#include "tests/helpers/api.h"
#include "tests/helpers/op_tables.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"

#include <dlfcn.h>
#include <elf.h>
#include <glob.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* More would leave room for only one block on a multiprocessor. */
enum { MOST_REGISTERS = 128 };

static const char *const architectures[] = {"arch=sm_80", "arch=sm_90"};
static glob_t programs, benchmarks, exact_models;

/* The report comes from making a cubin, which fails if a kernel has more than 48 KB of shared memory. */
static char *compile(lks_model *model, const char *step, const char *const *options) {
    char *report = NULL;
    ASSERT_OK(lks_model_emit(model, step, "registers", options, &report, &err));
    ck_assert_msg(strstr(report, "Compiling entry function"), "no kernel in: %.500s", report);
    return report;
}

/* The steps take turns with the architectures, unless all is wanted. */
START_TEST(programs_compile) {
    lks_model *model = NULL;
    char *description = NULL;
    ASSERT_OK(lks_model_open(programs.gl_pathv[_i], OPTIONS("replicas=2"), &model, &err));
    ASSERT_OK(lks_model_describe(model, NULL, &description, &err));
    json_t *root = json_loads(description, 0, NULL), *steps = json_object_get(root, "steps");
    ck_assert(json_array_size(steps) > 0);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const char *step = json_string_value(json_object_get(json_array_get(steps, i), "name"));
        lks_free(compile(model, step, OPTIONS(architectures[(_i + i) % 2])));
        if (test_wants_all()) lks_free(compile(model, step, OPTIONS(architectures[(_i + i + 1) % 2])));
    }
    json_decref(root);
    lks_free(description);
    lks_model_close(model);
}

/* A benchmark's first line is "# batch N...". */
static void read_batch(const char *path, char option[32]) {
    char digits[16] = "";
    FILE *file = fopen(path, "re");
    ck_assert(file && fscanf(file, "# batch %15[0-9]", digits) == 1);
    if (file) (void)fclose(file);
    snprintf(option, 32, "batch=%s", digits);
}

START_TEST(benchmarks_spill_no_registers) {
    const char *path = benchmarks.gl_pathv[_i / 2];
    lks_model *model = NULL;
    char batch[32];
    read_batch(path, batch);
    ASSERT_OK(lks_model_open(path, OPTIONS(_i % 2 ? "replicas=1" : "replicas=2"), &model, &err));
    char *report = compile(model, NULL, OPTIONS(batch, architectures[_i % 2]));
    ck_assert_msg(test_occurrences(report, " 0 bytes spill stores, 0 bytes spill loads") ==
                      test_occurrences(report, "Function properties"),
                  "%s spills", path);
    ck_assert(strstr(report, "Used "));
    for (const char *at = report; (at = strstr(at, "Used ")); at++)
        ck_assert_msg(strtol(at + strlen("Used "), NULL, 10) <= MOST_REGISTERS, "%s: %.80s", path, at);
    lks_free(report);
    lks_model_close(model);
}

/* With the largest tiles, each way of fetching a factor, and an optimizer for an epilogue. */
START_TEST(tensor_cores_spill_no_registers) {
    lks_model *model = NULL;
    ASSERT_OK(lks_model_open("tests/runtime/cuda/products.mir", OPTIONS("precision=mixed_bf16", "without=cublas"),
                             &model, &err));
    char *report = compile(model, "large", OPTIONS(architectures[_i], "batch=256"));
    ck_assert_int_eq(test_occurrences(report, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"),
                     test_occurrences(report, "Function properties"));
    lks_free(report);
    lks_model_close(model);
}

/* A layer or a stage of each has all the kinds of kernel. */
START_TEST(large_steps_spill_no_registers) {
    const bool gpt = _i % 2;
    lks_model *model = NULL;
    ASSERT_OK(lks_model_open(gpt ? "tools/benchmarks/gpu/gpt2.mir" : "tools/benchmarks/gpu/resnet50.mir",
                             OPTIONS("precision=mixed_bf16", gpt ? "define=LAYERS=1" : "define=BLOCKS=[2]"), &model,
                             &err));
    char *report = compile(model, NULL, OPTIONS(architectures[(_i + _i / 2) % 2], gpt ? "batch=8" : "batch=256"));
    ck_assert_int_eq(test_occurrences(report, " 0 bytes spill stores, 0 bytes spill loads"),
                     test_occurrences(report, "Function properties"));
    lks_free(report);
    lks_model_close(model);
}

/* The last turn has exact mode's scatters. */
START_TEST(sorts_and_scatters_spill_no_registers) {
    static const char *const steps[] = {"sorts", "scatters", "sparse_gradient"};
    lks_model *model = NULL;
    const char *mode = _i < LKS_COUNT(steps) ? "exact=false" : "exact=true";
    ASSERT_OK(lks_model_open("tools/gpu_check/probes/parts.mir", OPTIONS("replicas=1", mode), &model, &err));
    char *report = compile(model, steps[_i < LKS_COUNT(steps) ? _i : 1], OPTIONS(architectures[_i % 2]));
    ck_assert_int_eq(test_occurrences(report, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"),
                     test_occurrences(report, "Function properties"));
    lks_free(report);
    lks_model_close(model);
}

/* Of the source's one kernel, on sm_90. */
static int count_instructions(const char *source) {
    enum { INSTRUCTION_BYTES = 16 };
    lks_blob cubin = {0};
    ASSERT_OK(lks_compile_cuda(90, false, LKS_NVRTC_CUBIN, &(lks_build){.texts = &source, .count = 1, .blobs = &cubin},
                               &err));
    const Elf64_Ehdr *header = (const void *)cubin.bytes;
    const Elf64_Shdr *sections = (const void *)(cubin.bytes + header->e_shoff);
    int count = 0;
    for (int i = 0; i < header->e_shnum; i++)
        if (strcmp(cubin.bytes + sections[header->e_shstrndx].sh_offset + sections[i].sh_name, ".text.kernel_0") == 0)
            count = (int)(sections[i].sh_size / INSTRUCTION_BYTES);
    free(cubin.bytes);
    ck_assert_int_gt(count, 0);
    return count;
}

/* A thread takes 8 elements, and the counts include its setup. Without `cvt` and estimates they are 68 and 117. */
START_TEST(gelu_takes_few_instructions) {
    static const char *const text = "import nn\nstep value(x: bf16[batch, 8]) { y = nn.gelu(x, true); return y }\n"
                                    "step slope(x: bf16[batch, 8], d: bf16[batch, 8]) {\n"
                                    "y = grad(sum(nn.gelu(x, true) * d), x); return y }";
    lks_model *model = api_open_with(text, OPTIONS("replicas=1"));
    char *source = NULL;
    ASSERT_OK(lks_model_emit(model, _i ? "slope" : "value", "cuda", OPTIONS("arch=sm_90"), &source, &err));
    ck_assert(strstr(source, "store<8>"));
    ck_assert_int_le(count_instructions(source) / 8, _i ? 56 : 24);
    lks_free(source);
    lks_model_close(model);
}

/* The head sizes at which the tiles change, alone and with every option. */
START_TEST(attention_spills_no_registers) {
    static const int depths[] = {64, 128, 256};
    static const char *const precisions[] = {"precision=mixed_bf16", "precision=f32", "precision=mixed_f16"};
    const int depth = depths[_i / 2 % 3];
    char text[600];
    snprintf(
        text, sizeof text,
        "import nn\nstep s(q: f32[batch, 4, 512, %d], k: f32[batch, 2, 512, %d], m: bool[512], b: f32[512, 512]) {\n"
        "  y = nn.attention(q, k, 2 * k, causal=true%s)\n"
        "  dq, dk, db = grad(sum(y * y), [q, k, b])\n  return dq, dk, db\n}\n",
        depth, depth, _i % 2 ? ", mask=m, bias=b, dropout=0.1, training=true" : "");
    lks_model *model = api_open_with(text, OPTIONS("replicas=1", precisions[_i / 6]));
    char *report = compile(model, NULL, OPTIONS("batch=2", architectures[(_i + _i / 2) % 2]));
    ck_assert_int_eq(test_occurrences(report, " 0 bytes stack frame, 0 bytes spill stores"),
                     test_occurrences(report, "Function properties"));
    lks_free(report);
    lks_model_close(model);
}

static void assert_lacks(const char *ptx, const char *words) {
    const char *found = strstr(ptx, words);
    ck_assert_msg(!found, "the PTX has %.60s", found);
}

/* An instruction that names no rounding may still be contracted by the assembler. */
START_TEST(exact_code_rounds_as_it_is_written) {
    static const char *const inexact[] = {".ftz",    ".approx", "div.full", "add.f32", "sub.f32", "mul.f32", "add.f64",
                                          "sub.f64", "mul.f64", "mad.f",    "mad.rn",  "atom.",   "\tred."};
    lks_model *model = NULL;
    char *ptx = NULL;
    ASSERT_OK(lks_model_open(exact_models.gl_pathv[_i], OPTIONS("replicas=2", "exact=true"), &model, &err));
    ASSERT_OK(lks_model_emit(model, NULL, "ptx", OPTIONS(architectures[_i % 2]), &ptx, &err));
    ck_assert(strstr(ptx, "add.rn.f32"));
    for (int i = 0; i < LKS_COUNT(inexact); i++) assert_lacks(ptx, inexact[i]);
    lks_free(ptx);
    lks_model_close(model);
}

/* With another function in the place of ours, none is left. */
START_TEST(exact_code_has_only_our_own_fmas) {
    lks_model *model = NULL;
    char *source = NULL;
    lks_arena arena = {0};
    lks_blob ptx = {0};
    ASSERT_OK(lks_model_open(exact_models.gl_pathv[_i], OPTIONS("replicas=2", "exact=true"), &model, &err));
    ASSERT_OK(lks_model_emit(model, NULL, "cuda", NULL, &source, &err));
    const char *text = lks_format(
        &arena, "#define fmaf(x, y, z) fmaxf(fminf(x, y), z)\n#define fma(x, y, z) fmax(fmin(x, y), z)\n%s", source);
    ASSERT_OK(lks_compile_cuda(90, true, LKS_NVRTC_PTX, &(lks_build){.texts = &text, .count = 1, .blobs = &ptx}, &err));
    ck_assert(strstr(ptx.bytes, ".entry"));
    assert_lacks(ptx.bytes, "fma.");
    free(ptx.bytes);
    lks_arena_release(&arena);
    lks_free(source);
    lks_model_close(model);
}

static void fuse(void *context) {
    test_run *run = context;
    run->step = lks_run_passes(
        run->step, LKS_STAGE_FUSED,
        &(lks_pass_options){.optimize = true,
                            .fuse = true,
                            .capacity = run->way.capacity,
                            .target = {.has_gpu = true, .distributed = true, .sums = true, .overlaps = true}});
}

/* Each group with two element types, so that every type is met. Products are our own here. */
START_TEST(ops_compile) {
    test_run *run = NULL;
    for (int dtype = _i; !run; dtype++)
        run =
            test_open_ops(&test_op_groups[_i / 2], (lks_dtype)(3 * dtype % LKS_DTYPE_COUNT), (test_way){.replicas = 2});
    lks_blob cubin = {0};
    lks_group_target gpu = {LKS_DEVICE_GPU, 1, .capability = _i % 2 ? 90 : 80};
    const lks_target target = {.groups = {.items = &gpu, .count = 1}, .has_gpu = true, .distributed = true};
    const lks_request request = {.options = {.capacity = run->way.capacity, .trips = LKS_DEFAULT_TRIPS},
                                 .target = &target};
    ASSERT_OK(lks_guard(&run->arena, &err, fuse, run));
    ASSERT_OK(lks_list_code(run->step, &request, LKS_LISTING_CUBIN, &cubin, &err));
    ck_assert(cubin.size > 4 && memcmp(cubin.bytes, "\177ELF", 4) == 0);
    free(cubin.bytes);
    test_close(run);
}

/* Without the loader's cache, only $CUDA_HOME leads to the toolkit. The command's status is the test's. */
START_TEST(nvrtc_finds_its_builtins_off_the_loaders_path) {
    Dl_info loader;
    char command[PATH_MAX];
    ck_assert(dladdr((void *)getauxval(AT_BASE), &loader)); /* NOLINT(performance-no-int-to-ptr): it is an address */
    snprintf(command, sizeof command, "%s/lockstep", getenv("LOCKSTEP_BUILD"));
    unsetenv("LD_LIBRARY_PATH");
    ck_assert(freopen("/dev/null", "w", stdout));
    execl(loader.dli_fname, "ld.so", "--inhibit-cache", command, "compile", "examples/mlp_bn.mir", "--emit", "ptx",
          (char *)NULL);
    ck_abort_msg("can't run %s", loader.dli_fname);
}

Suite *test_suite(void) {
    static const char *const patterns[] = {"tests/backends/programs/*.mir", "examples/*.mir", "examples/*/*.mir"};
    for (int i = 0; i < LKS_COUNT(patterns); i++) glob(patterns[i], i ? GLOB_APPEND : GLOB_NOCHECK, NULL, &programs);
    glob("tools/benchmarks/*.mir", GLOB_NOCHECK, NULL, &benchmarks);
    glob("tests/runtime/cuda/exact/*.mir", GLOB_NOCHECK, NULL, &exact_models);
    if (test_wants_all()) glob("tools/benchmarks/*.mir", GLOB_APPEND, NULL, &exact_models);
    Suite *suite = suite_create("gpu_nvrtc");
    TCase *all = tcase_create("programs"), *timed = tcase_create("benchmarks"), *ops = tcase_create("ops");
    tcase_add_loop_test(all, programs_compile, 0, (int)programs.gl_pathc);
    tcase_add_loop_test(timed, benchmarks_spill_no_registers, 0, 2 * (int)benchmarks.gl_pathc);
    tcase_add_loop_test(timed, tensor_cores_spill_no_registers, 0, 2);
    tcase_add_loop_test(timed, sorts_and_scatters_spill_no_registers, 0, 4);
    tcase_add_loop_test(ops, ops_compile, 0, 2 * TEST_OP_GROUPS);
    suite_add_tcase(suite, all);
    suite_add_tcase(suite, timed);
    suite_add_tcase(suite, ops);
    TCase *exact = tcase_create("exact");
    tcase_add_loop_test(exact, exact_code_rounds_as_it_is_written, 0, (int)exact_models.gl_pathc);
    tcase_add_loop_test(exact, exact_code_has_only_our_own_fmas, 0, test_wants_all() ? (int)exact_models.gl_pathc : 1);
    suite_add_tcase(suite, exact);
    TCase *halves = tcase_create("halves");
    tcase_add_loop_test(halves, gelu_takes_few_instructions, 0, 2);
    tcase_add_loop_test(halves, large_steps_spill_no_registers, 0, test_wants_all() ? 4 : 2);
    suite_add_tcase(suite, halves);
    TCase *attention = tcase_create("attention");
    tcase_add_loop_test(attention, attention_spills_no_registers, 0, test_wants_all() ? 18 : 2);
    suite_add_tcase(suite, attention);
    TCase *loading = tcase_create("loading");
    tcase_add_exit_test(loading, nvrtc_finds_its_builtins_off_the_loaders_path, 0);
    suite_add_tcase(suite, loading);
    return suite;
}
