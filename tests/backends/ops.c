/* The interpreter against known values, and the tables that it judges other back ends by. */
#include "backends/interpreter/evaluation.h"
#include "tests/helpers/op_tables.h"
#include "tests/helpers/suite.h"

#include <string.h>

START_TEST(ops_give_known_values) {
    test_check_ops(&test_known_groups[_i], (test_way){.replicas = 3, .batch = 4});
}

/* The known answers that are published with Random123. */
START_TEST(philox_gives_the_published_words) {
    static const struct {
        uint64_t key;
        uint32_t counter[4], words[4];
    } answers[] = {
        {0, {0, 0, 0, 0}, {0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}},
        {UINT64_MAX, {~0U, ~0U, ~0U, ~0U}, {0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD}},
        {0x299F31D0A4093822,
         {0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344},
         {0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}},
    };
    for (int i = 0; i < LKS_COUNT(answers); i++) {
        uint32_t words[4];
        memcpy(words, answers[i].counter, sizeof words);
        lks_eval_philox(words, answers[i].key);
        ck_assert_mem_eq(words, answers[i].words, sizeof words);
    }
}

START_TEST(uniform_counts_by_position_and_tick) {
    const char *const cases[] = {"uniform(i64 = 8589934593, i64 = 17179869187, type=f32[2, 3])", NULL};
    test_run *run = test_open_ops(&(test_op_group){.name = "uniform", .cases = cases}, LKS_F32, (test_way){0});
    test_call(run);
    for (uint32_t i = 0; i < 6; i++) {
        uint32_t words[4] = {i, 0, 3, 4};
        lks_eval_philox(words, (UINT64_C(2) << 32) + 1);
        ck_assert_double_eq(test_get(run->outputs.items, i), (words[0] >> 8) * 0x1p-24);
    }
    test_close(run);
}

START_TEST(sparse_products_add_up_repeated_columns) {
    test_run *run = test_open("step s(x: sparse f32[batch, 3], w: f32[3, 1]) {\n"
                              "  y = x @ w; dense = to_dense(x); slope = grad(sum(y * y), w)\n"
                              "  return y, dense, slope\n"
                              "}",
                              (test_way){.batch = 3, .replicas = 2 * _i});
    test_set(test_input(run, "spans(x)"), TEST_NUMBERS(0, 3, 3, 3, 3, 4));
    test_set(test_input(run, "columns(x)"), TEST_NUMBERS(2, 0, 2, 1, 0, 0, 0, 0, 0));
    test_set(test_input(run, "x"), TEST_NUMBERS(1, 2, 3, 5, 9, 9, 9, 9, 9));
    test_set(test_input(run, "w"), TEST_NUMBERS(1, 10, 100));
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 0, TEST_NUMBERS(402, 0, 50));
    test_assert_numbers(test_output(run, "dense"), 0, TEST_NUMBERS(2, 0, 4, 0, 0, 0, 0, 5, 0));
    test_assert_numbers(test_output(run, "slope"), 0, TEST_NUMBERS(1608, 500, 3216));
    test_close(run);
}

START_TEST(replicas_may_make_different_numbers_of_trips) {
    test_run *run = test_open("step s() {\n"
                              "  total = 0\n"
                              "  for t in 0..replica_id() + 2 { if t != replica_id() { total = total + t } }\n"
                              "  n = 1\n"
                              "  while n < 5 * replica_id() { n = n * 2 }\n"
                              "  return total, n\n"
                              "}",
                              (test_way){.replicas = 3});
    test_call(run);
    test_assert_numbers(test_output(run, "total"), 0, TEST_NUMBERS(1, 2, 4));
    test_assert_numbers(test_output(run, "n"), 0, TEST_NUMBERS(1, 8, 16));
    test_close(run);
}

START_TEST(tapes_grow_and_the_call_stores_once) {
    test_run *run = test_open("state calls = 0\n"
                              "step s(x: f64 = 1, n: i32 = 300) {\n"
                              "  calls := calls + 1\n"
                              "  y = x; i = 0\n"
                              "  while i < n { y = y * x; i = i + 1 }\n"
                              "  slope = grad(y, x)\n"
                              "  return slope\n"
                              "}",
                              (test_way){.replicas = 2 * _i});
    test_call(run);
    test_assert_numbers(test_output(run, "slope"), 0, TEST_NUMBERS(301));
    test_assert_numbers(test_variable(run, "calls"), 0, TEST_NUMBERS(1));
    test_close(run);
}

START_TEST(a_failed_call_names_the_value_and_changes_nothing) {
    test_run *run = test_open("state a = 1\n"
                              "state b = 2\n"
                              "step s(ids: i32[batch], d: i32 = 1) {\n"
                              "  old = a; a := b; b := old\n"
                              "  y = take(i32([5, 6, 7]), ids) // d\n"
                              "  return y\n"
                              "}",
                              (test_way){.batch = 3, .replicas = 2 * _i});
    test_set(test_input(run, "ids"), TEST_NUMBERS(0, 1, 41));
    ck_assert_int_eq(test_try_call(run), LKS_FAILED);
    ck_assert_msg(strstr(run->err.message, "test.mir:5:") && strstr(run->err.message, "41"), "%s", run->err.message);
    test_put(test_input(run, "ids"), 2, 2);
    test_put(test_input(run, "d"), 0, 0);
    ck_assert_int_eq(test_try_call(run), LKS_FAILED);
    ck_assert_ptr_nonnull(strstr(run->err.message, "division by zero"));
    test_assert_numbers(test_variable(run, "a"), 0, TEST_NUMBERS(1));
    test_put(test_input(run, "d"), 0, 2);
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 0, TEST_NUMBERS(2, 3, 3));
    test_assert_numbers(test_variable(run, "a"), 0, TEST_NUMBERS(2));
    test_assert_numbers(test_variable(run, "b"), 0, TEST_NUMBERS(1));
    test_close(run);
}

