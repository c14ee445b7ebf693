/* Generated code adds up in the order that passes/sum_order.h describes, bit for bit: on CPUs, or on the simulated GPU
 * if TEST_ON_GPU is set. */
#include "backends/cuda/layout.h"
#include "backends/kernel/index.h"
#include "tests/backends/only_kernel.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 6, GPU_TILE_DEPTH = 16 };

typedef struct {
    const char *text, *shows; /* words of its order */
    int threads;
} example;

static const example on_cpus[] = {
    {"step s(x: f32[3, 1003]) { y = sum(x, axis=1); return y }", "lanes along axis 1", 1},
    {"step s(x: f32[300, 64]) { y = sum(x, axis=0); return y }", "order: one by one", 2},
    {"step s(x: f64[64, 11]) { y = sum(transpose(x[:, :10])); return y }", "lanes along axis 0", 1},
    {"step s(x: f64[400003]) { y = sum(x); return y }", "3 threads share axis 0", 3},
    {"step s(x: f64[12, 30011]) { y = sum(x[:, 1:]); return y }", "3 threads share axis 0 in units of 1,", 3},
    {"step s(x: f32[700], w: f32[700]) { y = x @ w; return y }", "lanes along axis 0", 1},
    {"step s(x: f32[2, 703], w: f32[5, 703]) { y = x @ transpose(w); return y }", "16 lanes along axis 2, one", 2},
    {"step s(x: f32[2, 9001], w: f32[5, 9001]) { y = w @ transpose(x); return y }",
     "16 lanes along axis 2, runs of 256", 1},
    {"step s(x: f32[2, 703], w: f32[703, 130]) { y = x @ w; return y }", "order: runs of 240, one", 2},
    {"step s(x: f32[9, 300], w: f32[300, 64]) { y = x @ w; return y }", "runs of 160", 1},
    {"step s(x: f32[9, 6000], w: f32[6000, 64]) { y = x @ w; return y }", "depth blocks", 1},
    {"step s(x: f32[9, 9001], w: f32[9001, 64]) { y = x @ w; return y }", "stretches of", 1},
};

static const example on_gpus[] = {
    {"step s(x: f32[8, 2048]) { y = sum(x, axis=1); return y }", "256 threads take 4 in turn", 1},
    {"step s(x: f32[300, 64]) { y = sum(x, axis=0); return y }", "in trees of 2", 1},
    {"step s(x: f64[50001]) { y = sum(x); return y }", "blocks take 256 in turn", 1},
    {"step s(x: f32[8, 2100], w: f32[2100, 8]) { y = x @ w; return y }", "blocks take 16 in turn", 1},
};

/* Every input has these elements. */
static double element(lks_dtype dtype, int round, int64_t at) {
    const double number = (test_random("x", at * ROUNDS + round) - 0.5) / 3;
    return dtype == LKS_F32 ? (float)number : number;
}

typedef struct {
    const lks_kernel *kernel;
    const lks_sum_order *order;
    lks_dtype term, total;
} model;

static double add(lks_dtype dtype, double x, double y) {
    return dtype == LKS_F32 ? (float)(x + y) : x + y;
}

/* Where the term at that place in the visit is. */
static void find_counters(const model *m, int64_t ordinal, int64_t *counters) {
    const int last = m->order->lanes.axis;
    for (int turn = m->kernel->axis_count; turn >= 0; turn--) {
        const int axis = turn == m->kernel->axis_count ? last : turn;
        if (axis < 0 || turn == last || !m->kernel->axes[axis].inner) continue;
        counters[axis] = ordinal % m->kernel->axes[axis].capacity;
        ordinal /= m->kernel->axes[axis].capacity;
    }
}

static double read_at(const model *m, lks_expr offset, const int64_t *counters, int round) {
    int64_t at = offset->op == LKS_EXPR_LINEAR ? offset->number : 0, stride = 0;
    for (int axis = 0; axis < m->kernel->axis_count; axis++) {
        lks_stride_along(offset, axis, &stride);
        at += stride * counters[axis];
    }
    return element(m->term, round, at);
}

static int find_thread(const model *m, int64_t ordinal, const int64_t *counters) {
    const int count = m->order->threads.count, axis = m->order->threads.axis;
    const int64_t unit = m->order->threads.unit;
    if (axis < 0) return (int)(ordinal / unit % count);
    const int64_t units = lks_divide_up(m->kernel->axes[axis].capacity, unit);
    int thread = 0;
    while (counters[axis] / unit >= units * (thread + 1) / count) thread++;
    return thread;
}

static double merge_lanes(const model *m, double *lanes) {
    for (int half = m->order->lanes.count / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++) lanes[i] = add(m->total, lanes[i], lanes[i + half]);
    return lanes[0];
}

static double merge_threads(const model *m, double *threads) {
    const int count = m->order->threads.count, tree = m->order->threads.tree;
    for (int apart = 1; apart < tree; apart *= 2)
        for (int i = 0; i < count; i += 2 * apart) threads[i] = add(m->total, threads[i], threads[i + apart]);
    double total = 0;
    for (int i = 0; i < count; i += tree) total = add(m->total, total, threads[i]);
    return total;
}

typedef struct {
    double run, stretch, total;
    int64_t taken;
} part;

static void end_run(const model *m, part *p, bool last) {
    p->stretch = add(m->order->stretch ? m->term : m->total, p->stretch, p->run);
    p->run = 0;
    if (!last && m->order->stretch && p->taken % m->order->stretch != 0) return;
    p->total = add(m->total, p->total, p->stretch);
    p->stretch = 0;
}

