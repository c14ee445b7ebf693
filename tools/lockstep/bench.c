/* lockstep bench. */
#include "bench.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Chosen, not tuned: the fewest calls that have a median, and 8 MB of the latest timings. */
enum { LEAST_CALLS = 3, MOST_SAMPLES = 1 << 20 };

typedef struct bench {
    session *s;
    int64_t repeat; /* 0 to go by the seconds */
    double seconds;
    double *samples;
    measurement warm_up, timed_kernels;
    bench_report report;
} bench;

static int by_size(const void *a, const void *b) {
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static lks_status call(session *s) {
    return lks_model_call(s->model, s->step, s->inputs, s->results, s->err);
}

/* The first worker's clock counts. */
static lks_status is_before(session *s, double now, double end, bool *before) {
    *before = now < end;
    return lks_model_broadcast(s->model, before, sizeof *before, s->err);
}

static lks_status time_calls(bench *b, double *median_ms) {
    double last = now_seconds();
    const double warm = last + (b->repeat ? 0 : b->seconds / 10);
    for (bool early = true; early;) {
        TRY(call(b->s));
        TRY(is_before(b->s, now_seconds(), warm, &early));
    }
    last = now_seconds();
    const double end = last + b->seconds;
    int64_t calls = 0;
    int workers = 1;
    const bool alone = lks_model_worker(b->s->model, &workers) == 0 && workers == 1;
    for (bool early = true; b->repeat ? calls < b->repeat : calls < LEAST_CALLS || early;) {
        TRY(call(b->s));
        const double now = now_seconds();
        b->samples[calls++ % MOST_SAMPLES] = now - last;
        TRY(is_before(b->s, now, end, &early));
        last = alone ? now : now_seconds();
    }
    const size_t count = calls < MOST_SAMPLES ? (size_t)calls : MOST_SAMPLES;
    qsort(b->samples, count, sizeof *b->samples, by_size);
    *median_ms = 1e3 * (b->samples[(count - 1) / 2] + b->samples[count / 2]) / 2;
    return LKS_OK;
}

static lks_status describe(session *s, measurement *result) {
    TRY(lks_model_query(s->model, NULL, &result->model, s->err));
    for (lks_step_info *step = result->model->steps; step; step = step->next)
        if (step->calls > 0) result->step = step;
    return LKS_OK;
}

/* Opens the model afresh, so that every form starts from the same weights. */
static lks_status measure(bench *b, const char *const *options, measurement *result) {
    session *s = b->s;
    const bool first = !s->model;
    TRY(open_model(s, options));
    if (first) TRY(prepare_call(s, true));
    const double start = now_seconds();
    TRY(lks_model_prepare(s->model, s->step, s->inputs, NULL, s->err));
    result->compile_ms = 1e3 * (now_seconds() - start);
    if (!first) TRY(load_weights(s));
    TRY(time_calls(b, &result->step_ms));
    return describe(s, result);
}

/* With one size in the place of each range. */
static lks_status open_at_sizes(session *s, const lks_dim_info *dims, const char *option) {
    size_t count = 0;
    for (const lks_dim_info *dim = dims; dim; dim = dim->next) count++;
    char **options = (char **)calloc(count + 2, sizeof *options), **end = options;
    if (!options) return no_memory(s->err);
    *end++ = (char *)option;
    bool written = true;
    for (const lks_dim_info *dim = dims; dim && written; dim = dim->next) {
        if (dim->size == 0) continue;
        written = asprintf(end, "dim=%s=%" PRId64, dim->name, dim->size) >= 0;
        end += written;
    }
    const lks_status status = written ? open_model(s, (const char *const *)options) : no_memory(s->err);
    while (--end > options) free(*end);
    free((void *)options);
    return status;
}

/* One call, with code for the very sizes that were timed. That for a range would count the work of its capacity. */
static lks_status call_at_sizes(session *s, const measurement *timed, const char *option, measurement *result) {
    TRY(open_at_sizes(s, timed->model->dims, option));
    TRY(lks_model_prepare(s->model, s->step, s->inputs, NULL, s->err));
    TRY(load_weights(s));
    TRY(call(s));
    return describe(s, result);
}

static bool has_range(const session *s) {
    for (const given_flag *flag = s->args.flags; flag < s->args.flags + s->args.flag_count; flag++)
        if (strcmp(flag->name, "--dim") == 0 && strstr(flag->option, "..")) return true;
    return false;
}

static lks_status measure_form(bench *b, bench_form form) {
    char mode[32];
    snprintf(mode, sizeof mode, "mode=%s", form_name(form));
    measurement *timed = &b->report.forms[form], sized = {0};
    TRY(measure(b, (const char *[]){mode, "cache=", NULL}, timed));
    if (!has_range(b->s)) return LKS_OK;
    TRY(call_at_sizes(b->s, timed, mode, &sized));
    timed->step->flops = sized.step->flops;
    lks_info_free(sized.model);
    return LKS_OK;
}

static void discount(lks_step_info *step, const lks_step_info *earlier) {
    step->calls -= earlier->calls;
    const lks_kernel_info *before = earlier->profile;
    for (lks_kernel_info *kernel = step->profile; kernel && before; kernel = kernel->next, before = before->next) {
        kernel->launches -= before->launches;
        kernel->seconds -= before->seconds;
    }
}

/* A run of its own, since timing each kernel slows the step. The first call is left out, as it touches new memory. */
static lks_status measure_profile(bench *b) {
    session *s = b->s;
    TRY(call_at_sizes(s, &b->report.forms[b->report.forms[FUSED].step ? FUSED : UNFUSED], "profile", &b->warm_up));
    TRY(time_calls(b, &b->timed_kernels.step_ms));
    TRY(describe(s, &b->timed_kernels));
    discount(b->timed_kernels.step, b->warm_up.step);
    b->report.profiled = (profile){.step = b->timed_kernels.step, .step_ms = b->timed_kernels.step_ms};
    return measure_peak(b->s, &b->timed_kernels, &b->report.profiled.best);
}

/* No compile time should include loading the code generator. */
static lks_status load_generator(session *s) {
    lks_model *model = NULL;
    TRY(lks_model_open_text("step s(x: f32) { y = x * x; return y }", NULL,
                            (const char *[]){"replicas=1", "cache=", NULL}, &model, s->err));
    (void)lks_model_prepare(model, NULL, NULL, NULL, NULL); /* a machine with only GPUs may have none */
    lks_model_close(model);
    return LKS_OK;
}

/* A pipe is left unread. */
static bool is_bundle(const char *path) {
    struct stat facts;
    char start[SELFMAG] = "";
    FILE *file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file) return false;
    const bool is_library = fread(start, 1, SELFMAG, file) == SELFMAG && memcmp(start, ELFMAG, SELFMAG) == 0;
    fclose(file);
    return is_library;
}

