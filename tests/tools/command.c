/* The `lockstep` command, but for training. */
#include "tests/helpers/command.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/suite.h"

#include <glob.h>
#include <math.h>
#include <string.h>

static const char model[] = "const GAIN = 2\n"
                            "state total = 0.0\n"
                            "step main(x: f32[batch, 2], bias: f32 = 0) {\n"
                            "  y = x * GAIN + bias\n"
                            "  total := total + sum(y)\n"
                            "  so_far = total\n"
                            "  return y, so_far\n"
                            "}\n";

static void set_up(void) {
    test_command_begin();
    TEST_DATA_SAVE("m.mir", model);
    TEST_DATA_SAVE("broken.mir", "step main(x: f32[2]) {\n  y = x + ones([3])\n  return y\n}\n");
    TEST_DATA_SAVE("fails.mir", "step main(at: i32) { y = take(ones([3]), at); return y }\n");
    TEST_DATA_SAVE("junk.safetensors", "not what it says");
}

static const char *const ways[] = {"--interpret --replicas 2", "--replicas 1",
                                   "--no-fuse --devices /device:CPU:0,CPU:1,/cpu:2"};

START_TEST(run_prints_the_last_outputs) {
    ck_assert_str_eq(test_command_text(
                         "run m.mir --input x=[[1,2],[3,4.5]] --input=bias=.5 --repeat 2 -DGAIN=1 --json %s", ways[_i]),
                     "{\"y\": [[1.5, 2.5], [3.5, 5]], \"so_far\": 25}\n");
}

START_TEST(run_prints_for_people) {
    ck_assert_str_eq(test_command_text("run m.mir --input x=[[1,2],[3,0.05]] --interpret"),
                     "y: f32[2, 2] =\n  [[2, 4],\n   [6, 0.1]]\nso_far = 12.1\n");
    TEST_DATA_SAVE("long.mir", "step main() { n = arange(1000); return n }");
    ck_assert_str_eq(test_command_text("run long.mir --interpret"), "n: i32[1000] = [0, 1, 2, ..., 997, 998, 999]\n");
}

START_TEST(json_stays_json_for_every_value) {
    TEST_DATA_SAVE("odd.mir", "step main(n: i64) { f = f32([nan, inf, -inf]); b = n > 0; return f, b, n }");
    ck_assert_str_eq(test_command_text("run odd.mir --input n=9007199254740993 --json --interpret"),
                     "{\"f\": [null, 1e999, -1e999], \"b\": true, \"n\": 9007199254740993}\n");
}

START_TEST(outputs_and_weights_come_back_in) {
    test_command_text("run m.mir --input x=[[1,2]] --output out.npz --save w.safetensors --interpret");
    TEST_DATA_SAVE("next.mir",
                   "state total = 0.0\nstep main(y: f32[batch, 2], so_far: f32) { z = y + so_far + total; return z }");
    ck_assert_str_eq(test_command_text("run next.mir --input out.npz --weights w.safetensors --json --interpret"),
                     "{\"z\": [[14, 16]]}\n");
    ck_assert_str_eq(test_command_text("run next.mir --input so_far=0 --input out.npz --json --interpret"),
                     "{\"z\": [[2, 4]]}\n");
}

START_TEST(weights_that_do_not_fit_are_refused_or_listed) {
    test_command_text("run m.mir --input x=[[1,2]] --output other.safetensors --interpret");
    test_outcome outcome = test_command("run m.mir --random-inputs --weights other.safetensors --interpret");
    ck_assert_int_eq(outcome.status, 1);
    test_assert_holds(outcome.errors, "no variable");
    outcome = test_command("run m.mir --random-inputs --weights other.safetensors --weights-partial --interpret");
    test_assert_refused(outcome, 1, "other.safetensors sets nothing");
    test_assert_holds(outcome.errors, "'y'");
    test_assert_holds(outcome.errors, "'so_far'");
    test_command_text("run fails.mir --input at=0 --output one.npy --interpret");
    outcome = test_command("run m.mir --random-inputs --weights one.npy --interpret");
    ck_assert_int_eq(outcome.status, 1);
    test_assert_holds(outcome.errors, "no name, as one in a .safetensors");
}

