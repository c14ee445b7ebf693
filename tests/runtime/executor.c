/* The code cache, the team of threads, and calls of one executable at many batch sizes. */
#include "runtime/device/thread_pool.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/suite.h"

#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char model[] = "step s(x: f32[batch, 5]) { y = sum(exp(x), axis=0) @ transpose(x); return y }";

/* Compiles through the cache in `folder`, checks the result, and says whether all the code was there. */
static bool comes_from_cache(const char *folder, const char *text) {
    const test_way way = {.engine = &test_compiled, .cache = folder};
    test_run *run = test_open(text, way), *reference = test_open(text, test_reference(way));
    test_call(run);
    test_call(reference);
    test_assert_same(run, reference, 1e-5);
    const bool cached = test_is_from_cache(run);
    test_close(run);
    test_close(reference);
    return cached;
}

START_TEST(code_is_cached_by_its_content) {
    ck_assert(!comes_from_cache("new/folder", model));
    ck_assert(comes_from_cache("new/folder", model));
    ck_assert(!comes_from_cache("new/folder",
                                "step s(x: f32[batch, 5]) { y = sum(sin(x), axis=0) @ transpose(x); return y }"));
}

START_TEST(a_damaged_entry_is_compiled_again) {
    ck_assert(!comes_from_cache("cache", model));
    glob_t entries;
    ck_assert_int_eq(glob("cache/*", 0, NULL, &entries), 0);
    const char *victim = entries.gl_pathv[0];
    if (_i == 0) ck_assert_int_eq(truncate(victim, 100), 0);
    if (_i == 1) ck_assert_int_eq(rename(entries.gl_pathv[1], victim) || link(victim, entries.gl_pathv[1]), 0);
    if (_i == 2) TEST_DATA_SAVE(victim, "not an object, nor its checksum");
    globfree(&entries);
    ck_assert(!comes_from_cache("cache", model));
    ck_assert(comes_from_cache("cache", model));
}

START_TEST(an_unusable_cache_is_no_error) {
    TEST_DATA_SAVE("file", "x");
    ck_assert(!comes_from_cache("file/cache", model));
    ck_assert(!comes_from_cache("file/cache", model));
}

START_TEST(one_executable_serves_every_batch_up_to_its_capacity) {
    const test_way way = {.engine = &test_compiled, .replicas = 3, .threads = 2, .batch = 9};
    test_run *run = test_open(model, way);
    for (run->way.batch = 9; run->way.batch > 0; run->way.batch--) {
        test_run *reference = test_open(model, test_reference(run->way));
        test_call(reference);
        test_call(run);
        test_tensor rows = *test_output(run, "y");
        rows.count = rows.type.dims[0].offset = run->way.batch;
        test_assert_close(&rows, test_output(reference, "y"), 1e-5);
        test_close(reference);
    }
    test_close(run);
}

START_TEST(the_same_call_gives_the_same_bits) {
    const char *text = "step s(x: f32[batch, 3000]) { y = sum(x * x); z = transpose(x[:, :40]) @ x; return y, z }";
    const test_way way = {.engine = &test_compiled, .replicas = 2, .threads = 3, .batch = 90};
    test_run *first = test_open(text, way), *second = test_open(text, way);
    test_call(first);
    for (int call = 0; call < 20; call++) {
        test_call(second);
        test_assert_same(second, first, 0);
    }
    test_close(first);
    test_close(second);
}

enum { REPLICAS = 3, THREADS = 2, MEMBERS = REPLICAS * THREADS, ROUNDS = 500 };

typedef struct {
    lks_thread_pool *team;
    int quitter; /* the member that abandons the run half way, or -1 */
    int posts[MEMBERS];
    atomic_int mistakes, finished;
} relay;

static void post_and_compare(void *context, int member) {
    relay *r = context;
    for (int round = 1; round <= ROUNDS; round++) {
        if (member == r->quitter && round == ROUNDS / 2) {
            lks_pool_abandon(r->team);
            return;
        }
        r->posts[member] = round;
        if (!lks_pool_wait(r->team, member / THREADS, NULL)) return;
        r->mistakes += r->posts[member ^ 1] != round;
        if (!lks_pool_wait(r->team, -1, NULL)) return;
        for (int other = 0; other < MEMBERS; other++) r->mistakes += r->posts[other] != round;
        if (!lks_pool_wait(r->team, -1, NULL)) return;
    }
    r->finished++;
}

START_TEST(barriers_hold_and_a_failure_releases_everyone) {
    lks_thread_pool *team = NULL;
    ck_assert_int_eq(lks_pool_open(REPLICAS, THREADS, &team, NULL), LKS_OK);
    for (int quitter = MEMBERS - 1; quitter >= -1; quitter--) {
        relay r = {.team = team, .quitter = quitter};
        lks_pool_run(team, post_and_compare, &r);
        ck_assert_int_eq(r.mistakes, 0);
        ck_assert_int_eq(r.finished, quitter < 0 ? MEMBERS : 0);
    }
    lks_pool_close(team);
}

START_TEST(the_caller_keeps_its_subnormals) {
    test_run *run = test_open(model, (test_way){.engine = &test_compiled});
    test_call(run);
    volatile float tiny = 1e-38F;
    ck_assert(tiny / 100 > 0);
    test_close(run);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("executor");
    TCase *all = tcase_create("executor");
    tcase_add_checked_fixture(all, test_data_begin, test_data_end);
    tcase_add_test(all, code_is_cached_by_its_content);
    tcase_add_loop_test(all, a_damaged_entry_is_compiled_again, 0, 3);
    tcase_add_test(all, an_unusable_cache_is_no_error);
    tcase_add_test(all, one_executable_serves_every_batch_up_to_its_capacity);
    tcase_add_test(all, the_same_call_gives_the_same_bits);
    tcase_add_test(all, barriers_hold_and_a_failure_releases_everyone);
    tcase_add_test(all, the_caller_keeps_its_subnormals);
    suite_add_tcase(suite, all);
    return suite;
}
