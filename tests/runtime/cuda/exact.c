/* In exact mode the simulated GPU gives the very bits that a CPU gives. tools/gpu-check runs these models too. */
#include "tests/helpers/command.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"

#include <string.h>

#define MODEL "examples/../tests/runtime/cuda/exact/%s.mir"

/* Leaves its outputs and variables in files that are named after `label`. */
static void train(const char *model, const char *flags, const char *label) {
    const test_outcome outcome =
        test_command("run " MODEL " --exact --random-inputs --batch 5 --repeat 2 %s -o %s.npz --save %s.safetensors",
                     model, flags, label, label);
    ck_assert_msg(outcome.status == 0 && !strstr(outcome.errors, "note"), "%s", outcome.errors);
}

static const struct {
    const char *model, *flags;
} ways[] = {
    {"orders", "--devices gpu:0"},       {"images", "--devices gpu:0"},       {"images", "--devices gpu:0,gpu:1,gpu:2"},
    {"tokens", "--devices gpu:0,gpu:1"}, {"tokens", "--devices gpu:0,cpu:0"},
};

/* The second GPU is of another model, and the log would show a library's work. */
START_TEST(gpus_give_a_cpus_bits) {
    train(ways[_i].model, "--devices cpu:0", "wanted");
    test_knob("SMALL_DEVICE", "1");
    test_knob("ORDER", _i % 2 ? "backward" : "forward");
    test_start_log();
    train(ways[_i].model, ways[_i].flags, "got");
    test_assert_same_files("got.npz", "wanted.npz");
    test_assert_same_files("got.safetensors", "wanted.safetensors");
    const char *log = test_read_log();
    test_assert_holds(log, "run kernel");
    ck_assert(!strstr(log, "run gemm") && !strstr(log, "run convolution"));
}

/* NCCL adds in an order of its own, even where the program itself asks for the sum. */
START_TEST(collectives_only_move_data) {
    TEST_DATA_SAVE("m.mir", "step s(x: f32[batch, 3]) { y = all_reduce(sum(local(x), axis=0)); return y }");
    test_start_log();
    test_command_text("run m.mir --random-inputs --devices gpu:0,gpu:1");
    test_assert_holds(test_read_log(), "ncclAllReduce");
    test_command_text("run m.mir --random-inputs --devices gpu:0,gpu:1 --exact");
    const char *log = test_read_log();
    test_assert_holds(log, "run collective");
    ck_assert(!strstr(log, "ncclAllReduce"));
}

/* Both modes have the same source for this kernel, and must not share its code in the cache. */
START_TEST(subnormals_are_kept_only_in_exact_mode) {
    TEST_DATA_SAVE("m.mir", "step s(x: f32) { y = x * x > 0; return y }");
    test_assert_holds(test_command_text("run m.mir --input x=1e-20 --devices gpu:0"), "false");
    test_assert_holds(test_command_text("run m.mir --input x=1e-20 --devices gpu:0 --exact"), "true");
}

START_TEST(a_bundle_gives_a_cpus_bits) {
    train("tokens", "--devices cpu:0", "wanted");
    test_command_text("export " MODEL " -o b --batch 8 --exact --replicas 2 --arch sm_90", "tokens");
    test_command_text("run b/libtokens.so --random-inputs --batch 5 --repeat 2 --save got.safetensors");
    test_assert_same_files("got.safetensors", "wanted.safetensors");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_exact");
    TCase *all = tcase_create("exact");
    tcase_add_checked_fixture(all, test_command_begin, test_command_end);
    test_add_costly_loop(all, gpus_give_a_cpus_bits, LKS_COUNT(ways));
    tcase_add_test(all, collectives_only_move_data);
    tcase_add_test(all, subnormals_are_kept_only_in_exact_mode);
    test_add_costly_loop(all, a_bundle_gives_a_cpus_bits, 1);
    suite_add_tcase(suite, all);
    return suite;
}
