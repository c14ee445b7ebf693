/* In exact mode, CPU kernels give the bits of a plain model of passes/exact/orders.h: on this machine's instruction
 * sets, or on the emulated one that TEST_CPU names. */
#include "frontend/frontend.h"
#include "passes/exact/orders.h"
#include "tests/backends/only_kernel.h"
#include "tests/emulators/emulators.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LETTERS = 128 };

typedef struct {
    /* As for einsum, with one operand for a sum. The sizes list the summed letters in the order of the terms. `b` is
     * the batch. A letter with a `+` is a slice of a longer axis, so that it is not merged with the one before. */
    const char *equation, *sizes;
    const char *shows;   /* words of its schedule for AVX-512 */
    const char *formula; /* of x and w; NULL for the einsum */
    lks_dtype dtype;     /* f32 if 0 */
    int capacity;        /* a second one for the batch, or 0 */
    int run, lanes;      /* of a product, if not the usual one; and of a sum */
    bool wide;
} example;

static const example examples[] = {
    /* Tiles. */
    {"mk,kn->mn", "m13 n40 k255", .shows = "order: one by one with FMA"},
    {"mk,kn->mn", "m13 n40 k256", .shows = "runs of 128", .run = LKS_EXACT_RUN / 2},
    {"mk,kn->mn", "m13 n48 k771", .shows = "a run: 256 of axis 2\n"},
    {"mk,nk->mn", "m130 n260 k1100", .shows = "depth blocks"},
    {"km,kn->mn", "m70 n300 k1111", .shows = "left packed"},
    {"mk,kn->mn", "m9 n20 k16500", .shows = "stretches of 8192"},
    {"mk,kn->mn", "m9 n20 k8500", .shows = "2304, runs of 256", .dtype = LKS_F64},
    {"mk,kn->mn", "m20 n48 k8300", .shows = "runs of 32", .run = LKS_EXACT_AMPLIFIED_RUN},
    {"mijk,ijkn->mn", "m20 n32 i3 j3+ k24+", .shows = "runs of 32", .run = LKS_EXACT_AMPLIFIED_RUN},
    {"mijk,ijkn->mn", "m20 n32 i5 j5+ k3+", .shows = "across its loop's ends", .run = LKS_EXACT_AMPLIFIED_RUN},
    {"mijk,ijkn->mn", "m11 n32 i3 j3+ k96+", .shows = "across its loop's ends"},
    {"mijk,ijkn->mn", "m11 n32 i9 j13+ k3+", .shows = "across its loop's ends"},
    {"mijk,ijkn->mn", "m11 n32 i5 j7+ k16+", .shows = "a run: 16 of axis 3, across"},
    {"mijk,ijkn->mn", "m11 n32 i3 j8+ k64+", .shows = "a run: 4 of axis 3\n"},
    {"mik,nik->mn", "m11 n32 i5 k135+", .shows = "across its loop's ends", .dtype = LKS_BF16},
    {"hijm,hijn->mn", "m9 n32 h13 i28+ j28+", .shows = "unfinished runs"},
    {"bijm,bijn->mn", "m9 n32 b70 i2+ j4+", .shows = "a run: 32 of axis 2\n", .capacity = 200},
    {"bim,bin->mn", "m9 n32 i7 b99", .shows = "across its loop's ends",
     .formula = "einsum(\"ibm,ibn->mn\", [transpose(x, [1, 0, 2]), transpose(w, [1, 0, 2])])", .capacity = 1280},
    {"bm,bn->mn", "m9 n32 b200", .shows = "stretches", .capacity = 9000},
    {"bk,kn->bn", "b11 n1024 k1030", .shows = "unfinished runs", .capacity = 40},
    {"mkh,knh->mnh", "m7 n2 h40 k300", .shows = "tile:"},
    {"mk,kn->mn", "m40 n64 k600", .shows = "runs of 256, one by one with FMA", .dtype = LKS_BF16},
    {"mk,kn->mn", "m40 n64 k600", .shows = "runs of 256, one by one with FMA", .dtype = LKS_F16},
    /* A few rows. */
    {"bk,kn->bn", "b3 n130 k703", .shows = "skinny", .capacity = 8},
    {"mk,kn->mn", "m2 n128 k16500", .shows = "stretches of 8192"},
    {"bk,nk->bn", "b1 n77 k703", .shows = "in squares", .capacity = 7},
    {"mk,nk->mn", "m2 n5 k16500", .shows = "stretches of 8192"},
    {"bk,nk->bn", "b1 n64 k300", .shows = "in squares", .dtype = LKS_BF16},
    {"mk,nk->mn", "m3 n37 k556", .shows = "in squares", .dtype = LKS_F16},
    {"hmk,hnk->hmn", "h3 m2 n21 k261", .shows = "in squares", .dtype = LKS_F64},
    {"bk,nk->bn", "b2 n40 k35", .shows = "in squares"},
    /* Plain loops. An einsum of these shapes would become a sum. */
    {"ik,ik->", "i110 k150+", .shows = "FMA\n  threads: 1 of the group\n",
     .formula = "conv1d(reshape(x, [1, 110, 150]), reshape(w, [110, 150, 1]))"},
    {"hk,hk->h", "h40 k700", .shows = "splitting",
     .formula = "conv1d(reshape(transpose(x), [1, 700, 40]), reshape(transpose(w), [700, 1, 40]), groups=40)"},
    /* Sums. */
    {"mk->m", "m9 k251", .shows = "16 lanes", .formula = "sum(x, axis=1)", .lanes = 16},
    {"mk->m", "m9 k256", .shows = "vectors: 64 along axis 1", .formula = "sum(x, axis=1)", .lanes = 16},
    {"mk->m", "m20 k4100", .shows = "16 lanes", .formula = "sum(x, axis=1)", .lanes = 16, .wide = true},
    {"mk->m", "m3 k77", .shows = "16 lanes", .formula = "sum(x, axis=1)", .dtype = LKS_F64, .lanes = 16},
    {"mik->m", "m3 i5 k48+", .shows = "16 lanes along axis 2", .formula = "sum(x, axis=[1, 2])", .lanes = 16},
    {"k->", "k16381", .shows = "threads: 1 ", .formula = "sum(x)", .lanes = 16, .wide = true},
    {"km,km->m", "m70 k53", .shows = "along axis 0\n", .formula = "sum(transpose(x) * transpose(w), axis=1)",
     .lanes = 16},
    {"mk,mk->m", "m2 k13", .shows = "vectors: 16 along axis 1", .formula = "sum(x * w, axis=1)", .lanes = 1},
    {"km->m", "m1100 k300", .shows = "order: one by one", .formula = "sum(x, axis=0)", .lanes = 1},
    {"bm->m", "m512 b70", .shows = "in bands", .formula = "sum(x, axis=0)", .capacity = 300, .lanes = 1, .wide = true},
    {"b->", "b37", .shows = "order: one by one", .formula = "sum(x)", .capacity = 100000, .lanes = 1, .wide = true},
};

