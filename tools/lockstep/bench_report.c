/* The results of `lockstep bench`, as tables or as JSON. */
#include "bench.h"
#include "print.h"

#include <inttypes.h>

const char *form_name(bench_form form) {
    static const char *const names[] = {[FUSED] = "fused", [UNFUSED] = "unfused", [INTERPRETED] = "interpreted"};
    return names[form];
}

static void print_form(const char *name, const measurement *form) {
    const lks_step_info *step = form->step;
    printf("%-12s %10.4f %9.1f %11.0f", name, form->step_ms, 1e-6 * step->flops / form->step_ms, form->compile_ms);
    if (step->compiled)
        printf(" %8d %12d %10s", step->kernels, step->collectives, in_bytes((double)step->arena_bytes).text);
    putchar('\n');
}

static void print_tables(const measurement *forms) {
    const measurement *timed = &forms[forms[FUSED].step ? FUSED : forms[UNFUSED].step ? UNFUSED : INTERPRETED];
    printf("step %s", sanitized(timed->step->name).text);
    if (timed->step->capacity > 0) printf(", batch %" PRId64, timed->step->capacity);
    printf(", replicas %d, threads in each %d%s\n\n", timed->model->replicas, timed->model->threads,
           timed->model->exact ? ", exact" : "");
    printf("%-12s %10s %9s %11s %8s %12s %10s\n", "", "step ms", "GFLOP/s", "compile ms", "kernels", "collectives",
           "memory");
    for (bench_form form = 0; form < FORM_COUNT; form++)
        if (forms[form].step) print_form(form_name(form), &forms[form]);
    if (forms[FUSED].step && forms[UNFUSED].step)
        printf("\nfused is %.2f times as fast as unfused\n", forms[UNFUSED].step_ms / forms[FUSED].step_ms);
}

/* Gives NULL if memory runs out. */
static json_t *form_json(const measurement *form) {
    const lks_step_info *step = form->step;
    if (!step->compiled)
        return json_pack("{sf sf sf}", "step_ms", form->step_ms, "compile_ms", form->compile_ms, "flops", step->flops);
    return json_pack("{sf sf si si sI sf}", "step_ms", form->step_ms, "compile_ms", form->compile_ms, "kernels",
                     step->kernels, "collectives", step->collectives, "arena_bytes", (json_int_t)step->arena_bytes,
                     "flops", step->flops);
}

static lks_status print_json(const measurement *forms, const profile *profiled, lks_error *err) {
    json_t *document = json_object();
    int failed = 0;
    for (bench_form form = 0; form < FORM_COUNT; form++)
        if (forms[form].step) failed |= json_object_set_new(document, form_name(form), form_json(&forms[form]));
    if (profiled->step) failed |= json_object_update_new(document, profile_json(profiled));
    if (!failed) {
        json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        putchar('\n');
    }
    json_decref(document);
    return failed ? no_memory(err) : LKS_OK;
}

lks_status print_bench_report(const bench_report *report, bool as_json, lks_error *err) {
    if (as_json) return print_json(report->forms, &report->profiled, err);
    print_tables(report->forms);
    return !report->profiled.step || print_profile(&report->profiled) ? LKS_OK : no_memory(err);
}
