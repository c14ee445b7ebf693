#include "tests/end_to_end/random/reference.h"

#include "tests/end_to_end/random/shake.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Most results pass after the first shaken runs. The rest are for a comparison or a `floor` that seldom tips. */
enum { FIRST_SHAKES = 2, MOST_SHAKES = 32, MARGIN = 4 };

/* Infinite between integers that differ, and between a finite number and one that is not. */
static double distance(const test_tensor *a, const test_tensor *b, int64_t at) {
    const lks_dtype dtype = a->type.dtype;
    if (!lks_is_float(dtype))
        return lks_get_integer(dtype, a->data, (size_t)at) == lks_get_integer(dtype, b->data, (size_t)at) ? 0
                                                                                                          : INFINITY;
    const double x = test_get(a, at), y = test_get(b, at);
    if (x == y || (isnan(x) && isnan(y))) return 0;
    return isfinite(x) && isfinite(y) ? fabs(x - y) : INFINITY;
}

static void shake(reference *wanted) {
    allow((allowances){.half_parts = wanted->t->half && wanted->t->on->replicas > 1,
                       .half_parts_in_loops = wanted->t->on->replicas > 1,
                       .convolves_padding = wanted->t->on->gpu});
    set_shaking(++wanted->shakes);
    const record shaken = interpret(wanted->t, wanted->step);
    set_shaking(0);
    wanted->unsettled |= memcmp(shaken.failed, wanted->exact.failed, sizeof shaken.failed) != 0;
    for (int call = 0; call < shaken.calls && !wanted->unsettled; call++)
        for (int i = 0; i < shaken.count; i++) {
            const test_tensor *exact = &wanted->exact.tensors[call][i];
            double *spreads = wanted->spreads[call][i];
            for (int64_t at = 0; at < exact->count; at++)
                spreads[at] = fmax(spreads[at], distance(&shaken.tensors[call][i], exact, at));
        }
}

static bool is_zero(const test_tensor *output) {
    return strncmp(output->name, ZERO_PREFIX, strlen(ZERO_PREFIX)) == 0 && output->count == 1;
}

static void require_zero(reference *wanted, int call, int position) {
    const test_tensor *output = &wanted->exact.tensors[call][position];
    if (!is_zero(output)) return;
    const double value = test_get(output, 0), *spread = wanted->spreads[call][position];
    while (isfinite(value) && fabs(value) > MARGIN * *spread && !wanted->unsettled) {
        if (wanted->shakes == MOST_SHAKES)
            lks_raise(wanted->step->graph->module->arena, LKS_FAILED,
                      "not zero: in call %d, %s is %.17g give or take %.2g", call + 1, output->name, value,
                      MARGIN * *spread);
        shake(wanted);
    }
}

reference make_reference(const trial *t, const lks_step *step) {
    lks_arena *arena = step->graph->module->arena;
    reference wanted = {.t = t, .step = step, .exact = interpret(t, step)};
    for (int call = 0; call < wanted.exact.calls; call++) {
        wanted.spreads[call] = LKS_NEW(arena, double *, wanted.exact.count);
        for (int i = 0; i < wanted.exact.count; i++)
            wanted.spreads[call][i] = LKS_NEW(arena, double, wanted.exact.tensors[call][i].count);
    }
    while (wanted.shakes < FIRST_SHAKES) shake(&wanted);
    for (int call = 0; call < wanted.exact.calls; call++)
        for (int i = 0; i < wanted.exact.outputs; i++) require_zero(&wanted, call, i);
    return wanted;
}

static void judge_tensor(reference *wanted, int call, int position, const test_tensor *got) {
    lks_arena *arena = wanted->step->graph->module->arena;
    const test_tensor *exact = &wanted->exact.tensors[call][position];
    const double *spreads = wanted->spreads[call][position];
    if (!lks_same_type(&got->type, &exact->type))
        lks_raise(arena, LKS_FAILED, "a wrong type: %s is %s", got->name, lks_type_text(arena, &got->type));
    for (int64_t at = 0; at < exact->count; at++)
        while (distance(got, exact, at) > MARGIN * spreads[at] && !wanted->unsettled) {
            if (may_give_infinity_for_nan() && isnan(test_get(exact, at)) && isinf(test_get(got, at))) break;
            if (wanted->shakes == MOST_SHAKES)
                lks_raise(arena, LKS_FAILED,
                          "a wrong result: in call %d, %s[%" PRId64 "] is %.17g, not %.17g give or take %.2g", call + 1,
                          got->name, at, test_get(got, at), test_get(exact, at), MARGIN * spreads[at]);
            shake(wanted);
        }
}

void judge(reference *wanted, const record *got) {
    lks_arena *arena = wanted->step->graph->module->arena;
    const record *exact = &wanted->exact;
    if (got->count != exact->count) lks_raise(arena, LKS_FAILED, "a wrong number of outputs or variables");
    for (int call = 0; call < exact->calls && !wanted->unsettled; call++) {
        if (got->failed[call] != exact->failed[call])
            lks_raise(arena, LKS_FAILED, "a wrong status: call %d should %s", call + 1,
                      exact->failed[call] ? "fail" : "pass");
        for (int i = 0; i < exact->count; i++)
            judge_tensor(wanted, call, i, counterpart(got, call, i, exact->tensors[call][i].name));
    }
}

static void count_elements(const test_tensor *exact, const double *spreads, double counts[SHARPNESS_COUNT]) {
    static const double limits[] = {[EXACT] = 0, [WITHIN_1E_5] = 1e-5, [WITHIN_1E_3] = 1e-3, [WITHIN_1E_1] = 1e-1};
    double largest = 0;
    for (int64_t at = 0; at < exact->count; at++)
        if (isfinite(test_get(exact, at))) largest = fmax(largest, fabs(test_get(exact, at)));
    for (int64_t at = 0; at < exact->count; at++) {
        int kind = EXACT;
        while (kind < BLUNT && MARGIN * spreads[at] > limits[kind] * largest) kind++;
        counts[kind == EXACT && isnan(test_get(exact, at)) ? NOT_A_NUMBER : kind] += 1 / (double)exact->count;
    }
}

void measure_sharpness(reference *wanted, bool fully, double shares[SHARPNESS_COUNT]) {
    while (fully && wanted->shakes < MOST_SHAKES) shake(wanted);
    double counts[SHARPNESS_COUNT] = {0}, total = 0;
    for (int call = 0; call < wanted->exact.calls; call++)
        for (int i = 0; i < wanted->exact.outputs; i++) {
            const test_tensor *exact = &wanted->exact.tensors[call][i];
            if (is_zero(exact)) continue;
            count_elements(exact, wanted->spreads[call][i], counts);
            total += exact->count > 0;
        }
    for (int kind = 0; kind < SHARPNESS_COUNT; kind++) shares[kind] += total > 0 ? counts[kind] / total : kind == EXACT;
}