typedef struct {
    const example *e;
    lks_dtype dtype;
    const char *letters[3]; /* of x, w and y; the second is NULL if there is no w */
    char summed[LKS_MAX_RANK + 1];
    int64_t sizes[LETTERS];
    bool sliced[LETTERS];
} problem;

static problem read_problem(lks_arena *arena, const example *e) {
    const char *comma = strchr(e->equation, ','), *arrow = strstr(e->equation, "->");
    problem p = {.e = e,
                 .dtype = e->dtype ? e->dtype : LKS_F32,
                 .letters = {lks_format(arena, "%.*s", (int)strcspn(e->equation, ",-"), e->equation),
                             comma ? lks_format(arena, "%.*s", (int)(arrow - comma - 1), comma + 1) : NULL, arrow + 2}};
    for (char *at = (char *)e->sizes; *at; at += strspn(at, "+ ")) {
        const unsigned char letter = (unsigned char)*at;
        p.sizes[letter] = strtol(at + 1, &at, 10);
        p.sliced[letter] = *at == '+';
        if (!strchr(p.letters[2], letter)) p.summed[strlen(p.summed)] = (char)letter;
    }
    return p;
}

static const char *write_step(lks_arena *arena, const problem *p) {
    lks_text head = {.arena = arena}, body = {.arena = arena};
    for (int side = 0; side < 2 && p->letters[side]; side++) {
        lks_append(&head, "%s%c: %s[", side ? ", " : "", "XW"[side], lks_dtype_text(p->dtype));
        lks_append(&body, "%c = %c[", "xw"[side], "XW"[side]);
        for (const unsigned char *c = (const unsigned char *)p->letters[side]; *c; c++) {
            const char *end = c[1] ? ", " : "]";
            const int size = (int)p->sizes[*c];
            lks_append(&head, "%s%s", *c == 'b' ? "batch" : lks_format(arena, "%d", size + p->sliced[*c]), end);
            lks_append(&body, ":%s%s", p->sliced[*c] ? lks_format(arena, "%d", size) : "", end);
        }
        lks_append(&body, lks_is_half(p->dtype) ? "\n%1$c = f32(%1$c)\n" : "\n", "xw"[side]);
    }
    return lks_format(arena, "step s(%s) {\n%sy = %s\nreturn y }", head.chars, body.chars,
                      p->e->formula ? p->e->formula : lks_format(arena, "einsum(\"%s\", [x, w])", p->e->equation));
}

