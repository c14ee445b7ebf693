#include "tests/end_to_end/random/examine.h"

#include "passes/passes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Of the CPU time: a deadlock uses none, and a busy machine must not look like one. Without the interpreter or another
 * compiler, a trial takes less than a second. */
enum { WAIT_FACTOR = 20, QUICK_WAIT_FACTOR = 2 };

typedef struct {
    const trial *t;
    examination how;
    finding *found; /* the parent sees it */
    lks_arena arena;
    record first; /* of several configurations */
} child;

static void note_ops(const lks_block *block, bool *reached) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        reached[node->op] = true;
        for (int k = 0; k < node->block_count; k++) note_ops(node->blocks[k], reached);
    }
}

static void begin(const child *c, const char *way) {
    snprintf(c->found->way, sizeof c->found->way, "%s", way);
}

static void run_stages(const child *c, reference *wanted, const lks_step *source) {
    static const struct {
        const char *name;
        lks_stage stage;
        bool optimize;
    } stages[] = {{"the ir stage", LKS_STAGE_IR, true},
                  {"the plain replicated stage", LKS_STAGE_REPLICATED, false},
                  {"the replicated stage", LKS_STAGE_REPLICATED, true},
                  {"the fused stage", LKS_STAGE_FUSED, true}};
    for (int i = 0; i < LKS_COUNT(stages); i++) {
        begin(c, stages[i].name);
        const lks_step *step = reprinted_step(c->t, source, stages[i].stage, stages[i].optimize);
        /* `read` is gone by the first stage that can be printed. */
        note_ops(lks_pass_variables(source->graph, &(lks_pass_options){0})->body, c->found->reached);
        note_ops(step->graph->body, c->found->reached);
        const record got = interpret(c->t, step);
        judge(wanted, &got);
    }
}

/* Raises with the verdict REFUSED if the program is invalid. */
static const lks_step *read_reference(child *c) {
    const trial *t = c->t;
    begin(c, "the reference");
    c->found->verdict = REFUSED;
    const lks_step *step = reference_step(t, read_step(&c->arena, t->program, t->aware ? t->on->replicas : 1, false));
    note_ops(step->graph->body, c->found->reached);
    if (t->onnx && c->found->reached[LKS_OP_UNIFORM]) lks_raise(&c->arena, LKS_INVALID, "ONNX has no random numbers");
    c->found->verdict = FAULTY;
    return step;
}

static void conclude(const child *c, reference *wanted) {
    measure_sharpness(wanted, c->how.shakes_fully, c->found->sharpness);
    c->found->verdict = wanted->unsettled || c->found->sharpness[BLUNT] > 0.5 ? ILL_CONDITIONED : AGREED;
}

static void run_ways(void *context) {
    child *c = context;
    const trial *t = c->t;
    const lks_step *step = read_reference(c), *source = read_step(&c->arena, t->program, t->on->replicas, t->exact);
    note_ops(source->graph->body, c->found->reached);
    reference wanted = make_reference(t, step);
    if (t->stages) run_stages(c, &wanted, source);
    if (t->onnx) {
        begin(c, "ONNX Runtime");
        const record got = run_in_onnx_runtime(t, step);
        judge(&wanted, &got);
    }
    const struct {
        const char *name;
        int asked, unfused, gpu;
    } ways[] = {{"fused code", .asked = t->fused},
                {"unfused code", t->on->unfused, .unfused = 1},
                {"GPU code", t->on->gpu, .gpu = t->on->gpu}};
    for (int i = 0; i < LKS_COUNT(ways); i++) {
        if (!ways[i].asked) continue;
        begin(c, ways[i].name);
        configuration on = *t->on;
        on.unfused = ways[i].unfused;
        on.gpu = ways[i].gpu;
        const record got = run_compiled(t, &on, source);
        judge(&wanted, &got);
    }
    conclude(c, &wanted);
}

static void run_configurations(void *context) {
    child *c = context;
    const trial *t = c->t;
    begin(c, "compiled code");
    c->found->verdict = FAULTY;
    note_features(t, c->found->features);
    for (const configuration *on = t->on; on < t->on + t->configurations; on++) {
        const char *name = configuration_text(&c->arena, *on);
        snprintf(c->found->on, sizeof c->found->on, "%s", name);
        const record got = run_compiled(t, on, read_step(&c->arena, t->program, on->replicas, t->exact));
        if (on == t->on) c->first = got;
        const char *difference = first_difference(&c->arena, &got, &c->first);
        if (difference)
            lks_raise(&c->arena, LKS_FAILED, "other bits: %s as on %s", difference,
                      configuration_text(&c->arena, *t->on));
    }
    *c->found->on = '\0';
    c->found->hash = hash_of_record(&c->first);
    c->found->verdict = AGREED;
}

static void judge_first_configuration(void *context) {
    child *c = context;
    reference wanted = make_reference(c->t, read_reference(c));
    begin(c, "all configurations");
    judge(&wanted, &c->first);
    conclude(c, &wanted);
}

static void check_validity(void *context) {
    read_reference(context);
}

/* The interpreter is slow, so it is asked only if need be. */
static lks_status compare_configurations(child *c, lks_error *err) {
    const lks_status status = lks_guard(&c->arena, err, run_configurations, c);
    if (status == LKS_OK && c->t->judged) return lks_guard(&c->arena, err, judge_first_configuration, c);
    if (status != LKS_INVALID) return status;
    LKS_TRY(lks_guard(&c->arena, err, check_validity, c));
    begin(c, "compiled code");
    return status;
}

static _Noreturn void run_child(child *c) {
    const rlim_t seconds = (rlim_t)c->how.cpu_seconds;
    setrlimit(RLIMIT_CPU, &(struct rlimit){seconds, seconds + 1});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    const trial *t = c->t;
    const bool is_quick = t->configurations > 1 && !t->judged && !t->on[t->configurations - 1].gpu;
    alarm((unsigned)((is_quick ? QUICK_WAIT_FACTOR : WAIT_FACTOR) * c->how.cpu_seconds));
    lks_error err;
    const lks_status status =
        c->t->configurations > 1 ? compare_configurations(c, &err) : lks_guard(&c->arena, &err, run_ways, c);
    if (status != LKS_OK) snprintf(c->found->message, sizeof c->found->message, "%.1000s", err.message);
    if (status != LKS_OK && status != LKS_INVALID) c->found->verdict = FAULTY;
    _exit(0);
}

finding examine(const trial *t, examination how) {
    finding *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fflush(stdout);
    const pid_t process = shared == MAP_FAILED ? -1 : fork();
    if (process == 0) run_child(&(child){.t = t, .how = how, .found = shared});
    int status = 0;
    if (process < 0 || waitpid(process, &status, 0) != process) {
        perror("can't run a trial");
        exit(2);
    }
    finding found = *shared;
    munmap(shared, sizeof *shared);
    if (status != 0) {
        found.verdict = FAULTY;
        found.hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
        snprintf(found.message, sizeof found.message, "the process ended early (%s)",
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it gave a status");
    }
    return found;
}
