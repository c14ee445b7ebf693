/* The command; README.md describes it. */
#include "compiler/cpu_code.h"
#include "support/file.h"
#include "tests/emulators/emulators.h"
#include "tests/end_to_end/random/devices.h"
#include "tests/end_to_end/random/shrink.h"
#include "tests/helpers/onnx_runtime.h"

#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { CPU_SECONDS = 60, PROGRESS_STEP = 500 };

static const char usage[] =
    "usage: random-programs [--first SEED] [--count N] [--gpu ONE_IN] [--emulate CPU] [--keep FOLDER] [--stop]\n"
    "                       [--large] [--bf16] [--print] [--interpret] [--onnx] [--strict] [--shake-fully]\n"
    "                       [--exact] [--neon ONE_IN] [--control] [FILE...]\n";

typedef struct {
    int first, count, gpu, emulated, emulated_one_in;
    const char *keep;
    trial_kind kind;
    bool stops, prints, interprets, exports, strict, exact, controls;
    examination how;

    lks_arena arena;
    const char *path; /* of the trial under way, or NULL */
    int seed;

    int total, verdicts[VERDICT_COUNT], unfused, on_gpus, on_emulators, runs, judged, features[FEATURE_COUNT];
    uint64_t hash;
    double sharpness[SHARPNESS_COUNT];
    bool reached[LKS_OP_COUNT];
} survey;

static bool is_turn(const survey *s, int one_in) {
    return one_in > 0 && s->seed % one_in == 0;
}

static trial with_rare_devices(const survey *s, trial t) {
    configuration *last = &t.on[t.configurations - 1];
    if (is_turn(s, s->gpu))
        *last = on_gpus(*last, s->seed / s->gpu);
    else if (is_turn(s, s->emulated_one_in))
        *last = on_emulator(*last, s->emulated);
    t.exact = !s->controls;
    return t;
}

static trial next_trial(survey *s) {
    if (!s->path) {
        trial t = generate_trial(&s->arena, s->seed, s->kind, s->exact);
        if (s->exact) return with_rare_devices(s, t);
        if (is_turn(s, s->gpu)) t.on->gpu = s->seed / s->gpu % 4 == 3 ? 2 : 1;
        if (s->interprets || s->exports) t.fused = t.on->unfused = t.on->gpu = 0;
        if (s->exports) t.stages = 0, t.onnx = t.on->replicas = 1;
        t.stages = (t.stages && !s->emulated) || s->interprets;
        t.on->emulated = s->emulated;
        return t;
    }
    lks_file file;
    lks_error err;
    if (lks_file_read(s->path, &file, &err) != LKS_OK) lks_raise(&s->arena, err.status, "%s", err.message);
    const char *text = lks_format(&s->arena, "%s", file.bytes);
    lks_file_close(&file);
    trial t = read_trial(&s->arena, text);
    for (int i = 0; i < t.configurations && s->gpu == 0; i++) t.on[i].gpu = 0;
    if (s->emulated) t.on[t.configurations - 1].emulated = s->emulated;
    if (s->controls) t.exact = 0;
    return t;
}

static void keep(survey *s, trial t, finding found) {
    /* Each attempt at shrinking a hang would take as long. */
    const trial small = found.hung ? t : shrink(&s->arena, t, &found, s->how);
    const char *path = lks_format(&s->arena, "%s/%d.mir", s->keep, t.seed), *text = trial_text(&s->arena, small);
    lks_error err;
    lks_make_folders(s->keep, 0777);
    if (lks_file_write(path, text, strlen(text), &err) != LKS_OK) lks_raise(&s->arena, err.status, "%s", err.message);
    printf("  shrunk to %s, from %zu bytes to %zu%s%s: %s\n", path, strlen(t.program), strlen(small.program),
           *found.on ? ", on " : "", found.on, found.message);
}