static int run_of(const example *e) {
    return e->run ? e->run : LKS_EXACT_RUN;
}

static void make_module(lks_module *module, const void *context) {
    const problem *p = context;
    const char *text = write_step(module->arena, p);
    *module = *lks_read_module(module->arena, "test.mir", text, strlen(text), &(lks_frontend_options){.exact = true});
    const lks_block *body = module->steps.items[0]->graph->body;
    /* A product that has its run keeps it, whatever `fix_orders` would choose. */
    for (int i = 0; i < body->nodes.count; i++)
        if (body->nodes.items[i]->op == LKS_OP_DOT) body->nodes.items[i]->attrs.step = run_of(p->e);
}

/* ---- The model ---- */

static int64_t count_points(const problem *p, const char *letters) {
    int64_t count = 1;
    for (; *letters; letters++) count *= p->sizes[(unsigned char)*letters];
    return count;
}

/* Where each point of those letters, in row-major order, lies in an operand. */
static int64_t *list_offsets(lks_arena *arena, const problem *p, const char *letters, int side) {
    const int64_t count = count_points(p, letters);
    int64_t *offsets = LKS_NEW(arena, int64_t, count);
    for (int64_t point = 0; point < count && p->letters[side]; point++) {
        int64_t digits[LETTERS] = {0}, rest = point;
        for (size_t i = strlen(letters); i-- > 0; rest /= p->sizes[(unsigned char)letters[i]])
            digits[(unsigned char)letters[i]] = rest % p->sizes[(unsigned char)letters[i]];
        for (const unsigned char *c = (const unsigned char *)p->letters[side]; *c; c++)
            offsets[point] = offsets[point] * (p->sizes[*c] + p->sliced[*c]) + digits[*c];
    }
    return offsets;
}

static double rounded(bool to_f32, double x) {
    return to_f32 ? (float)x : x;
}

static double model_product(const problem *p, const double *x, const double *w, int64_t count) {
    const bool f32 = p->dtype != LKS_F64;
    const int64_t length = run_of(p->e);
    double run = 0, stretch = 0, total = 0;
    for (int64_t k = 1; k <= count; k++) {
        run = f32 ? fmaf((float)x[k - 1], (float)w[k - 1], (float)run) : fma(x[k - 1], w[k - 1], run);
        if (k % length != 0 && k < count) continue;
        stretch = rounded(f32, stretch + run);
        run = 0;
        if ((!f32 || k % LKS_EXACT_STRETCH != 0) && k < count) continue;
        total += stretch;
        stretch = 0;
    }
    return rounded(f32, total);
}