START_TEST(random_inputs_follow_the_seed_the_batch_and_the_dimensions) {
    TEST_DATA_SAVE("t.mir", "step main(x: f32[batch, T]) { return x }");
    const char *first = test_command_text("run t.mir --random-inputs --batch 3 --dim T=2 --interpret");
    test_assert_holds(first, "x: f32[3, 2]");
    ck_assert_str_eq(first,
                     test_command_text("run t.mir --random-inputs --batch 3 --dim T=2 --interpret --replicas 2"));
    ck_assert_str_ne(first, test_command_text("run t.mir --random-inputs --batch 3 --dim T=2 --interpret --seed 1"));
    const test_outcome outcome = test_command("run t.mir --random-inputs --interpret");
    test_assert_holds(outcome.out, "x: f32[32, 16]");
    test_assert_holds(outcome.errors, "note: nothing binds the dimension T");
}

START_TEST(imports_are_found_on_the_path) {
    TEST_DATA_SAVE("user.mir", "import fashion_mlp\nstep main() { n = fashion_mlp.WIDTH; return n }");
    ck_assert_str_eq(test_command_text("run user.mir -I examples --step main --interpret"), "n = 256\n");
}

START_TEST(mixed_precision_rounds_the_products) {
    TEST_DATA_SAVE("p.mir", "param w = f32([[1.001]])\nstep main(x: f32[batch, 1]) { y = x @ w; return y }");
    test_assert_holds(test_command_text("run p.mir --input x=[[1]] --interpret"), "[[1.001]]");
    test_assert_holds(test_command_text("run p.mir --input x=[[1]] --interpret --precision mixed_bf16"), "[[1]]");
}

static const struct {
    const char *line;
    int status;
    const char *words;
} faults[] = {
    {"", 2, "usage: lockstep COMMAND"},
    {"trian m.mir", 2, "did you mean 'train'?"},
    {"run", 2, "a file is missing"},
    {"run m.mir x.npy", 2, "'x.npy' is one word too many"},
    {"run m.mir --replica 2", 2, "did you mean --replicas?"},
    {"run m.mir --epochs 2", 2, "does not take --epochs"},
    {"run m.mir --replicas", 2, "--replicas needs a value"},
    {"run m.mir --replicas --json", 2, "--replicas needs a value"},
    {"run m.mir --replicas two", 2, "--replicas must be a whole number"},
    {"run m.mir --replicas 2 --devices cpu:0", 2, "just one of the two"},
    {"run m.mir --repeat 0", 2, "--repeat must be"},
    {"run m.mir --json=yes", 2, "takes no value"},
    {"run m.mir --no-fuse --interpret", 2, "not both"},
    {"run m.mir --input x=[[1,2],[3]]", 2, "lists of equal lengths"},
    {"run m.mir --random-inputs --save m.mir", 2, "would overwrite m.mir"},
    {"run m.mir --random-inputs --save new.npz --output new.npz", 2, "would overwrite new.npz"},
    {"compile m.mir", 2, "give --emit"},
    {"compile m.mir --emit wasm -o new.txt", 2, "the stages are: ir, replicated"},
    {"train m.mir", 2, "give --data"},
    {"bench m.mir --seconds -1", 2, "--seconds must be"},
    {"check absent.mir", 1, "absent.mir"},
    {"check examples", 1, "examples"},
    {"check broken.mir", 1, "broken.mir:2:"},
    {"compile broken.mir --emit ir -o new.mir", 1, "broken.mir:2:"},
    {"compile m.mir --emit ptx --arch hopper -o new.ptx", 2, "--arch takes a name such as sm_80"},
    {"compile m.mir --emit cubin", 2, "write it to a file"},
    {"run m.mir --devices gpu:0", 1, "gpu:0 is not available"},
    {"run m.mir --step other", 1, "its steps are: main"},
    {"run m.mir --interpret", 1, "--random-inputs"},
    {"run m.mir --input x=[1,2] --interpret", 1, "takes f32[batch, 2]"},
    {"run m.mir --input junk.safetensors --output new.npz", 1, "junk.safetensors"},
    {"run m.mir --input x=absent.npy", 1, "absent.npy"},
    {"run m.mir --random-inputs --interpret --output new.npy --save new.safetensors", 1, "new.npy"},
    {"run m.mir --random-inputs --interpret --output new.npz --save absent/w.safetensors", 1, "absent/w.safetensors"},
    {"run fails.mir --input at=3 --interpret --output new.npz --save new.safetensors", 1, "index 3 is out of range"},
};

