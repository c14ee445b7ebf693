#include "tests/end_to_end/random/run.h"

#include "backends/interpreter/interpreter.h"
#include "executable/extent.h"
#include "frontend/frontend.h"
#include "ir/print.h"
#include "runtime/execution/executor.h"
#include "tests/end_to_end/random/devices.h"
#include "tests/end_to_end/random/inputs.h"
#include "tests/end_to_end/random/named.h"
#include "tests/end_to_end/random/shake.h"
#include "tests/helpers/loaded.h"
#include "tests/helpers/onnx_runtime.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { UNWRITTEN = 0x7B };

typedef struct {
    const trial *t;
    const configuration *on;
    const lks_step *step;
    lks_arena *arena;
    lks_devices *devices; /* NULL for the interpreter */
    bool exports;
    test_loaded loaded;
    named_step named;
    const lks_step *plain; /* beside that: the source, with its sizes */
    void **variables;
    lks_error err;
} runner;

static void require(runner *r, lks_status status) {
    if (status != LKS_OK) lks_raise(r->arena, status, "%s", r->err.message);
}

static size_t bytes_of(const test_tensor *tensor) {
    return (size_t)lks_byte_count(&tensor->type, NULL);
}

/* Where a call finds a tensor. For compiled code it is a copy, and a read or a write past its end crashes. */
static void *place(const runner *r, const test_tensor *tensor) {
    if (!r->devices) return tensor->data;
    const size_t page = (size_t)getpagesize(), bytes = bytes_of(tensor), room = (bytes + page - 1) / page * page;
    char *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + page, room, PROT_READ | PROT_WRITE) != 0) abort();
    return memcpy(start + page + room - bytes, tensor->data, bytes);
}

static void initialize_variables(runner *r) {
    const lks_module *module = r->step->graph->module;
    if (!r->variables) r->variables = LKS_NEW(r->arena, void *, module->variables.count);
    for (int i = 0; i < module->variables.count; i++) {
        const lks_variable *variable = &module->variables.items[i];
        const test_tensor room = test_new_tensor(r->arena, variable->name, variable->type, NULL);
        if (!r->variables[i]) r->variables[i] = place(r, &room);
        const lks_call call = {
            .batch = 1, .seed = (uint64_t)r->t->seed, .variables = r->variables, .outputs = r->variables + i};
        require(r, lks_interpret(variable->initializer, &call, &r->err));
        if (r->devices) lks_devices_changed(r->devices, r->variables[i]);
    }
}

static const int64_t *first_rows(const runner *r, int batch) {
    const int replicas = r->step->graph->module->replicas;
    if (!r->on->uneven || replicas != r->on->replicas) return NULL;
    int64_t *rows = LKS_NEW(r->arena, int64_t, replicas + 1);
    const int64_t room = lks_row_count(trial_capacity(r->t, r->on), replicas, 0);
    for (int i = 0; i <= replicas; i++) rows[i] = i * room < batch ? i * room : batch;
    return rows;
}

static test_tensor read_variable(runner *r, int index) {
    const lks_variable *variable = &r->step->graph->module->variables.items[index];
    const test_tensor copy = test_new_tensor(r->arena, variable->name, variable->type, NULL);
    for (int replica = 0; r->devices && lks_devices_target(r->devices)->distributed && replica < r->on->replicas;
         replica++) {
        require(r, lks_devices_read(r->devices, replica, r->variables[index], bytes_of(&copy), copy.data, &r->err));
        if (memcmp(copy.data, r->variables[index], bytes_of(&copy)) != 0)
            lks_raise(r->arena, LKS_INTERNAL, "replica %d has other bits of %s", replica, variable->name);
    }
    memcpy(copy.data, r->variables[index], bytes_of(&copy));
    return copy;
}

/* With the strides of the capacity, and with NaN or -1 in its gaps. */
static test_tensor spread_feed(const runner *r, int position, int batch, uint64_t seed) {
    const test_tensor feed = make_feed(r->plain, position, batch, seed);
    const lks_type *type = &r->named.step->graph->body->params.items[position]->type;
    if (!lks_has_named_size(type)) return feed;
    const lks_sizes sizes = lks_with_named(lks_batch_sizes(batch), &r->named.sizes),
                    capacity = lks_with_named(sizes, &r->named.capacity);
    const test_tensor spread = test_new_tensor(r->arena, feed.name, *type, &capacity);
    memset(spread.data, 0xFF, bytes_of(&spread));
    lks_copy_with_gaps(spread.data, feed.data, type, &sizes, &capacity);
    return spread;
}