static double model_sum(const problem *p, const double *x, const double *w, int64_t count) {
    const bool f32 = p->dtype != LKS_F64, narrow = f32 && !p->e->wide;
    double lanes[LKS_EXACT_LANES] = {0};
    for (int64_t k = 0; k < count; k++) {
        double *lane = &lanes[k % p->e->lanes];
        *lane = rounded(narrow, *lane + rounded(f32, x[k] * w[k]));
    }
    for (int half = p->e->lanes / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++) lanes[i] = rounded(narrow, lanes[i] + lanes[i + half]);
    return rounded(f32, lanes[0]);
}

static double *model_results(lks_arena *arena, const problem *p, const test_run *run) {
    const int64_t results = count_points(p, p->letters[2]), count = count_points(p, p->summed);
    double *wanted = LKS_NEW(arena, double, results), *terms[2], *elements[2];
    const int64_t *outer[2], *inner[2];
    for (int side = 0; side < 2; side++) {
        const test_tensor *operand = p->letters[side] ? &run->feeds.items[side] : NULL;
        elements[side] = LKS_NEW(arena, double, operand ? operand->count : 1);
        elements[side][0] = 1;
        for (int64_t at = 0; operand && at < operand->count; at++) elements[side][at] = test_get(operand, at);
        outer[side] = list_offsets(arena, p, p->letters[2], side);
        inner[side] = list_offsets(arena, p, p->summed, side);
        terms[side] = LKS_NEW(arena, double, count);
    }
    for (int64_t at = 0; at < results; at++) {
        for (int side = 0; side < 2; side++)
            for (int64_t k = 0; k < count; k++) terms[side][k] = elements[side][outer[side][at] + inner[side][k]];
        wanted[at] = (p->e->lanes ? model_sum : model_product)(p, terms[0], terms[1], count);
    }
    return wanted;
}

/* ---- The comparison ---- */

static const char *describe_kernels(test_run *run, const char *cpu_name) {
    const lks_cpu cpu = cpu_called(cpu_name);
    const lks_sizes sizes = lks_batch_sizes(run->way.capacity);
    const lks_block *body = run->step->graph->body;
    lks_text text = {.arena = &run->arena};
    for (int i = 0; i < body->nodes.count; i++) {
        if (body->nodes.items[i]->op != LKS_OP_FUSION) continue;
        const lks_schedule schedule = schedule_on(
            lks_lower_fusion(&run->arena, body->nodes.items[i], &sizes, true, false), &cpu, run->way.threads);
        lks_print_schedule(&text, &schedule);
    }
    return text.chars;
}

/* `wanted` is NULL for zeros. */
static void assert_gives(test_run *run, const double *wanted) {
    test_call(run);
    const test_tensor *y = test_output(run, "y");
    for (int64_t at = 0; at < y->count; at++) {
        const double got = test_get(y, at), right = wanted ? wanted[at] : 0;
        if (got != right || !signbit(got) != !signbit(right))
            ck_abort_msg("on %s, result %d is %a and not %a:\n%s", run->way.cpu, (int)at, got, right,
                         describe_kernels(run, run->way.cpu));
    }
}

/* Each product is then rounded to -0. */
static void fill_with_tiny_factors(const problem *p, const test_run *run) {
    const double tiny = p->dtype == LKS_F64 ? 1e-200 : 1e-30;
    for (int side = 0; side < run->feeds.count; side++)
        for (int64_t at = 0; at < run->feeds.items[side].count; at++)
            test_put(&run->feeds.items[side], at, side ? tiny : run->feeds.count > 1 ? -tiny : -0.0);
}

/* The last native one has no FMA. */
static const char *cpu_at(int position) {
    if (getenv("TEST_CPU")) return position == 0 ? getenv("TEST_CPU") : NULL;
    return test_cpu(position + 1) ? test_cpu(position) : NULL;
}