static void tally(survey *s, const trial *t, const finding *found) {
    const configuration *last = &t->on[t->configurations - 1];
    const bool judged = found->verdict < REFUSED && (t->configurations == 1 || t->judged);
    s->total++;
    s->verdicts[found->verdict]++;
    s->runs += t->configurations;
    s->judged += judged;
    s->unfused += last->unfused;
    s->on_gpus += last->gpu > 0;
    s->on_emulators += last->emulated > 0;
    s->hash = scramble(s->hash, found->hash);
    for (int kind = 0; kind < SHARPNESS_COUNT && judged; kind++) s->sharpness[kind] += found->sharpness[kind];
    for (int op = 0; op < LKS_OP_COUNT; op++) s->reached[op] |= found->reached[op] && found->verdict == AGREED;
    for (int i = 0; i < FEATURE_COUNT; i++) s->features[i] += found->features[i];
}

static void run_trial(void *context) {
    survey *s = context;
    const trial t = next_trial(s);
    if (s->prints) {
        puts(trial_text(&s->arena, t));
        return;
    }
    finding found = examine(&t, s->how);
    /* A file is there to be compared. */
    if (s->path && found.verdict != AGREED) found.verdict = FAULTY;
    tally(s, &t, &found);
    if (s->total % PROGRESS_STEP == 0) printf("%d programs so far\n", s->total);
    if (found.verdict < REFUSED) return;
    printf("%s: %s, in %s%s%s: %s\n", s->path ? s->path : lks_format(&s->arena, "seed %d", t.seed),
           found.verdict == REFUSED ? "refused" : "FAULT", found.way, *found.on ? " on " : "", found.on,
           *found.message ? found.message : "ill-conditioned");
    if (s->keep && found.verdict == FAULTY) keep(s, t, found);
}

static bool has_reached_every_op(const survey *s) {
    bool all = true;
    for (int op = 0; op < LKS_OP_COUNT; op++) {
        if (!s->reached[op]) printf("no program has reached the op %s\n", lks_ops[op].text);
        all &= s->reached[op];
    }
    return all;
}

static bool report_exact(const survey *s) {
    const int agreed = s->verdicts[AGREED] + s->verdicts[ILL_CONDITIONED];
    printf("%d programs on %d configurations (%d emulated, %d on GPUs): %d gave one hash, %d refused, %d faulty\n",
           s->total, s->runs, s->on_emulators, s->on_gpus, agreed, s->verdicts[REFUSED], s->verdicts[FAULTY]);
    printf("%d also agreed with the interpreter, %d of them ill-conditioned; the hash of all hashes is %016" PRIx64
           "\n",
           s->judged, s->verdicts[ILL_CONDITIONED], s->hash);
    bool has_all = true;
    for (int i = 0; i < FEATURE_COUNT; i++) {
        printf("%s%s %d%s", i ? ", " : "programs with ", feature_names[i], s->features[i],
               i + 1 < FEATURE_COUNT ? "" : "\n");
        has_all &= s->features[i] > 0;
    }
    if (s->strict && (!has_all || agreed < 0.95 * s->total)) return false;
    return s->verdicts[FAULTY] == 0 && agreed > 0;
}

static bool report(const survey *s) {
    if (s->exact) return report_exact(s);
    static const char *const kinds[SHARPNESS_COUNT] = {"exact", "within 1e-5", "1e-3", "0.1", "looser", "NaN"};
    const int compared = s->verdicts[AGREED] + s->verdicts[ILL_CONDITIONED];
    printf("%d programs (%d also unfused, %d also on GPUs): %d agreed, %d ill-conditioned, %d refused, %d faulty\n",
           s->total, s->unfused, s->on_gpus, s->verdicts[AGREED], s->verdicts[ILL_CONDITIONED], s->verdicts[REFUSED],
           s->verdicts[FAULTY]);
    for (int kind = 0; kind < SHARPNESS_COUNT && s->judged > 0; kind++)
        printf("%s%s %.1f%%%s", kind ? ", " : "outputs: ", kinds[kind], 100 * s->sharpness[kind] / s->judged,
               kind + 1 < SHARPNESS_COUNT ? "" : "\n");
    if (s->strict && (!has_reached_every_op(s) || s->verdicts[AGREED] < 0.95 * s->total)) return false;
    return s->verdicts[FAULTY] == 0 && compared > 0;
}