START_TEST(a_fault_gives_a_message_and_no_output) {
    const test_outcome outcome = test_command("%s", faults[_i].line);
    test_assert_holds(outcome.errors, faults[_i].words);
    ck_assert_int_eq(outcome.status, faults[_i].status);
    ck_assert_str_eq(outcome.out, "");
    ck_assert_str_eq(test_file_text("m.mir"), model);
    glob_t found;
    ck_assert_int_eq(glob("*new*", GLOB_PERIOD, NULL, &found), GLOB_NOMATCH);
}

static const char *const headings[][2] = {
    {"check broken.mir", "broken.mir:2:9: error: f32[2] and f32[3]"},
    {"export broken.mir -o new", "broken.mir:2:9: error: "},
    {"run m.mir -D ABSENT=1", "m.mir: error: -D sets"},
    {"run m.mir --dim T=0", "lockstep: error: --dim T must be"},
    {"run m.mir --step other", "lockstep: error: m.mir has no step"},
};

START_TEST(an_error_has_one_heading) {
    const char *errors = test_command("%s", headings[_i][0]).errors;
    ck_assert_msg(strstr(errors, headings[_i][1]) == errors, "%s", errors);
}

static const char *const commands[] = {"check",    "compile", "run",     "bench",      "train",
                                       "evaluate", "summary", "devices", "vocabulary", "launch"};

START_TEST(help_and_manual_cover_every_command_and_flag) {
    const char *manual = test_file_text("examples/../docs/command-line.md");
    const char *help = test_command_text("%s --help", commands[_i]);
    test_assert_holds(test_command_text("--help"), commands[_i]);
    test_assert_holds(help, "usage: lockstep");
    test_assert_holds(manual, commands[_i]);
    for (const char *at = help; (at = strstr(at, " --")); at++) {
        char flag[64] = "";
        memcpy(flag, at + 1, strspn(at + 1, "-abcdefghijklmnopqrstuvwxyz"));
        test_assert_holds(manual, flag);
    }
}

static const char *const stages[] = {"ir", "replicated", "fused"};

START_TEST(a_printed_stage_runs_and_prints_unchanged) {
    for (int replicas = 1; replicas <= 2; replicas++) {
        test_command_text("compile m.mir --emit %s --replicas %d -o stage.mir", stages[_i], replicas);
        ck_assert_str_eq(test_command_text("compile stage.mir --emit %s --replicas %d", stages[_i], replicas),
                         test_file_text("stage.mir"));
        test_assert_holds(test_command_text("run stage.mir --input x=[[1,2],[3,4],[5,6]] --replicas %d", replicas),
                          "so_far = 42");
    }
}

START_TEST(a_pass_can_be_dumped_or_skipped) {
    ck_assert_ptr_null(strstr(test_command_text("compile m.mir --dump-after differentiate"), "fusion"));
    test_assert_holds(test_command_text("compile m.mir --dump-after fuse"), "fusion");
    TEST_DATA_SAVE("twice.mir", "step main(x: f32[2]) { y = -(-x); return y }");
    ck_assert_str_ne(test_command_text("compile twice.mir --emit fused --skip-pass simplify"),
                     test_command_text("compile twice.mir --emit fused"));
    test_assert_refused(test_command("compile m.mir --dump-after polish"), 2, "the passes are: ");
}

static const char *const listings[][2] = {
    {"dot", "digraph"}, {"kernels", "kernel"}, {"llvm", "define "}, {"asm", ".text"}};