START_TEST(kernels_give_the_models_bits) {
    lks_arena arena = {0};
    const problem p = read_problem(&arena, &examples[_i]);
    const double *wanted = NULL;
    for (int i = 0; cpu_at(i); i++) {
        for (int larger = 0; larger <= !!p.e->capacity; larger++) {
            const test_way way = {.engine = &test_compiled,
                                  .cpu = cpu_at(i),
                                  .threads = 3 - (i + larger) % 3,
                                  .batch = p.sizes['b'],
                                  .capacity = larger ? p.e->capacity : 0};
            test_run *run = test_try_open_made(make_module, &p, way);
            ck_assert_msg(run->err.status == LKS_OK, "%s", run->err.message);
            const char *schedule = describe_kernels(run, "avx512-amd");
            if (i == 0 && larger == !!p.e->capacity) ck_assert_msg(strstr(schedule, p.e->shows), "%s", schedule);
            for (int side = 0; side < run->feeds.count; side++) test_fill(&run->feeds.items[side], -1.1, 1.3);
            if (!wanted) wanted = model_results(&arena, &p, run);
            assert_gives(run, wanted);
            fill_with_tiny_factors(&p, run);
            assert_gives(run, NULL);
            test_close(run);
        }
    }
    lks_arena_release(&arena);
}

static test_run *open_exactly(const char *text, int64_t batch, int64_t capacity) {
    return test_open(
        text,
        (test_way){.engine = &test_compiled, .exact = true, .cpu = cpu_at(0), .batch = batch, .capacity = capacity});
}

/* The code is for more rows, so it has tiles with runs and stretches. */
START_TEST(a_product_without_depth_is_zero) {
    static const char *const steps[] = {
        "step s(x: f32[batch, 9], w: f32[batch, 32]) { y = transpose(x[1:]) @ w[1:]; return y }",
        "step s(x: f32[batch, 2], w: f32[batch, 130]) { y = transpose(x[1:]) @ w[1:]; return y }",
        "step s(x: f32[2, 1], w: f32[40, 1]) { y = x[:, 1:] @ transpose(w[:, 1:]); return y }"};
    test_run *run = open_exactly(steps[_i], 1, 9000);
    assert_gives(run, NULL);
    test_close(run);
}

/* The wider matrix has a total of f64. */
START_TEST(a_sparse_product_adds_rounded_terms) {
    enum { ROWS = 30, COLUMNS = 20 };
    const int width = LKS_EXACT_STRETCH + _i;
    lks_arena arena = {0};
    const char *text = lks_format(&arena, "step s(s: sparse f32[batch, %d], w: f32[%d, %d]) { y = s @ w; return y }",
                                  width, width, COLUMNS);
    test_run *run = open_exactly(text, ROWS, 0);
    const test_tensor *values = test_input(run, "s"), *spans = test_input(run, "spans(s)");
    const test_tensor *columns = test_input(run, "columns(s)"), *w = test_input(run, "w");
    double wanted[ROWS * COLUMNS];
    for (int64_t at = 0; at < LKS_COUNT(wanted); at++) {
        const int64_t row = at / COLUMNS;
        double total = 0;
        for (int64_t k = (int64_t)test_get(spans, 2 * row); k < (int64_t)test_get(spans, 2 * row + 1); k++) {
            const double factor = test_get(w, (int64_t)test_get(columns, k) * COLUMNS + at % COLUMNS);
            total = rounded(width <= LKS_EXACT_STRETCH, total + rounded(true, test_get(values, k) * factor));
        }
        wanted[at] = rounded(true, total);
    }
    assert_gives(run, wanted);
    test_close(run);
    lks_arena_release(&arena);
}

Suite *test_suite(void) {
    if (getenv("TEST_CPU")) test_skip_unless_runs(getenv("TEST_CPU"));
    Suite *suite = suite_create("exact_orders");
    TCase *all = tcase_create("all");
    test_add_costly_loop(all, kernels_give_the_models_bits, LKS_COUNT(examples));
    tcase_add_loop_test(all, a_product_without_depth_is_zero, 0, 3);
    tcase_add_loop_test(all, a_sparse_product_adds_rounded_terms, 0, 2);
    suite_add_tcase(suite, all);
    return suite;
}
