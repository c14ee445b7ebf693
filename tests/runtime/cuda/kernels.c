/* Every op, and the programs of tests/backends/programs, on the simulated GPU against the interpreter. */
#include "tests/backends/hard_elements.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/op_tables.h"
#include "tests/helpers/programs.h"
#include "tests/helpers/suite.h"

#include <stdlib.h>

enum { OUR_OWN = 1 << LKS_PART_CUBLAS | 1 << LKS_PART_CUDNN, TYPES_EACH = 4 };

/* Each test is a process of its own, in which the simulator has yet to start. */
static test_way on_gpus(const char *devices, int64_t batch, int64_t capacity, bool backward) {
    setenv("LOCKSTEP_SIM_ORDER", backward ? "backward" : "forward", 1);
    setenv("LOCKSTEP_SIM_LEAKS", "report", 1);
    test_way way = {.engine = &test_compiled, .devices = devices, .replicas = 1, .batch = batch, .capacity = capacity};
    for (const char *at = devices; *at; at++) way.replicas += *at == ',';
    return way;
}

START_TEST(ops_give_known_values) {
    test_check_ops(&test_known_groups[_i], on_gpus("gpu:0,gpu:1,gpu:2", 4, 4, false));
}

START_TEST(exact_elements_have_the_bits_of_the_cpu) {
    assert_hard_rows_agree(float_types[_i], on_gpus("gpu:0,gpu:1", HARD_ROWS, HARD_ROWS, false));
}

/* Compiling takes most of the time, so each group has f32, and takes the other types in turns. */
START_TEST(ops_match_the_interpreter) {
    static const lks_dtype others[] = {LKS_BF16, LKS_I64, LKS_BOOL, LKS_F64, LKS_I32, LKS_F16, LKS_U8};
    const int group = _i / TYPES_EACH;
    const lks_dtype dtype = _i % TYPES_EACH ? others[(_i - group - 1) % LKS_COUNT(others)] : LKS_F32;
    test_compare_ops(&test_op_groups[group], dtype, on_gpus("gpu:0,gpu:1", 7, 12, (_i + group) % 2));
}

START_TEST(programs_run_below_the_capacity) {
    test_compare_program(_i / 2, on_gpus("gpu:0,gpu:1", 29, 40, _i % 2));
}

START_TEST(programs_run_with_an_empty_share) {
    test_compare_program(_i, on_gpus("gpu:1,gpu:0", 1, 40, _i % 2));
}

START_TEST(programs_run_without_the_libraries) {
    test_way way = on_gpus("gpu:0", 35, 64, _i % 2);
    way.without = OUR_OWN;
    test_compare_program(_i / 2, way);
}

START_TEST(programs_run_beside_a_cpu) {
    test_way way = on_gpus(_i % 2 ? "gpu:0,cpu:0" : "cpu:0,cpu:1,gpu:0,gpu:0", 7, 8, _i / 2 % 2);
    way.threads = 2;
    test_compare_program(_i, way);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_kernels");
    TCase *ops = tcase_create("ops"), *programs = tcase_create("programs");
    tcase_add_loop_test(ops, ops_give_known_values, 0, TEST_KNOWN_GROUPS);
    test_add_costly_loop(ops, ops_match_the_interpreter, TEST_OP_GROUPS * TYPES_EACH);
    test_add_costly_loop(programs, programs_run_below_the_capacity, 2 * test_program_count());
    test_add_costly_loop(programs, programs_run_with_an_empty_share, test_program_count());
    test_add_costly_loop(programs, programs_run_without_the_libraries, 2 * test_program_count());
    test_add_costly_loop(programs, programs_run_beside_a_cpu, test_program_count());
    suite_add_tcase(suite, ops);
    suite_add_tcase(suite, programs);
    TCase *elements = tcase_create("elements");
    test_add_costly_loop(elements, exact_elements_have_the_bits_of_the_cpu,
                         test_wants_all() ? LKS_COUNT(float_types) : 2);
    suite_add_tcase(suite, elements);
    return suite;
}
