/* A `for` whose trips the threads claim, written as a printed stage since only passes make one. */
#include "backends/plan/plan.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <stdio.h>

/* Each trip adds a block of x to its place in the total, so a trip that ran twice or never would show. */
static const char *const trips[] = {
    "next: f32[100] mirrored = update(total, sum, i, axis=0)\n",
    /* This writes all of the total, so trips that ran together would undo each other's updates. */
    "next: f32[100] mirrored = update(total, sum, i, axis=0)\n"
    "last: f32[100] mirrored = copy(next)\n",
};

static test_run *open_loop(int trip, test_way way) {
    char text[2048];
    snprintf(text, sizeof text,
             "mir 1\nstage replicated, replicas %d\n"
             "step s(x: f32[100], y: f32[100], at: i32) {\n"
             "x: f32[100] mirrored = feed values(x)\ny: f32[100] mirrored = feed values(y)\n"
             "at: i32 mirrored = feed values(at)\n"
             "begin: i32 mirrored = check(at, size=50, check=index)\nend: i32 mirrored = constant(data=100)\n"
             "z: f32[100] mirrored = for(begin, end, y, step=7, flag=true) with i: i32 mirrored, total: f32[100] "
             "mirrored {\n"
             "old: f32[margin + 7] mirrored = dynamic_slice(total, i, axis=0, size=margin + 7)\n"
             "new: f32[margin + 7] mirrored = dynamic_slice(x, i, axis=0, size=margin + 7)\n"
             "sum: f32[margin + 7] mirrored = add(old, new)\n%syield %s\n}\nreturn z = z\n}\n",
             way.replicas, trips[trip], trip ? "last" : "next");
    return test_open(text, way);
}

START_TEST(each_trip_runs_once) {
    const int trip = _i % 2;
    test_run *run = open_loop(trip, (test_way){.engine = &test_compiled, .replicas = 1 + _i / 2, .threads = 3});
    for (int call = 0; call < 60; call++) {
        const int begin = call * 7 % 60;
        test_put(test_input(run, "at"), 0, begin);
        ck_assert_int_eq(test_try_call(run) == LKS_OK, begin < 50);
        for (int i = 0; i < 100 && begin < 50; i++) {
            const float x = (float)test_get(test_input(run, "x"), i), y = (float)test_get(test_input(run, "y"), i);
            ck_assert_float_eq((float)test_get(test_output(run, "z"), i), i < begin ? y : y + x);
        }
    }
    test_close(run);
}
END_TEST

START_TEST(only_updates_in_place_are_shared_out) {
    test_run *run = open_loop(_i, (test_way){.replicas = 1, .stage = LKS_STAGE_FUSED});
    lks_plan_options options = {.capacity = 1, .replicas = 1, .threads = 3};
    ck_assert_int_eq(lks_find_cpu(NULL, &options.cpu, NULL), LKS_OK);
    const lks_plan *plan = lks_make_plan(&run->arena, run->step->graph, &options);
    int threads = 0;
    for (int i = 0; i < plan->instructions.count; i++) {
        const lks_instruction *at = &plan->instructions.items[i];
        if (at->parallel) threads = at->threads.count;
        if (at->in_parallel) ck_assert_int_eq(at->wait, LKS_WAIT_NONE);
    }
    ck_assert_int_eq(threads, _i ? 1 : 3);
    test_close(run);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("parallel loops");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, each_trip_runs_once, 0, 4);
    tcase_add_loop_test(all, only_updates_in_place_are_shared_out, 0, 2);
    suite_add_tcase(suite, all);
    return suite;
}