static void make_call(runner *r, record *kept, uint64_t call_count) {
    const lks_step *step = r->step;
    const int number = kept->calls++, batch = trial_batch(r->t, number);
    test_tensor *tensors = kept->tensors[number] = LKS_NEW(r->arena, test_tensor, kept->count);
    const void **feeds = LKS_NEW(r->arena, const void *, step->feeds.count);
    void **outputs = LKS_NEW(r->arena, void *, kept->outputs);
    for (int i = 0; i < step->feeds.count; i++) {
        const uint64_t seed = scramble((uint64_t)r->t->seed, (uint64_t)number);
        const test_tensor feed = r->named.step ? spread_feed(r, i, batch, seed) : make_feed(step, i, batch, seed);
        feeds[i] = place(r, &feed);
    }
    for (int i = 0; i < kept->outputs; i++) {
        tensors[i] = test_new_tensor(r->arena, step->outputs.items[i],
                                     lks_resolve_named(step->graph->body->yields.items[i]->type, &r->named.sizes),
                                     &(lks_sizes){.of[LKS_BATCH] = batch});
        memset(tensors[i].data, UNWRITTEN, bytes_of(&tensors[i]));
        outputs[i] = place(r, &tensors[i]);
    }
    const lks_call call = {.batch = batch,
                           .seed = (uint64_t)r->t->seed,
                           .call_count = call_count,
                           .feeds = feeds,
                           .variables = r->variables,
                           .outputs = outputs,
                           .first_rows = first_rows(r, batch),
                           .named = r->named.sizes};
    const lks_status status = r->exports   ? test_call_in_onnx_runtime(step, &call, &r->err)
                              : r->devices ? test_call_loaded(&r->loaded, &call, &r->err)
                                           : lks_interpret(step->graph, &call, &r->err);
    kept->failed[number] = status == LKS_FAILED;
    if (status != LKS_FAILED) require(r, status);
    if (r->devices) require(r, lks_devices_fetch(r->devices, &r->err));
    for (int i = 0; i < kept->outputs; i++) {
        if (status == LKS_FAILED) tensors[i].count = 0;
        memmove(tensors[i].data, outputs[i], bytes_of(&tensors[i]));
    }
    for (int i = kept->outputs; i < kept->count; i++) tensors[i] = read_variable(r, i - kept->outputs);
}

static record make_calls(runner *r) {
    const int outputs = r->step->outputs.count;
    record kept = {.outputs = outputs, .count = outputs + r->step->graph->module->variables.count};
    for (uint64_t call_count = 0; trial_batch(r->t, kept.calls) > 0; call_count += !kept.failed[kept.calls - 1])
        make_call(r, &kept, call_count);
    return kept;
}

record interpret(const trial *t, const lks_step *step) {
    runner r = {.t = t, .on = t->on, .step = step, .arena = step->graph->module->arena};
    const int shaking = set_shaking(0);
    initialize_variables(&r);
    set_shaking(shaking);
    return make_calls(&r);
}

record run_in_onnx_runtime(const trial *t, const lks_step *step) {
    runner r = {.t = t, .on = t->on, .step = step, .arena = step->graph->module->arena, .exports = true};
    initialize_variables(&r);
    return make_calls(&r);
}

static lks_pass_options options_for(const trial *t, const configuration *on, bool optimize) {
    static const lks_dtype precisions[] = {LKS_F32, LKS_F16, LKS_BF16};
    return (lks_pass_options){.optimize = optimize,
                              .fuse = true,
                              .precision = precisions[t->half % LKS_COUNT(precisions)],
                              .capacity = trial_capacity(t, on)};
}

lks_step *read_step(lks_arena *arena, const char *text, int replicas, bool exact) {
    const lks_module *module = lks_read_module(arena, "trial.mir", text, strlen(text),
                                               &(lks_frontend_options){.replicas = replicas, .exact = exact});
    if (module->steps.count != 1) lks_raise(arena, LKS_INVALID, "a trial has one step");
    return module->steps.items[0];
}

lks_step *reference_step(const trial *t, const lks_step *source) {
    const lks_pass_options options = options_for(t, t->on, false);
    return lks_run_passes(source, LKS_STAGE_IR, &options);
}

static const char *printed(lks_step *step) {
    lks_text text = {.arena = step->graph->module->arena};
    lks_print_stage(&text, step->graph->module, &step, 1);
    return text.chars;
}

lks_step *reprinted_step(const trial *t, const lks_step *source, lks_stage stage, bool optimize) {
    lks_arena *arena = source->graph->module->arena;
    const lks_pass_options options = options_for(t, t->on, optimize);
    const char *text = printed(lks_run_passes(source, stage, &options));
    lks_step *again = lks_run_passes(read_step(arena, text, t->on->replicas, t->exact), stage, &options);
    if (strcmp(printed(again), text) != 0) lks_raise(arena, LKS_INTERNAL, "the stage changed when it was read back");
    return again;
}

static void open_compiled(runner *r, const lks_step *source) {
    const configuration *on = r->on;
    require(r, open_devices(on, &r->devices, &r->err));
    const lks_pass_options options = options_for(r->t, on, true);
    r->loaded = (test_loaded){r->devices,
                              source,
                              {on->unfused ? LKS_MODE_UNFUSED : LKS_MODE_FUSED, options.precision,
                               .capacity = options.capacity, .trips = on->trips, .named = r->named.capacity},
                              .folds = on->folded && !on->uneven,
                              .cache = getenv("LOCKSTEP_CACHE")};
    require(r, test_load(&r->loaded, &r->err));
    r->step = r->loaded.fused;
}

record run_compiled(const trial *t, const configuration *on, const lks_step *source) {
    runner r = {.t = t, .on = on, .arena = source->graph->module->arena, .plain = source};
    if (t->named) r.named = name_a_size(t->program, source, on->room);
    open_compiled(&r, r.named.step ? r.named.step : source);
    record rounds[2] = {0};
    for (int i = 0; i < (t->configurations > 1 ? 1 : LKS_COUNT(rounds)); i++) {
        initialize_variables(&r);
        rounds[i] = make_calls(&r);
    }
    char remark[LKS_NOTE_BYTES];
    if (lks_devices_take_note(r.devices, remark)) lks_raise(r.arena, LKS_INTERNAL, "%s", remark);
    test_unload(&r.loaded);
    const char *difference = rounds[1].calls ? first_difference(r.arena, &rounds[0], &rounds[1]) : NULL;
    if (difference) lks_raise(r.arena, LKS_INTERNAL, "the same calls gave other bits the second time: %s", difference);
    return rounds[0];
}