static int number_argument(void) {
    char *end = NULL;
    const long number = strtol(optarg, &end, 10);
    if (end > optarg && !*end && number >= 0 && number <= 1000000000) return (int)number;
    fputs(usage, stderr);
    exit(2);
}

/* As a trial has it. */
static int emulated_cpu(const char *name) {
    for (int i = 0; test_emulated_cpu(i); i++) {
        if (strcmp(test_emulated_cpu(i), name) != 0) continue;
        test_skip_unless_runs(name);
        return i + 1;
    }
    fputs(usage, stderr);
    exit(2);
}

static void read_arguments(survey *s, int argc, char **argv) {
    static const struct option options[] = {{"first", 1, NULL, 'f'},
                                            {"count", 1, NULL, 'c'},
                                            {"gpu", 1, NULL, 'g'},
                                            {"keep", 1, NULL, 'k'},
                                            {"stop", 0, NULL, 's'},
                                            {"large", 0, NULL, 'l'},
                                            {"print", 0, NULL, 'p'},
                                            {"strict", 0, NULL, 'S'},
                                            {"interpret", 0, NULL, 'i'},
                                            {"onnx", 0, NULL, 'o'},
                                            {"shake-fully", 0, NULL, 'F'},
                                            {"bf16", 0, NULL, 'b'},
                                            {"emulate", 1, NULL, 'e'},
                                            {"neon", 1, NULL, 'n'},
                                            {"exact", 0, NULL, 'x'},
                                            {"control", 0, NULL, 'C'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'f': s->first = number_argument(); break;
        case 'c': s->count = number_argument(); break;
        case 'g': s->gpu = number_argument(); break;
        case 'e': s->emulated = emulated_cpu(optarg), s->emulated_one_in = 1; break;
        case 'n': s->emulated = emulated_cpu("neon"), s->emulated_one_in = number_argument(); break;
        case 'x': s->exact = true; break;
        case 'C': s->controls = true; break;
        case 'k': s->keep = optarg; break;
        case 's': s->stops = true; break;
        case 'l': s->kind = LARGE; break;
        case 'b': s->kind = BF16_PRODUCTS; break;
        case 'p': s->prints = true; break;
        case 'i': s->interprets = true; break;
        case 'o': s->exports = true; break;
        case 'S': s->strict = true; break;
        case 'F': s->how.shakes_fully = true; break;
        default: fputs(usage, stderr); exit(2);
        }
    }
    const bool needs_exact = s->controls || s->emulated_one_in > 1,
               excludes_exact = s->interprets || s->exports || s->kind == BF16_PRODUCTS;
    if (s->exact ? excludes_exact : needs_exact) {
        fputs(usage, stderr);
        exit(2);
    }
    if (s->count == 0 && optind == argc) s->count = 1;
}

static volatile sig_atomic_t interrupted;

/* The trial under way is finished, and then there is a report. */
static void interrupt(int number) {
    interrupted = number;
}

int main(int argc, char **argv) {
    survey s = {.how.cpu_seconds = CPU_SECONDS};
    read_arguments(&s, argc, argv);
    if (s.exports) test_start_onnx_runtime();
    signal(SIGINT, interrupt);
    signal(SIGTERM, interrupt);
    setenv("LOCKSTEP_SIM_DEVICES", "8", 1);
    /* Once, rather than in every child. */
    const lks_generator *generator = NULL;
    lks_error err;
    lks_status status = s.prints || s.interprets || s.exports ? LKS_OK : lks_load_generator(&generator, &err);
    const int files = argc - optind;
    for (int i = 0; i < files + s.count && status == LKS_OK && !interrupted && !(s.stops && s.verdicts[FAULTY]); i++) {
        s.path = i < files ? argv[optind + i] : NULL;
        s.seed = s.first + i - files;
        status = lks_guard(&s.arena, &err, run_trial, &s);
        lks_arena_release(&s.arena);
    }
    if (status != LKS_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 2;
    }
    return (s.prints || report(&s)) && !interrupted ? 0 : 1;
}
