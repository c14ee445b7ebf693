/* Where a step's time goes: by kind of kernel, by layer, and kernel by kernel. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_BYTES = 512 };

/* A table ends where its rows take less than this of the step. */
static const double least_share = 0.003;

/* The part in one call of the kernels that have the same key. */
typedef struct row {
    char key[KEY_BYTES];
    const lks_kernel_info *first;
    double launches, ms, backward_ms, flops, bytes;
    double ideal_ms; /* at the peak of the arithmetic or of the memory, whichever takes longer */
} row;

typedef struct table {
    row *rows; /* the slowest first */
    size_t count;
    double ms;
} table;

/* With "*" for the numbers of repeated blocks, as in "block*.fc2" and "layers.*", so that those add up. */
static void write_layer(char *key, const lks_kernel_info *kernel) {
    const char *name = kernel->layer ? kernel->layer : "";
    for (const char *first = key; *name && key < first + KEY_BYTES / 2;) {
        const size_t digits = strspn(name, "0123456789");
        const bool repeats = digits > 0 && (name[digits] == '.' || (!name[digits] && key > first && key[-1] == '.'));
        *key++ = (char)(repeats ? '*' : *name);
        name += repeats ? digits : 1;
    }
    *key = '\0';
}

static void write_kind(char *key, const lks_kernel_info *kernel) {
    snprintf(key, KEY_BYTES, "%s", kernel->kind);
}

static void write_whole(char *key, const lks_kernel_info *kernel) {
    write_layer(key, kernel);
    snprintf(key + strlen(key), KEY_BYTES / 2, "\n%d %d %s %s", kernel->backward, kernel->line, kernel->shape,
             kernel->ops);
}

static row row_of(const profile *p, const lks_kernel_info *kernel) {
    const double calls = (double)p->step->calls, launches = (double)kernel->launches / calls;
    const double ms = 1e3 * kernel->seconds / calls, flops = launches * kernel->flops, bytes = launches * kernel->bytes;
    const double gflops =
        is_half(kernel->dtype) ? p->best.half_gflops : p->best.gflops / (1 + (kernel->dtype == LKS_F64));
    return (row){"",
                 kernel,
                 launches,
                 ms,
                 kernel->backward ? ms : 0,
                 flops,
                 bytes,
                 1e-6 * fmax(flops / gflops, bytes / p->best.gbps)};
}

static void add_row(row *total, const row *part) {
    total->launches += part->launches;
    total->ms += part->ms;
    total->backward_ms += part->backward_ms;
    total->flops += part->flops;
    total->bytes += part->bytes;
    total->ideal_ms += part->ideal_ms;
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const row *)a)->key, ((const row *)b)->key);
}

static int by_time(const void *a, const void *b) {
    const double first = ((const row *)a)->ms, second = ((const row *)b)->ms;
    return (first < second) - (first > second);
}

/* Without `write_key`, each kernel has a row. The rows are NULL if memory runs out. */
static table tabulate(const profile *p, void (*write_key)(char *key, const lks_kernel_info *kernel)) {
    size_t kernels = 0;
    for (const lks_kernel_info *kernel = p->step->profile; kernel; kernel = kernel->next) kernels++;
    table t = {.rows = calloc(kernels + 1, sizeof(row))};
    if (!t.rows) return t;
    row *next = t.rows;
    for (const lks_kernel_info *kernel = p->step->profile; kernel; kernel = kernel->next, next++) {
        *next = row_of(p, kernel);
        if (write_key) write_key(next->key, kernel);
        t.ms += next->ms;
    }
    qsort(t.rows, kernels, sizeof(row), by_key);
    for (size_t i = 0; i < kernels; i++) {
        if (write_key && t.count > 0 && by_key(&t.rows[t.count - 1], &t.rows[i]) == 0)
            add_row(&t.rows[t.count - 1], &t.rows[i]);
        else
            t.rows[t.count++] = t.rows[i];
    }
    qsort(t.rows, t.count, sizeof(row), by_time);
    return t;
}

static double ratio(double amount, double ms) {
    return ms > 0 ? amount / ms : 0;
}

static void print_figures(const table *t, const row *r) {
    printf("%10.4f %5.1f%% %9.4g %8.1f %7.1f %7.0f%%  ", r->ms, 100 * ratio(r->ms, t->ms), r->launches,
           1e-6 * ratio(r->flops, r->ms), 1e-6 * ratio(r->bytes, r->ms), 100 * ratio(r->ideal_ms, r->ms));
}

