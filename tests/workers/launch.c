/* `lockstep launch`, and an embedder's own communicator. */
#include "tests/helpers/datasets.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"
#include "tests/helpers/workers.h"

#include <stdlib.h>
#include <sys/stat.h>

START_TEST(it_takes_its_hosts_from_a_cluster) {
    TEST_DATA_SAVE("count.mir", "step s() { n = all_reduce(1); return n }");
    setenv("TF_CONFIG", "{\"cluster\": {\"chief\": [\"localhost:1\"], \"worker\": [\"localhost:2\"]}}", 1);
    setenv("OMPI_MCA_btl", "self,tcp", 1);
    setenv("OMPI_MCA_btl_tcp_if_include", "lo", 1);
    setenv("OMPI_MCA_oob_tcp_if_include", "lo", 1);
    test_assert_alike(test_command_text("launch -- run count.mir --json"), "{\"n\": 2}", 0);
}

START_TEST(bench_keeps_the_workers_in_step) {
    TEST_DATA_SAVE("count.mir", "step s() { n = all_reduce(replica_id()); return n }");
    const json_t *report = test_command_json("launch -n 2 -- lockstep bench count.mir --seconds 0.05 --json");
    ck_assert_int_eq(json_integer_value(json_object_get(json_object_get(report, "fused"), "collectives")), 1);
}

START_TEST(an_embedder_passes_its_own_communicator) {
    const char *out = test_command_text("launch -n 3 -- %s/tests/workers/communicator", getenv("LOCKSTEP_BUILD"));
    test_assert_holds(out, "rank 0: 2 workers, total 46\n");
    test_assert_holds(out, "rank 1: 2 workers, total 46\n");
    test_assert_holds(out, "rank 2: 1 workers, total 61\n");
}

START_TEST(a_bundle_is_not_run_once_by_each_worker) {
    test_command_text("export model.mir --replicas 1 -o bundle");
    const test_outcome outcome = test_command("launch -n 2 -- train bundle/libmodel.so --data all.csv");
    ck_assert_int_eq(outcome.status, 2);
    test_assert_holds(outcome.errors, "a bundle is compiled for one process");
}

/* An mpirun that only says how it was called, and fails with the status that its last word gives. */
static void use_stand_in(void) {
    TEST_DATA_SAVE("mpirun", "#!/bin/sh\necho mpirun \"$@\"\nfor last; do :; done\nexit $last\n");
    ck_assert_int_eq(chmod("mpirun", 0700), 0);
    setenv("PATH", ".", 1);
}

START_TEST(hosts_and_settings_reach_mpirun) {
    use_stand_in();
    setenv("NCCL_DEBUG", "INFO", 1);
    const char *words = test_command_text("launch --hosts a,b:2 -- program 0");
    test_assert_holds(words, "-n 3 --bind-to none");
    test_assert_holds(words, "--host a,b:2 ");
    test_assert_holds(words, "-x NCCL_DEBUG=INFO ");
}

START_TEST(restarts_are_counted_and_bad_usage_gets_none) {
    use_stand_in();
    const test_outcome outcome = test_command("launch -n 2 --restarts 2 -- program %d", _i);
    ck_assert_int_eq(outcome.status, _i);
    ck_assert_int_eq(test_occurrences(outcome.out, "program"), _i == 1 ? 3 : 1);
}

static const char *const slips[][2] = {{"launch -- program", "say how many workers"},
                                       {"launch -n 0 -- program", "at least 1"},
                                       {"launch -n 2", "a command is missing"},
                                       {"launch -n 2 train model.mir --data all.csv", "put -- before"},
                                       {"launch --hosts a,,b -- program", "a list such as a,b:2"},
                                       {"launch --hosts a:x -- program", "a list such as a,b:2"}};

START_TEST(a_slip_is_explained) {
    use_stand_in();
    const test_outcome outcome = test_command("%s", slips[_i][0]);
    ck_assert_int_eq(outcome.status, 2);
    test_assert_holds(outcome.errors, slips[_i][1]);
}

Suite *test_suite(void) {
    TCase *launch = tcase_create("launch");
    tcase_add_checked_fixture(launch, test_workers_begin, test_command_end);
    tcase_add_test(launch, it_takes_its_hosts_from_a_cluster);
    tcase_add_test(launch, bench_keeps_the_workers_in_step);
    tcase_add_test(launch, an_embedder_passes_its_own_communicator);
    tcase_add_test(launch, a_bundle_is_not_run_once_by_each_worker);
    tcase_add_test(launch, hosts_and_settings_reach_mpirun);
    tcase_add_loop_test(launch, restarts_are_counted_and_bad_usage_gets_none, 0, 3);
    tcase_add_loop_test(launch, a_slip_is_explained, 0, LKS_COUNT(slips));
    Suite *suite = suite_create("launch");
    suite_add_tcase(suite, launch);
    return suite;
}