/* Uneven shares, and then an empty one. */
static const test_way replicated_ways[] = {{.replicas = 3, .batch = 7}, {.replicas = 3, .batch = 2, .optimize = true}};

START_TEST(every_op_survives_replication) {
    for (int way = 0; way < LKS_COUNT(replicated_ways); way++)
        for (int group = 0; group < TEST_OP_GROUPS; group++)
            test_compare_ops(&test_op_groups[group], (lks_dtype)_i, replicated_ways[way]);
}

START_TEST(control_flow_and_variables_survive_replication) {
    char text[TEST_PROGRAM_BYTES];
    for (int way = 0; way < LKS_COUNT(replicated_ways); way++)
        test_compare(test_op_program(text, (lks_dtype)_i), replicated_ways[way], 1e-5);
}

typedef bool coverage[LKS_OP_COUNT][LKS_DTYPE_COUNT];

/* The element type of the data that a node works on. */
static lks_dtype subject(const lks_node *node) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    const bool by_result = node->operand_count == 0 || node->op == LKS_OP_WHERE || op_class == LKS_CLASS_SPARSE;
    return (by_result ? node->results : node->operands)[0]->type.dtype;
}

static void note_block(coverage seen, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        seen[node->op][subject(node)] = true;
        for (int k = 0; k < node->block_count; k++) note_block(seen, node->blocks[k]);
    }
}

static void note_run(coverage seen, test_run *run) {
    if (!run) return;
    note_block(seen, run->module->steps.items[0]->graph->body);
    note_block(seen, run->step->graph->body);
    test_close(run);
}

static bool needs_a_case(lks_op op, lks_dtype dtype) {
    switch (op) {
    case LKS_OP_TRANSFORM: /* the suite for Winograd's algorithm has it */
    case LKS_OP_READ:
    case LKS_OP_VARY:
    case LKS_OP_COMPOSITE:
    case LKS_OP_FUSION: return false; /* passes make these, and they compute nothing */
    case LKS_OP_GRAD:
    case LKS_OP_JVP:
    case LKS_OP_VARIABLE: return dtype == LKS_F32; /* no back end meets these */
    case LKS_OP_SIZE:
    case LKS_OP_SEED:
    case LKS_OP_CALL_COUNT:
    case LKS_OP_UNIFORM: return dtype == LKS_I64;
    case LKS_OP_REPLICA_ID:
    case LKS_OP_FOR: return dtype == LKS_I32;
    case LKS_OP_WHERE: return true;
    default: return lks_ops[op].op_class == LKS_CLASS_SPARSE ? dtype != LKS_BOOL : lks_op_accepts(op, dtype);
    }
}

START_TEST(the_tables_cover_every_op_and_element_type) {
    coverage seen = {{false}};
    const test_way way = {.replicas = 2};
    for (lks_dtype dtype = 0; dtype <= LKS_F64; dtype++) {
        char text[TEST_PROGRAM_BYTES];
        note_run(seen, test_open(test_op_program(text, dtype), way));
        for (int i = 0; i < TEST_OP_GROUPS; i++) note_run(seen, test_open_ops(&test_op_groups[i], dtype, way));
    }
    for (lks_op op = 0; op < LKS_OP_COUNT; op++)
        for (lks_dtype dtype = 0; dtype <= LKS_F64; dtype++)
            ck_assert_msg(seen[op][dtype] || !needs_a_case(op, dtype), "op_tables.c has no case of %s on %s",
                          lks_ops[op].text, lks_dtype_text(dtype));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("ops");
    TCase *cases = tcase_create("ops");
    tcase_add_loop_test(cases, ops_give_known_values, 0, TEST_KNOWN_GROUPS);
    tcase_add_test(cases, philox_gives_the_published_words);
    tcase_add_test(cases, uniform_counts_by_position_and_tick);
    tcase_add_loop_test(cases, sparse_products_add_up_repeated_columns, 0, 2);
    tcase_add_test(cases, replicas_may_make_different_numbers_of_trips);
    tcase_add_loop_test(cases, tapes_grow_and_the_call_stores_once, 0, 2);
    tcase_add_loop_test(cases, a_failed_call_names_the_value_and_changes_nothing, 0, 2);
    tcase_add_loop_test(cases, every_op_survives_replication, 0, LKS_DTYPE_COUNT);
    tcase_add_loop_test(cases, control_flow_and_variables_survive_replication, 0, LKS_DTYPE_COUNT);
    tcase_add_test(cases, the_tables_cover_every_op_and_element_type);
    suite_add_tcase(suite, cases);
    return suite;
}
