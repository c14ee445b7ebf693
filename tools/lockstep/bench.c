/* lockstep bench. */
#include "print.h"
#include "session.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LEAST_CALLS = 3, MOST_SAMPLES = 1 << 20 };

typedef struct bench {
    session *s;
    int64_t repeat; /* 0 to go by the seconds */
    double seconds;
    double *samples;
    json_t *report;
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

static lks_status time_calls(bench *b, double *median) {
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
    *median = (b->samples[(count - 1) / 2] + b->samples[count / 2]) / 2;
    return LKS_OK;
}

/* The description of the one step that has been called. */
static json_t *called_step(const session *s) {
    json_t *steps = json_object_get(s->description, "steps");
    size_t i = 0;
    while (i < json_array_size(steps) && number_at(json_array_get(steps, i), "calls") == 0) i++;
    return json_array_get(steps, i);
}

/* Opens the model afresh, so that every form starts from the same weights. */
static lks_status measure(bench *b, const char *const *options, double *step_seconds, double *compile_seconds) {
    session *s = b->s;
    const bool first = !s->model;
    TRY(open_model(s, options));
    if (first) TRY(prepare_call(s, true));
    const double start = now_seconds();
    TRY(lks_model_prepare(s->model, s->step, s->inputs, NULL, s->err));
    *compile_seconds = now_seconds() - start;
    if (!first) TRY(load_weights(s));
    TRY(time_calls(b, step_seconds));
    return describe_model(s);
}

static lks_status add_form(bench *b, const char *form) {
    char mode[32];
    snprintf(mode, sizeof mode, "mode=%s", form);
    double step_seconds = 0, compile_seconds = 0;
    TRY(measure(b, (const char *[]){mode, "cache=", NULL}, &step_seconds, &compile_seconds));
    const json_t *step = called_step(b->s);
    json_t *result =
        json_pack("{sf sf sO* sO* sO* sO}", "step_ms", 1e3 * step_seconds, "compile_ms", 1e3 * compile_seconds,
                  "kernels", json_object_get(step, "kernels"), "collectives", json_object_get(step, "collectives"),
                  "arena_bytes", json_object_get(step, "arena_bytes"), "flops", json_object_get(step, "flops"));
    return json_object_set_new(b->report, form, result) == 0 ? LKS_OK : no_memory(b->s->err);
}

static json_t *profile_row(const json_t *kernel, double calls) {
    const double seconds = number_at(kernel, "seconds"), launches = number_at(kernel, "launches");
    const double rate = seconds > 0 ? 1e-9 * launches / seconds : 0;
    return json_pack("{sO sO sO sf sf sf sf}", "ops", json_object_get(kernel, "ops"), "file",
                     json_object_get(kernel, "file"), "line", json_object_get(kernel, "line"), "launches",
                     launches / calls, "ms", 1e3 * seconds / calls, "gflops", number_at(kernel, "flops") * rate, "gbps",
                     number_at(kernel, "bytes") * rate);
}

/* A run of its own, since timing each kernel slows the step. */
static lks_status add_profile(bench *b) {
    double unused = 0;
    TRY(measure(b, (const char *[]){"profile", NULL}, &unused, &unused));
    const json_t *step = called_step(b->s), *kernels = json_object_get(step, "profile");
    json_t *rows = json_array();
    if (json_object_set_new(b->report, "profile", rows) != 0) return no_memory(b->s->err);
    for (size_t k = 0; k < json_array_size(kernels); k++) {
        json_t *row = profile_row(json_array_get(kernels, k), number_at(step, "calls"));
        size_t place = k;
        while (place > 0 && number_at(json_array_get(rows, place - 1), "ms") < number_at(row, "ms")) place--;
        if (json_array_insert_new(rows, place, row) != 0) return no_memory(b->s->err);
    }
    return LKS_OK;
}

static void print_form(const json_t *report, const char *name) {
    const json_t *form = json_object_get(report, name);
    if (!form) return;
    const double step_ms = number_at(form, "step_ms");
    printf("%-12s %10.4f %9.1f %11.0f", name, step_ms, 1e-6 * number_at(form, "flops") / step_ms,
           number_at(form, "compile_ms"));
    if (json_object_get(form, "kernels"))
        printf(" %8.0f %12.0f %10s", number_at(form, "kernels"), number_at(form, "collectives"),
               in_bytes(number_at(form, "arena_bytes")).text);
    putchar('\n');
}

static void print_profile(const json_t *rows) {
    double total = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) total += number_at(json_array_get(rows, i), "ms");
    printf("\n%10s %6s %9s %9s %8s  %-24s %s\n", "ms", "share", "launches", "GFLOP/s", "GB/s", "source", "ops");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *file = text_at(row, "file"), *slash = strrchr(file, '/');
        char source[128] = "";
        if (*file) snprintf(source, sizeof source, "%s:%.0f", slash ? slash + 1 : file, number_at(row, "line"));
        printf("%10.4f %5.1f%% %9.4g %9.1f %8.1f  %-24s %s\n", number_at(row, "ms"),
               total > 0 ? 100 * number_at(row, "ms") / total : 0, number_at(row, "launches"), number_at(row, "gflops"),
               number_at(row, "gbps"), plain(source).text, text_at(row, "ops"));
    }
}

static void print_report(const bench *b) {
    const json_t *step = called_step(b->s), *model = b->s->description;
    printf("step %s", plain_at(step, "name").text);
    if (number_at(step, "capacity") > 0) printf(", batch %.0f", number_at(step, "capacity"));
    printf(", replicas %.0f, threads in each %.0f\n\n", number_at(model, "replicas"), number_at(model, "threads"));
    printf("%-12s %10s %9s %11s %8s %12s %10s\n", "", "step ms", "GFLOP/s", "compile ms", "kernels", "collectives",
           "memory");
    print_form(b->report, "fused");
    print_form(b->report, "unfused");
    print_form(b->report, "interpreted");
    const json_t *fused = json_object_get(b->report, "fused"), *unfused = json_object_get(b->report, "unfused");
    if (fused)
        printf("\nfused is %.2f times as fast as unfused\n",
               number_at(unfused, "step_ms") / number_at(fused, "step_ms"));
    if (json_object_get(b->report, "profile")) print_profile(json_object_get(b->report, "profile"));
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
    if (!interpreted && is_bundle(s->args.words[0]))
        return fail(s->err, LKS_INVALID,
                    "bench compiles the step, so it needs the .mir source, and %s is a bundle; to time that, use "
                    "`lockstep run --repeat N`",
                    s->args.words[0]);
    TRY(flag_count(&s->args, "--repeat", &b->repeat, s->err));
    TRY(flag_seconds(&s->args, "--seconds", &b->seconds, s->err));
    if (!interpreted) TRY(load_generator(s));
    if (!interpreted && !flag_value(&s->args, "--no-fuse")) TRY(add_form(b, "fused"));
    TRY(add_form(b, interpreted ? "interpreted" : "unfused"));
    if (profiled) TRY(add_profile(b));
    if (s->json)
        print_json(b->report);
    else
        print_report(b);
    return LKS_OK;
}

lks_status command_bench(session *s) {
    bench b = {.s = s, .seconds = 1, .samples = malloc(MOST_SAMPLES * sizeof *b.samples), .report = json_object()};
    const lks_status status = b.samples && b.report ? run_bench(&b) : no_memory(s->err);
    free(b.samples);
    json_decref(b.report);
    return status;
}
