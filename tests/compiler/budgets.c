/* The plans of two large steps on an H100 stay within their budgets. Those are counts and estimates, not timings. */
#include "tests/helpers/command.h"
#include "tests/helpers/suite.h"

#include <stdlib.h>
#include <string.h>

enum { GPUS = 8, LEAST_BUCKET_BYTES = 1 << 20 };

static const struct {
    const char *model, *flags;
    int batch;
    double gigabytes, memory, milliseconds;
} steps[] = {
    {"gpt2", "", 8, 30, 6, 17},
    {"gpt2", "-D WORDS=50257", 8, 30, 6, 17},
    {"resnet50", "", 256, 90, 13, 40},
};

static char *models;

static void begin(void) {
    models = realpath("tools/benchmarks/gpu", NULL);
    test_command_begin();
}

static void end(void) {
    test_command_end();
    free(models);
}

static const json_t *plan_of(int step, int gpus) {
    return test_command_json(
        "compile %s/%s.mir --emit plan --json --card h100 --precision mixed_bf16 --batch %d --replicas %d %s", models,
        steps[step].model, steps[step].batch * gpus, gpus, steps[step].flags);
}

static const char *text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

START_TEST(on_one_gpu) {
    const json_t *plan = plan_of(_i, 1), *events = json_object_get(plan, "events");
    ck_assert_double_le(test_json_number(plan, "bytes") / 1e9, steps[_i].gigabytes);
    ck_assert_double_le((test_json_number(plan, "arena_bytes") + test_json_number(plan, "variable_bytes")) / 1e9,
                        steps[_i].memory);
    ck_assert_double_le(test_json_number(plan, "estimate_ms"), steps[_i].milliseconds);
    for (size_t i = 0; i < json_array_size(events); i++)
        ck_assert_ptr_null(strstr(text(json_array_get(events, i), "shape"), "1024, 1024]"));
}
END_TEST

/* Batch norm's statistics are needed at once, and are far smaller than a bucket. */
START_TEST(all_buckets_but_the_last_overlap) {
    const json_t *plan = plan_of(_i, GPUS), *events = json_object_get(plan, "events");
    int buckets = 0;
    bool overlapped = true;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (strcmp(text(event, "what"), "all_reduce") != 0 || test_json_number(event, "bytes") < LEAST_BUCKET_BYTES)
            continue;
        ck_assert_msg(overlapped, "the step waits for bucket %d, which is not the last", buckets);
        overlapped = json_is_true(json_object_get(event, "overlapped"));
        buckets++;
    }
    ck_assert_int_ge(buckets, 3);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("budgets");
    TCase *cases = tcase_create("all");
    tcase_add_checked_fixture(cases, begin, end);
    test_add_costly_loop(cases, on_one_gpu, LKS_COUNT(steps));
    test_add_costly_loop(cases, all_buckets_but_the_last_overlap, LKS_COUNT(steps));
    suite_add_tcase(suite, cases);
    return suite;
}
