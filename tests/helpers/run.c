#include "tests/helpers/run.h"

#include "backends/interpreter/interpreter.h"
#include "frontend/frontend.h"
#include "passes/passes.h"
#include "tests/helpers/feeds.h"

#include <check.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_BATCH = 5 };

typedef struct {
    test_run *run;
    void (*make)(lks_module *module, const void *context);
    const void *context;
} opening;

static const lks_step *find_step(const lks_module *module, const char *name) {
    for (int i = 0; i < module->steps.count; i++)
        if (!name || strcmp(module->steps.items[i]->name, name) == 0) return module->steps.items[i];
    lks_raise(module->arena, LKS_INVALID, "the model has no such step");
}

/* The data of each tensor, in a list that the caller frees. */
static void **addresses(const test_tensors *tensors) {
    void **list = calloc((size_t)tensors->count + 1, sizeof *list);
    if (!list) abort();
    for (int i = 0; i < tensors->count; i++) list[i] = tensors->items[i].data;
    return list;
}

static void initialize_variables(test_run *run) {
    for (int i = 0; i < run->module->variables.count; i++) {
        const lks_variable *variable = &run->module->variables.items[i];
        LKS_PUSH(&run->arena, run->variables, test_new_tensor(&run->arena, variable->name, variable->type, NULL));
    }
    void **variables = addresses(&run->variables);
    lks_error err = {0};
    for (int i = 0; i < run->variables.count && err.status == LKS_OK; i++) {
        const lks_call call = {.batch = 1, .seed = run->way.seed, .variables = variables, .outputs = variables + i};
        lks_interpret(run->module->variables.items[i].initializer, &call, &err);
    }
    free(variables);
    if (err.status != LKS_OK) lks_raise(&run->arena, err.status, "%s", err.message);
}

static void prepare(void *context) {
    const opening *o = context;
    test_run *run = o->run;
    const test_way *way = &run->way;
    run->module = LKS_NEW(&run->arena, lks_module, 1);
    *run->module = (lks_module){.arena = &run->arena, .replicas = way->replicas, .exact = way->exact};
    if (o->make) {
        o->make(run->module, o->context);
    } else {
        run->module = lks_read_module(&run->arena, "test.mir", o->context, strlen(o->context),
                                      &(lks_frontend_options){.replicas = way->replicas, .exact = way->exact});
    }
    const lks_pass_options options = {
        .optimize = way->optimize, .fuse = !way->unfused, .precision = way->precision, .capacity = way->capacity};
    run->step = lks_run_passes(find_step(run->module, way->step), way->stage, &options);
    initialize_variables(run);
    for (int i = 0; i < run->step->feeds.count; i++)
        LKS_PUSH(&run->arena, run->feeds, test_make_up_feed(run->step, i, way->batch));
    const lks_sizes sizes = {.of[LKS_BATCH] = way->batch};
    for (int i = 0; i < run->step->outputs.count; i++) {
        const lks_type type = run->step->graph->body->yields.items[i]->type;
        LKS_PUSH(&run->arena, run->outputs, test_new_tensor(&run->arena, run->step->outputs.items[i], type, &sizes));
    }
}

static test_way with_defaults(test_way way) {
    const lks_stage least = way.replicas > 0 ? LKS_STAGE_REPLICATED : LKS_STAGE_IR;
    if (way.stage < least) way.stage = least;
    if (way.engine) way.stage = LKS_STAGE_IR;
    if (way.engine || way.stage == LKS_STAGE_FUSED) way.optimize = true;
    if (!lks_is_half(way.precision)) way.precision = LKS_F32;
    if (way.replicas == 0) way.replicas = 1;
    if (way.threads == 0) way.threads = 1;
    if (way.batch == 0) way.batch = DEFAULT_BATCH;
    if (way.capacity == 0) way.capacity = way.batch;
    return way;
}

test_run *test_try_open_made(void (*make)(lks_module *module, const void *context), const void *context, test_way way) {
    test_run *run = calloc(1, sizeof *run);
    if (!run) abort();
    run->way = with_defaults(way);
    if (lks_guard(&run->arena, &run->err, prepare, &(opening){run, make, context}) == LKS_OK && way.engine)
        run->err.status = way.engine->open(run);
    return run;
}

test_run *test_try_open(const char *text, test_way way) {
    return test_try_open_made(NULL, text, way);
}

static void assert_no_error(const test_run *run) {
    ck_assert_msg(run->err.status == LKS_OK, "%.1500s", run->err.message);
}

test_run *test_open(const char *text, test_way way) {
    test_run *run = test_try_open(text, way);
    assert_no_error(run);
    return run;
}

