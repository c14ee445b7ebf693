#ifndef TESTS_BACKENDS_ONLY_KERNEL_H
#define TESTS_BACKENDS_ONLY_KERNEL_H

#include "backends/cpu/schedule.h"
#include "tests/helpers/run.h"

#include <check.h>

/* A step that needs one kernel, lowered for that batch size. Close its run. */
typedef struct {
    test_run *run;
    const lks_kernel *kernel;
} only_kernel;

static inline only_kernel lower_only_kernel(const char *text, int64_t capacity) {
    only_kernel only = {.run = test_open(text, (test_way){.optimize = true, .stage = LKS_STAGE_FUSED})};
    const lks_block *body = only.run->step->graph->body;
    const lks_sizes sizes = {.of = {[LKS_BATCH] = capacity, [LKS_LOCAL_BATCH] = capacity}};
    ck_assert_int_eq(test_count_ops(body, LKS_OP_FUSION), 1);
    for (int i = 0; i < body->nodes.count; i++)
        if (body->nodes.items[i]->op == LKS_OP_FUSION)
            only.kernel = lks_lower_fusion(&only.run->arena, body->nodes.items[i], &sizes, false, false);
    return only;
}

static inline lks_schedule schedule_on(const lks_kernel *kernel, const lks_cpu *cpu, int threads) {
    lks_schedule schedule = lks_schedule_kernel(kernel, cpu);
    lks_share_work(&schedule, (lks_thread_set){.count = threads, .whole_group = true}, 1);
    return schedule;
}

static inline lks_cpu cpu_called(const char *name) {
    lks_cpu cpu;
    ck_assert_int_eq(lks_find_cpu(name, &cpu, NULL), LKS_OK);
    return cpu;
}

/* The key of its code in the cache. */
static inline const char *key_of(const lks_schedule *schedule) {
    lks_text text = {.arena = schedule->kernel->pool->known.arena};
    lks_print_kernel(&text, schedule->kernel);
    lks_print_schedule(&text, schedule);
    return text.chars;
}

#endif