static void print_total(const row *r) {
    printf("%7.0f%%  %s\n", 100 * ratio(r->backward_ms, r->ms), *r->key ? sanitized(r->key).text : "(no layer)");
}

static void print_kernel(const row *r) {
    const lks_kernel_info *kernel = r->first;
    const char *slash = kernel->file ? strrchr(kernel->file, '/') : NULL;
    char place[KEY_BYTES] = "", layer[KEY_BYTES];
    if (kernel->file) snprintf(place, sizeof place, "%s:%d", slash ? slash + 1 : kernel->file, kernel->line);
    write_layer(layer, kernel);
    printf("%-18s ", sanitized(place).text);
    printf("%-32s %-8s  %-30s %s\n", sanitized(layer).text, kernel->backward ? "backward" : "", kernel->shape,
           kernel->ops);
}

static bool print_table(table t, const char *heading, void (*print_rest)(const row *r)) {
    printf("\n%10s %6s %9s %8s %7s %8s  %s\n", "ms", "share", "launches", "GFLOP/s", "GB/s", "of peak", heading);
    size_t shown = 0;
    for (; shown < t.count && (t.rows[shown].ms >= least_share * t.ms || shown + 1 == t.count); shown++) {
        print_figures(&t, &t.rows[shown]);
        print_rest(&t.rows[shown]);
    }
    row others = {0};
    for (size_t i = shown; i < t.count; i++) add_row(&others, &t.rows[i]);
    if (shown < t.count) {
        print_figures(&t, &others);
        printf("%zu more\n", t.count - shown);
    }
    const bool made = t.rows != NULL;
    free(t.rows);
    return made;
}

bool print_profile(const profile *p) {
    double kernels_ms = 0;
    for (const lks_kernel_info *kernel = p->step->profile; kernel; kernel = kernel->next)
        kernels_ms += row_of(p, kernel).ms;
    printf("\npeak: %.0f GFLOP/s", p->best.gflops);
    if (p->best.half_gflops > 0) printf(", %.0f in half products", p->best.half_gflops);
    printf(", %.1f GB/s\nkernels take %.4f ms on average, and this run's median step %.4f, with its waits, copies and "
           "sorts\n",
           p->best.gbps, kernels_ms, p->step_ms);
    char heading[128];
    snprintf(heading, sizeof heading, "%-18s %-42s %-30s ops", "source", "layer", "shape");
    return print_table(tabulate(p, write_kind), "backward  kind", print_total) &&
           print_table(tabulate(p, write_layer), "backward  layer", print_total) &&
           print_table(tabulate(p, write_whole), heading, print_kernel);
}

/* These give NULL if memory runs out. */
static json_t *text_json(const char *text) {
    json_t *json = text && *text ? json_string(text) : json_null();
    return json ? json : json_string(sanitized(text).text); /* a path need not be UTF-8 */
}

static json_t *total_json(const row *r) {
    return json_pack("{so sf}", "name", text_json(r->key), "backward_ms", r->backward_ms);
}

static json_t *kernel_json(const row *r) {
    const lks_kernel_info *kernel = r->first;
    return json_pack("{ss ss ss so sb so so}", "ops", kernel->ops, "kind", kernel->kind, "shape", kernel->shape,
                     "layer", text_json(kernel->layer), "backward", kernel->backward, "file", text_json(kernel->file),
                     "line", kernel->file ? json_integer(kernel->line) : json_null());
}

static json_t *table_json(table t, json_t *(*start_row)(const row *r)) {
    json_t *rows = t.rows ? json_array() : NULL;
    for (const row *r = t.rows; rows && r < t.rows + t.count; r++) {
        json_t *item = start_row(r);
        const int failed =
            json_object_update_new(item, json_pack("{sf sf sf sf sf}", "launches", r->launches, "ms", r->ms, "gflops",
                                                   1e-6 * ratio(r->flops, r->ms), "gbps", 1e-6 * ratio(r->bytes, r->ms),
                                                   "of_peak", ratio(r->ideal_ms, r->ms)));
        if (json_array_append_new(rows, item) == 0 && !failed) continue;
        json_decref(rows);
        rows = NULL;
    }
    free(t.rows);
    return rows;
}

json_t *profile_json(const profile *p) {
    return json_pack("{so so so s{sf so sf}}", "profile", table_json(tabulate(p, NULL), kernel_json), "kinds",
                     table_json(tabulate(p, write_kind), total_json), "layers",
                     table_json(tabulate(p, write_layer), total_json), "peak", "gflops", p->best.gflops, "half_gflops",
                     p->best.half_gflops > 0 ? json_real(p->best.half_gflops) : json_null(), "gbps", p->best.gbps);
}