START_TEST(code_is_listed) {
    test_assert_holds(test_command_text("compile m.mir --emit %s", listings[_i][0]), listings[_i][1]);
}

START_TEST(summary_counts_the_parameters) {
    const char *text = test_command_text("summary examples/mlp_bn.mir --step predict --batch 4");
    test_assert_holds(text, "parameters: 162,064");
    test_assert_holds(text, "step predict(x: f32[batch, 100]) returns y\n  at batch 4: 1.3 MFLOP");
    ck_assert_ptr_null(strstr(text, "step train"));
}

static double number(const json_t *json, const char *first, const char *second) {
    const json_t *value = json_object_get(json_object_get(json, first), second);
    ck_assert_msg(json_is_number(value), "%s.%s is no number", first, second);
    return json_number_value(value);
}

START_TEST(bench_compares_fused_with_unfused) {
    const json_t *json = test_command_json("bench m.mir --repeat 3 --replicas 2 --profile --json");
    ck_assert(number(json, "fused", "kernels") < number(json, "unfused", "kernels"));
    ck_assert(number(json, "fused", "collectives") == 1);
    ck_assert(number(json, "unfused", "step_ms") > 0 && number(json, "unfused", "compile_ms") > 0);
    ck_assert(number(json, "unfused", "arena_bytes") > 0);
    ck_assert(number(json, "fused", "kernels") == (double)json_array_size(json_object_get(json, "profile")));
    test_assert_holds(test_command_text("bench m.mir --repeat 3 --profile"), "m.mir:");
    json = test_command_json("bench m.mir --repeat 3 --fused-only --profile --json");
    ck_assert(number(json, "fused", "step_ms") > 0 && !json_object_get(json, "unfused"));
    ck_assert(!strstr(test_command_text("bench m.mir --repeat 3 --fused-only"), "unfused"));
}

static double total_of(const json_t *rows, const char *key) {
    double total = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        total += json_number_value(json_object_get(json_array_get(rows, i), key));
    return total;
}

static int count_rows(const json_t *rows, const char *key, const char *text) {
    int count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *own = json_string_value(json_object_get(json_array_get(rows, i), key));
        count += own && strcmp(own, text) == 0;
    }
    return count;
}

START_TEST(a_profile_adds_up_by_kind_and_layer) {
    TEST_DATA_SAVE("blocks.mir", "import nn\nimport optim\nstep train(x: f32[batch, 24]) {\n"
                                 "  for i in range(3) { x = tanh(nn.dense(x, 24, name=\"block{i}.fc2\")) }\n"
                                 "  loss = mean(x)\n  optim.sgd(grads(loss), 0.1)\n  return loss\n}\n");
    const json_t *json = test_command_json("bench blocks.mir --batch 7 --threads 1 --repeat 3 --profile --json");
    const json_t *kernels = json_object_get(json, "profile"), *layers = json_object_get(json, "layers");
    ck_assert_int_eq(count_rows(kernels, "kind", "product"), 8);
    ck_assert_int_eq(count_rows(kernels, "shape", "f32[7, 24] @ [24, 24]"), 5);
    ck_assert_int_ge(count_rows(kernels, "layer", "block1.fc2"), 3);
    ck_assert_int_eq(count_rows(layers, "name", "block*.fc2"), 1);
    ck_assert_double_gt(total_of(layers, "backward_ms"), 0);
    ck_assert_double_eq_tol(total_of(layers, "ms"), total_of(kernels, "ms"), 1e-9);
    ck_assert_double_eq_tol(total_of(json_object_get(json, "kinds"), "ms"), total_of(kernels, "ms"), 1e-9);
    const json_t *first = json_array_get(kernels, 0);
    const double arithmetic = json_number_value(json_object_get(first, "gflops")) / number(json, "peak", "gflops");
    const double memory = json_number_value(json_object_get(first, "gbps")) / number(json, "peak", "gbps");
    ck_assert_double_eq_tol(json_number_value(json_object_get(first, "of_peak")), fmax(arithmetic, memory), 1e-9);
}

