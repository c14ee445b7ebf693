#include "train/metrics.h"

#include "support/float_mode.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUM, WEIGHTS };

static const lks_type *output_type(const lks_executable *step, int output) {
    return &step->results.items[output].type;
}

/* The first scalar output that is called `name` and then `suffix`, or -1. */
static int find_scalar(const lks_executable *step, const char *name, const char *suffix) {
    const size_t length = strlen(name);
    for (int i = 0; i < step->signature.outputs.count; i++) {
        const char *other = step->signature.outputs.items[i];
        if (output_type(step, i)->rank == 0 && strncmp(other, name, length) == 0 && strcmp(other + length, suffix) == 0)
            return i;
    }
    return -1;
}

static bool ends_with(const char *text, const char *suffix) {
    const size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

lks_status lks_metrics_open(lks_metrics *metrics, const lks_executable *step, const char *prefix, lks_error *err) {
    metrics->items = calloc((size_t)step->signature.outputs.count + 1, sizeof *metrics->items);
    if (!metrics->items) return lks_no_memory(err);
    for (int i = 0; i < step->signature.outputs.count; i++) {
        const char *name = step->signature.outputs.items[i];
        if (find_scalar(step, name, "") != i) continue;
        lks_metric metric = {
            .output = i, .weight = find_scalar(step, name, "_weight"), .totalled = ends_with(name, "_sum")};
        metric.dtype = output_type(step, i)->dtype;
        if (metric.weight >= 0) metric.weight_dtype = output_type(step, metric.weight)->dtype;
        if (asprintf(&metric.name, "%s%s", prefix, name) < 0) return lks_no_memory(err);
        metrics->items[metrics->count++] = metric;
    }
    return LKS_OK;
}

void lks_metrics_release(lks_metrics *metrics) {
    for (int i = 0; i < metrics->count; i++) {
        free(metrics->items[i].name);
        free(metrics->items[i].history);
    }
    free(metrics->items);
    *metrics = (lks_metrics){0};
}

void lks_metrics_start_epoch(lks_metrics *metrics) {
    for (int i = 0; i < metrics->count; i++) {
        lks_metric_set_totals(&metrics->items[i], (const double[]){0, 0});
    }
}

const lks_metric *lks_metrics_find(const lks_metrics *metrics, const char *name) {
    for (int i = 0; i < metrics->count; i++)
        if (strcmp(metrics->items[i].name, name) == 0) return &metrics->items[i];
    return NULL;
}

double lks_metric_read(const lks_metric *metric, void *const *outputs) {
    const bool weightless = metric->weight >= 0 && lks_get_float(metric->weight_dtype, outputs[metric->weight], 0) == 0;
    return weightless ? 0 : lks_get_float(metric->dtype, outputs[metric->output], 0);
}

void lks_metrics_add(lks_metrics *metrics, void *const *outputs, int64_t rows) {
    const uint32_t mode = lks_enter_ieee_mode();
    for (int i = 0; i < metrics->count; i++) {
        lks_metric *metric = &metrics->items[i];
        const double value = lks_get_float(metric->dtype, outputs[metric->output], 0);
        const double weight =
            metric->weight < 0 ? (double)rows : lks_get_float(metric->weight_dtype, outputs[metric->weight], 0);
        const double *totals = metric->totals;
        if (metric->totalled)
            lks_metric_set_totals(metric, (const double[]){totals[SUM] + value, totals[WEIGHTS] + (double)rows});
        else if (weight != 0) /* a mean over nothing is NaN, and must not spoil the rest */
            lks_metric_set_totals(metric, (const double[]){totals[SUM] + value * weight, totals[WEIGHTS] + weight});
    }
    lks_leave_ieee_mode(mode);
}

void lks_metric_set_totals(lks_metric *metric, const double totals[2]) {
    const uint32_t mode = lks_enter_ieee_mode();
    memcpy(metric->totals, totals, sizeof metric->totals);
    const double value = totals[WEIGHTS] == 0 ? NAN : totals[SUM] / (metric->totalled ? 1 : totals[WEIGHTS]);
    metric->value = isnan(value) ? NAN : value; /* processors differ in the sign of one that they make */
    lks_leave_ieee_mode(mode);
}

lks_status lks_metrics_end_epoch(lks_metrics *metrics, lks_error *err) {
    for (int i = 0; i < metrics->count; i++) {
        lks_metric *metric = &metrics->items[i];
        double *history = realloc(metric->history, (size_t)(metrics->epochs + 1) * sizeof *history);
        if (!history) return lks_no_memory(err);
        history[metrics->epochs] = metric->value;
        metric->history = history;
    }
    metrics->epochs++;
    return LKS_OK;
}

lks_status lks_metrics_show(const lks_metrics *metrics, lks_data *data, lks_error *err) {
    for (int i = 0; i < metrics->count; i++) {
        const lks_array array = {.name = metrics->items[i].name, .dtype = LKS_F64, .values = &metrics->items[i].value};
        LKS_TRY(lks_data_show(data, &array, NULL, err));
    }
    return LKS_OK;
}

lks_status lks_metrics_copy(const lks_metrics *metrics, bool last_only, lks_data *data, lks_error *err) {
    for (int i = 0; data && i < metrics->count; i++) {
        const lks_metric *metric = &metrics->items[i];
        const lks_array form = {
            .name = metric->name, .dtype = LKS_F64, .rank = !last_only, .shape = {last_only ? 0 : metrics->epochs}};
        void *values = NULL;
        LKS_TRY(lks_data_reserve(data, &form, &values, err));
        if (last_only)
            memcpy(values, &metric->value, sizeof metric->value);
        else if (metrics->epochs > 0)
            memcpy(values, metric->history, (size_t)metrics->epochs * sizeof *metric->history);
    }
    return LKS_OK;
}