void test_close(test_run *run) {
    if (run->engine_state) run->way.engine->close(run);
    lks_arena_release(&run->arena);
    free(run);
}

static test_tensor *find_tensor(const test_tensors *tensors, const char *kind, const char *name) {
    for (int i = 0; i < tensors->count; i++)
        if (strcmp(tensors->items[i].name, name) == 0) return &tensors->items[i];
    ck_abort_msg("there is no %s named %s", kind, name);
    abort();
}

test_tensor *test_input(test_run *run, const char *name) {
    return find_tensor(&run->feeds, "input", name);
}

test_tensor *test_variable(test_run *run, const char *name) {
    return find_tensor(&run->variables, "variable", name);
}

test_tensor *test_output(test_run *run, const char *name) {
    return find_tensor(&run->outputs, "output", name);
}

static void assert_guards(const test_tensors *tensors) {
    for (int i = 0; i < tensors->count; i++) test_assert_guards(&tensors->items[i]);
}

lks_status test_try_call(test_run *run) {
    if (!run->step || (run->way.engine && !run->engine_state)) return run->err.status;
    /* So that an element that the step fails to write shows. */
    for (int i = 0; i < run->outputs.count; i++)
        memset(run->outputs.items[i].data, 0x7B, (size_t)lks_byte_count(&run->outputs.items[i].type, NULL));
    void **feeds = addresses(&run->feeds), **variables = addresses(&run->variables);
    void **outputs = addresses(&run->outputs);
    const lks_call call = {.batch = run->way.batch,
                           .seed = run->way.seed,
                           .call_count = run->call_count,
                           .feeds = (const void *const *)feeds,
                           .variables = variables,
                           .outputs = outputs};
    run->err.status =
        run->way.engine ? run->way.engine->call(run, &call) : lks_interpret(run->step->graph, &call, &run->err);
    run->call_count += run->err.status == LKS_OK;
    free(feeds);
    free(variables);
    free(outputs);
    assert_guards(&run->feeds);
    assert_guards(&run->variables);
    assert_guards(&run->outputs);
    return run->err.status;
}

void test_call(test_run *run) {
    test_try_call(run);
    assert_no_error(run);
}

static void assert_all_close(const test_tensors *got, const test_tensors *wanted, double tolerance) {
    ck_assert_int_eq(got->count, wanted->count);
    for (int i = 0; i < got->count; i++) test_assert_close(&got->items[i], &wanted->items[i], tolerance);
}

void test_assert_same(const test_run *got, const test_run *wanted, double tolerance) {
    ck_assert_msg(wanted->outputs.count + wanted->variables.count > 0, "there is nothing to compare");
    assert_all_close(&got->outputs, &wanted->outputs, tolerance);
    assert_all_close(&got->variables, &wanted->variables, tolerance);
}

static void assert_same_signs(const test_tensors *got, const test_tensors *wanted) {
    for (int i = 0; i < got->count; i++) {
        int64_t at = 0;
        for (; at < got->items[i].count; at++) {
            const double x = test_get(&got->items[i], at);
            if (x == 0 && !signbit(x) != !signbit(test_get(&wanted->items[i], at))) break;
        }
        ck_assert_msg(at == got->items[i].count, "element %lld of %s is the other zero", (long long)at,
                      got->items[i].name);
    }
}

void test_assert_same_bits(const test_run *got, const test_run *wanted) {
    test_assert_same(got, wanted, 0);
    assert_same_signs(&got->outputs, &wanted->outputs);
    assert_same_signs(&got->variables, &wanted->variables);
}

test_way test_reference(test_way way) {
    return (test_way){.step = way.step, .batch = way.batch, .seed = way.seed, .precision = way.precision};
}

void test_compare(const char *text, test_way way, double tolerance) {
    test_run *wanted = test_open(text, test_reference(way)), *got = test_open(text, way);
    for (int call = 0; call < 2; call++) {
        test_call(wanted);
        test_call(got);
        test_assert_same(got, wanted, tolerance);
    }
    test_close(got);
    test_close(wanted);
}

void test_assert_fails(const char *text, test_way way, const char *words) {
    test_run *run = test_try_open(text, way);
    if (run->err.status == LKS_OK) test_try_call(run);
    ck_assert_msg(run->err.status != LKS_OK, "there was no error like \"%s\"", words);
    ck_assert_msg(run->err.status != LKS_INTERNAL && strstr(run->err.message, words), "\"%s\" is not in: %.1500s",
                  words, run->err.message);
    test_close(run);
}

int test_count_ops(const lks_block *block, lks_op op) {
    int count = 0;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        count += node->op == op;
        for (int k = 0; k < node->block_count; k++) count += test_count_ops(node->blocks[k], op);
    }
    return count;
}
