/* A `for` whose trips the threads claim, written as a printed stage since only passes make one. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <stdio.h>

/* Each trip adds a block of x to its place in the total, so a trip that ran twice or never would show. */
static const char *const trips[] = {
    "next: f32[100] mirrored = update(total, sum, i, axis=0)\n",
    /* The total is read after its update, which then can't be made in place. */
    "next: f32[100] mirrored = update(total, sum, i, axis=0)\n"
    "late: f32[margin + 7] mirrored = dynamic_slice(next, i, axis=0, size=margin + 7)\n"
    "again: f32[margin + 7] mirrored = add(late, old)\n"
    "last: f32[100] mirrored = update(total, again, i, axis=0)\n",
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
            ck_assert_float_eq((float)test_get(test_output(run, "z"), i), i < begin ? y : trip ? y + x + y : y + x);
        }
    }
    test_close(run);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("parallel loops");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, each_trip_runs_once, 0, 4);
    suite_add_tcase(suite, all);
    return suite;
}