static lks_status run_bench(bench *b) {
    session *s = b->s;
    const bool interpreted = flag_value(&s->args, "--interpret"), profiled = flag_value(&s->args, "--profile");
    if (interpreted && profiled) return fail(s->err, LKS_MISUSE, "--profile lists kernels, and --interpret has none");
    const bool unfused_only = flag_value(&s->args, "--no-fuse"), fused_only = flag_value(&s->args, "--fused-only");
    if (fused_only && (interpreted || unfused_only))
        return fail(s->err, LKS_MISUSE, "--fused-only and %s leave nothing to time",
                    interpreted ? "--interpret" : "--no-fuse");
    if (!interpreted && is_bundle(s->args.words[0]))
        return fail(s->err, LKS_INVALID,
                    "bench compiles the step, so it needs the .mir source, and %s is a bundle; to time that, use "
                    "`lockstep run --repeat N`",
                    s->args.words[0]);
    TRY(flag_count(&s->args, "--repeat", &b->repeat, s->err));
    TRY(flag_seconds(&s->args, "--seconds", &b->seconds, s->err));
    if (!interpreted) TRY(load_generator(s));
    if (!interpreted && !unfused_only) TRY(measure_form(b, FUSED));
    if (!fused_only) TRY(measure_form(b, interpreted ? INTERPRETED : UNFUSED));
    if (profiled) TRY(measure_profile(b));
    return print_bench_report(&b->report, s->json, s->err);
}

lks_status command_bench(session *s) {
    bench b = {.s = s, .seconds = 1, .samples = malloc(MOST_SAMPLES * sizeof *b.samples)};
    const lks_status status = b.samples ? run_bench(&b) : no_memory(s->err);
    free(b.samples);
    for (int form = 0; form < FORM_COUNT; form++) lks_info_free(b.report.forms[form].model);
    lks_info_free(b.warm_up.model);
    lks_info_free(b.timed_kernels.model);
    return status;
}
