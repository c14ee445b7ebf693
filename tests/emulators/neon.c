/* The CPU back end's own cases, on AArch64. Unless all is asked for, each group of ops takes two of the types, and one
 * program in three is run. */
#include "tests/backends/hard_elements.h"
#include "tests/emulators/emulators.h"
#include "tests/helpers/command.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/op_tables.h"
#include "tests/helpers/programs.h"
#include "tests/helpers/suite.h"

static test_way on_neon(int replicas, int threads, int64_t batch, int64_t capacity) {
    return (test_way){.engine = &test_compiled,
                      .cpu = "neon",
                      .replicas = replicas,
                      .threads = threads,
                      .batch = batch,
                      .capacity = capacity};
}

START_TEST(ops_give_known_values) {
    test_check_ops(&test_known_groups[_i], on_neon(3, 1, 4, 4));
}

START_TEST(ops_match_the_interpreter) {
    for (int dtype = 0; dtype < LKS_DTYPE_COUNT; dtype++)
        if (dtype == LKS_F32 || dtype == _i % LKS_DTYPE_COUNT || test_wants_all())
            test_compare_ops(&test_op_groups[_i], (lks_dtype)dtype, on_neon(2, 2, 7, 12));
}

START_TEST(control_flow_and_variables_match_the_interpreter) {
    char text[TEST_PROGRAM_BYTES];
    test_compare(test_op_program(text, LKS_F32), on_neon(2, 2, 7, 12), 1e-5);
}

START_TEST(programs_match_the_interpreter) {
    test_compare_program(test_wants_all() ? _i : 3 * _i, on_neon(2, 2, 29, 40));
}

START_TEST(exact_elements_have_the_bits_of_this_machine) {
    assert_hard_rows_agree(float_types[_i], (test_way){.cpu = "neon"});
}

START_TEST(a_failed_check_names_the_value) {
    test_run *run =
        test_open("step s(ids: i32[batch]) { y = take(f32([5, 6, 7]), ids); return y }", on_neon(2, 1, 5, 5));
    test_put(test_input(run, "ids"), 4, 41);
    ck_assert_int_eq(test_try_call(run), LKS_FAILED);
    test_assert_holds(run->err.message, "41");
    test_close(run);
}

/* Its batch and its named size are both below their capacities. */
START_TEST(a_bundle_runs) {
    test_command_begin();
    TEST_DATA_SAVE("m.mir", "param w = 3.0\n"
                            "step s(x: f32[batch, T]) { y = sum(w * cumsum(x, axis=1)); return y }\n");
    test_command_text("export m.mir -o b --replicas 2 --dim T=1..8 --cpu neon");
    const test_outcome run = test_program("tests/emulators/lockstep-emulated",
                                          "run b/libm.so --weights b/m.safetensors --input x=[[1,2,3],[4,5,6]]");
    ck_assert_msg(run.status == 0, "%s", run.errors);
    test_assert_holds(run.out, "y = 114");
    test_command_end();
}

Suite *test_suite(void) {
    test_skip_unless_runs("neon");
    Suite *suite = suite_create("neon");
    TCase *ops = tcase_create("ops"), *programs = tcase_create("programs"), *others = tcase_create("others");
    test_add_costly_loop(ops, ops_give_known_values, TEST_KNOWN_GROUPS);
    test_add_costly_loop(ops, ops_match_the_interpreter, TEST_OP_GROUPS);
    test_add_costly_loop(programs, programs_match_the_interpreter, test_program_count() / (test_wants_all() ? 1 : 3));
    tcase_add_test(others, control_flow_and_variables_match_the_interpreter);
    tcase_add_test(others, a_failed_check_names_the_value);
    tcase_add_test(others, a_bundle_runs);
    TCase *elements = tcase_create("elements");
    test_add_costly_loop(elements, exact_elements_have_the_bits_of_this_machine, LKS_COUNT(float_types));
    suite_add_tcase(suite, elements);
    suite_add_tcase(suite, ops);
    suite_add_tcase(suite, programs);
    suite_add_tcase(suite, others);
    return suite;
}