START_TEST(bench_counts_the_work_of_the_given_size_of_a_range) {
    TEST_DATA_SAVE("pairs.mir", "step main(x: f32[batch, T]) { y = transpose(x) @ x; return y }");
    TEST_DATA_SAVE("three.csv", "1,2,3\n4,5,6\n");
    const json_t *json =
        test_command_json("bench pairs.mir --input three.csv --dim T=1..64 --replicas 1 --repeat 3 --profile --json");
    ck_assert(number(json, "fused", "flops") == 2 * 3 * 2 * 3);
    ck_assert_int_eq(count_rows(json_object_get(json, "profile"), "shape", "f32[3, 2] @ [2, 3]"), 1);
}

START_TEST(devices_says_what_is_missing) {
    const char *text = test_command_text("devices");
    test_assert_holds(text, "cpu:0");
    test_assert_holds(text, "cuda         missing: ");
    ck_assert(json_integer_value(json_object_get(test_command_json("devices --json"), "cores")) >= 1);
}

START_TEST(a_built_vocabulary_serves_lookup) {
    TEST_DATA_SAVE("pairs.tsv", "b a b\tno\nc b a\tno\n");
    test_command_text("vocabulary pairs.tsv --column 1 --no-header --reserve <pad> --min-count 2 -o words.txt");
    ck_assert_str_eq(test_file_text("words.txt"), "<pad>\nb\na\n");
    TEST_DATA_SAVE("ids.mir", "step main(s: ragged str[batch, 4]) { ids = lookup(s, \"words.txt\"); return ids }");
    ck_assert_str_eq(test_command_text("run ids.mir --input pairs.tsv --column s=1 --no-header --json --interpret"),
                     "{\"ids\": [[1, 2, 1, 0], [3, 1, 2, 0]]}\n");
}

START_TEST(every_example_passes_check) {
    glob_t found;
    ck_assert_int_eq(glob("examples/*.mir", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        test_assert_holds(test_command_text("check %s --replicas 2", found.gl_pathv[i]), ": ok");
    globfree(&found);
}

Suite *test_suite(void) {
    TCase *tests = tcase_create("command");
    tcase_add_checked_fixture(tests, set_up, test_command_end);
    tcase_add_loop_test(tests, run_prints_the_last_outputs, 0, LKS_COUNT(ways));
    tcase_add_test(tests, run_prints_for_people);
    tcase_add_test(tests, json_stays_json_for_every_value);
    tcase_add_test(tests, outputs_and_weights_come_back_in);
    tcase_add_test(tests, weights_that_do_not_fit_are_refused_or_listed);
    tcase_add_test(tests, random_inputs_follow_the_seed_the_batch_and_the_dimensions);
    tcase_add_test(tests, imports_are_found_on_the_path);
    tcase_add_test(tests, mixed_precision_rounds_the_products);
    tcase_add_loop_test(tests, a_fault_gives_a_message_and_no_output, 0, LKS_COUNT(faults));
    tcase_add_loop_test(tests, an_error_has_one_heading, 0, LKS_COUNT(headings));
    tcase_add_loop_test(tests, help_and_manual_cover_every_command_and_flag, 0, LKS_COUNT(commands));
    tcase_add_loop_test(tests, a_printed_stage_runs_and_prints_unchanged, 0, LKS_COUNT(stages));
    tcase_add_test(tests, a_pass_can_be_dumped_or_skipped);
    tcase_add_loop_test(tests, code_is_listed, 0, LKS_COUNT(listings));
    tcase_add_test(tests, summary_counts_the_parameters);
    tcase_add_test(tests, bench_compares_fused_with_unfused);
    tcase_add_test(tests, a_profile_adds_up_by_kind_and_layer);
    tcase_add_test(tests, bench_counts_the_work_of_the_given_size_of_a_range);
    tcase_add_test(tests, devices_says_what_is_missing);
    tcase_add_test(tests, a_built_vocabulary_serves_lookup);
    tcase_add_test(tests, every_example_passes_check);
    Suite *suite = suite_create("command");
    suite_add_tcase(suite, tests);
    return suite;
}