static void take_term(const model *m, part *p, double first, double second) {
    if (m->order->runs.length && p->taken % m->order->runs.length == 0) end_run(m, p, false);
    p->taken++;
    if (m->order->contracted)
        p->run = m->term == LKS_F32 ? fmaf((float)first, (float)second, (float)p->run) : fma(first, second, p->run);
    else
        p->total = add(m->total, p->total, add(m->term, first * second, 0));
}

/* The first element of the result. */
static double sum_as_described(const model *m, int round) {
    lks_arena *arena = m->kernel->pool->known.arena;
    const int blocks = m->order->blocks.count, threads = m->order->threads.count, lanes = m->order->lanes.count;
    const lks_accesses accesses = lks_kernel_accesses(m->kernel); /* one or two factors, and the result */
    part *parts = LKS_NEW(arena, part, (int64_t)blocks * threads * lanes);
    for (int64_t ordinal = 0; ordinal < (int64_t)m->kernel->sum.terms; ordinal++) {
        int64_t counters[LKS_MAX_AXES] = {0};
        find_counters(m, ordinal, counters);
        const int64_t thread = ordinal / m->order->blocks.unit % blocks * threads + find_thread(m, ordinal, counters);
        take_term(m, &parts[thread * lanes + (lanes > 1 ? counters[m->order->lanes.axis] % lanes : 0)],
                  read_at(m, accesses.items[0].offset, counters, round),
                  accesses.count > 2 ? read_at(m, accesses.items[1].offset, counters, round) : 1);
    }
    double *of_lanes = LKS_NEW(arena, double, lanes), *of_threads = LKS_NEW(arena, double, threads);
    double *of_blocks = LKS_NEW(arena, double, threads);
    for (int block = 0; block < blocks; block++) {
        for (int thread = 0; thread < threads; thread++) {
            for (int lane = 0; lane < lanes; lane++, parts++) {
                end_run(m, parts, true);
                of_lanes[lane] = parts->total;
            }
            of_threads[thread] = merge_lanes(m, of_lanes);
        }
        of_blocks[block % threads] = add(m->total, of_blocks[block % threads], merge_threads(m, of_threads));
    }
    return add(m->term, merge_threads(m, of_blocks), 0);
}

static void assert_obeys(const example *e, const lks_kernel *kernel, const lks_sum_order *order, test_way way) {
    const char *text = lks_sum_order_text(kernel->pool->known.arena, order);
    ck_assert_msg(strstr(text, e->shows), "%s", text);
    way.engine = &test_compiled;
    test_run *run = test_open(e->text, way);
    const test_tensor *y = test_output(run, "y");
    const model m = {kernel, order, y->type.dtype, kernel->accumulators.items[0].item->dtype};
    for (int round = 0; round < ROUNDS; round++) {
        for (const test_tensor *x = run->feeds.items; x < run->feeds.items + run->feeds.count; x++)
            for (int64_t at = 0; at < x->count; at++) test_put(x, at, element(m.term, round, at));
        test_call(run);
        const double wanted = sum_as_described(&m, round);
        ck_assert_msg(test_get(y, 0) == wanted, "%a is not %a, by the %s", test_get(y, 0), wanted, text);
    }
    test_close(run);
}

START_TEST(cpu_code_obeys) {
    const example *e = &on_cpus[_i];
    const only_kernel only = lower_only_kernel(e->text, 1);
    /* The last instruction set has no FMA. */
    for (int i = 0; test_cpu(i + 1); i++) {
        const lks_cpu cpu = cpu_called(test_cpu(i));
        const lks_schedule schedule = schedule_on(only.kernel, &cpu, e->threads);
        assert_obeys(e, only.kernel, &schedule.order, (test_way){.cpu = test_cpu(i), .threads = e->threads});
        ck_assert_ptr_nonnull(strstr(key_of(&schedule), lks_sum_order_text(&only.run->arena, &schedule.order)));
    }
    test_close(only.run);
}

START_TEST(gpu_code_obeys) {
    const only_kernel only = lower_only_kernel(on_gpus[_i].text, 1);
    const lks_cuda_writer w = lks_cuda_begin(&only.run->arena, only.kernel, (bool[]){true, true, true});
    const lks_sum_order order = only.kernel->product ? lks_order_for_gpu_tiles(&only.kernel->sum, 1, GPU_TILE_DEPTH)
                                                     : lks_lay_out_threads(&w).order;
    assert_obeys(&on_gpus[_i], only.kernel, &order,
                 (test_way){.devices = "gpu:0", .replicas = 1, .without = 1 << LKS_PART_CUBLAS});
    test_close(only.run);
}

/* The scheduler would like both lanes and threads along this axis. */
START_TEST(a_running_total_is_not_divided) {
    const only_kernel only = lower_only_kernel("step s(x: f32[400000]) { y = cumsum(x, axis=0); return y }", 1);
    const lks_cpu cpu = cpu_called("avx2");
    const lks_schedule schedule = schedule_on(only.kernel, &cpu, 3);
    ck_assert_str_eq(lks_sum_order_text(&only.run->arena, &schedule.order), "sum order: one by one");
    ck_assert_int_eq(schedule.width, 1);
    ck_assert_int_eq(schedule.threads.count, 1);
    test_close(only.run);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("sum_order");
    TCase *all = tcase_create("all");
    if (getenv("TEST_ON_GPU")) {
        test_add_costly_loop(all, gpu_code_obeys, LKS_COUNT(on_gpus));
    } else {
        tcase_add_loop_test(all, cpu_code_obeys, 0, LKS_COUNT(on_cpus));
        tcase_add_test(all, a_running_total_is_not_divided);
    }
    suite_add_tcase(suite, all);
    return suite;
}
