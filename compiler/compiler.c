#include "compiler/driver.h"

#include "backends/interpreter/interpreter.h"
#include "compiler/assembly.h"
#include "compiler/cache.h"
#include "compiler/cuda_code.h"
#include "compiler/formulas.h"
#include "compiler/lowering.h"
#include "compiler_id.h"
#include "frontend/frontend.h"
#include "frontend/stage/reader.h"
#include "frontend/syntax/source.h"
#include "passes/composite/attention.h"
#include "support/memory.h"
#include "support/thread.h"

#include <stdlib.h>
#include <string.h>

/* The making of one result. All of it happens in `scratch`. */
typedef struct job {
    lks_arena scratch;
    lks_compilation *source;
    lks_cache_key key;
    lks_blob *out;
    lks_blob file; /* of a manifest */
    const char *const *encodings;
    const lks_request *request; /* of an executable */
    lks_executable executable;
    const lks_step *lowered;
} job;

bool lks_has_compiler(void) {
    return true;
}

/* ---- The front end and the passes ---- */

static void elaborate(void *context) {
    lks_compilation *source = context;
    source->module = lks_read_archived_module(&source->arena, source->path, &source->options);
}

lks_status lks_elaborate_source(lks_compilation *source, lks_error *err) {
    const lks_status status = source->module ? LKS_OK : lks_guard_sheltered(&source->arena, err, elaborate, source);
    if (status != LKS_OK) lks_arena_release(&source->arena);
    return status;
}

void lks_release_compiler(lks_compilation *source) {
    if (!source->module || source->is_interpreted) return;
    lks_arena_release(&source->arena);
    source->arena = (lks_arena){0};
    source->module = NULL;
    lks_trim_heap();
    lks_page_out_code("libLLVM");
}

lks_step *lks_step_in(lks_arena *arena, const lks_step *step) {
    lks_step *view = lks_duplicate(arena, step, 1, sizeof *step);
    view->graph = lks_duplicate(arena, step->graph, 1, sizeof *step->graph);
    view->graph->module = lks_duplicate(arena, step->graph->module, 1, sizeof(lks_module));
    view->graph->module->arena = arena;
    return view;
}

lks_pass_options lks_pass_options_for(const lks_request *request) {
    const lks_compile_options *options = &request->options;
    return (lks_pass_options){.optimize = options->mode != LKS_MODE_INTERPRETED,
                              .fuse = options->mode != LKS_MODE_UNFUSED,
                              .precision = options->precision,
                              .capacity = options->capacity,
                              .named = options->named,
                              .target = *request->target,
                              .takes_composite = lks_takes_attention};
}

static void lower(void *context) {
    job *j = context;
    const lks_request *request = j->request;
    const lks_module *module = j->source->module;
    const lks_pass_options options = lks_pass_options_for(request);
    const lks_step *step = request->is_formula ? lks_formula_step(&j->scratch, module, request->index)
                                               : lks_step_in(&j->scratch, module->steps.items[request->index]);
    const lks_step *whole = lks_lower_step(step, LKS_STAGE_IR, &options);
    j->lowered = options.optimize ? lks_lower_for_devices(whole, &options)
                                  : lks_lower_step(whole, LKS_STAGE_REPLICATED, &options);
    j->executable = lks_begin_executable(step, whole, j->lowered, &request->options, request->target);
}

static void check(void *context) {
    job *j = context;
    const lks_pass_options options = lks_pass_options_for(j->request);
    lks_lower_step(lks_step_in(&j->scratch, j->source->module->steps.items[j->request->index]), LKS_STAGE_REPLICATED,
                   &options);
}

/* ---- The cache ---- */

/* The key covers this build, every source and the path that errors will show for it, and which files were found. */
static void set_key(job *j, const char *name) {
    const lks_archive *sources = j->source->options.archive;
    lks_manifest read = {0};
    for (int i = 0; sources && i < sources->count; i++) {
        const lks_archive_entry *entry = &sources->items[i];
        if (entry->kind == LKS_ARCHIVE_SOURCE || entry->kind == LKS_ARCHIVE_IMPORT || entry->kind == LKS_ARCHIVE_WORDS)
            LKS_PUSH(&j->scratch, read.sources, *entry);
    }
    lks_text facts = lks_write_object(&j->scratch, lks_serialize_manifest, &read);
    const lks_probes *probes = &j->source->options.probes;
    for (int i = 0; i < probes->count; i++)
        lks_append(&facts, "%d %zu:%s", probes->items[i].exists, strlen(probes->items[i].path), probes->items[i].path);
    lks_append(&facts, "%zu:%s %d %s", strlen(j->source->path), j->source->path,
               j->source->options.archived_vocabularies, name);
    j->key = lks_cache_key_of(LKS_COMPILER_ID, facts.chars, facts.length);
}

static bool fetch(const job *j) {
    return j->source->cache && lks_cache_get(j->source->cache, j->key, j->out);
}

static void forget(const job *j) {
    free(j->out->bytes);
    *j->out = (lks_blob){0};
}

static void deliver(job *j, lks_serialize_fn *serialize, const void *result) {
    const lks_text bytes = lks_write_object(&j->scratch, serialize, result);
    *j->out = (lks_blob){malloc(bytes.length + 1), bytes.length};
    if (!j->out->bytes) lks_raise(&j->scratch, LKS_NO_MEMORY, "out of memory");
    memcpy(j->out->bytes, bytes.chars, bytes.length + 1);
    if (j->source->cache) lks_cache_put(j->source->cache, j->key, j->out, LKS_MAX_CACHE_BYTES);
}

static lks_status run(job *j, void (*work)(void *), lks_error *err) {
    return lks_guard_sheltered(&j->scratch, err, work, j);
}

static lks_status finish(job *j, lks_status status) {
    if (status != LKS_OK && j->out) forget(j);
    lks_arena_release(&j->scratch);
    return status;
}

/* ---- Manifests ---- */

static void obtain_manifest(void *context) {
    job *j = context;
    const lks_frontend_options options = j->source->options;
    const lks_source *model =
        lks_decode_source(&j->scratch, j->source->path, j->file.bytes, j->file.size, j->encodings);
    lks_text name = {.arena = &j->scratch};
    lks_append(&name, "%s\n%s", lks_manifest_name(&j->scratch, &options), model->text);
    set_key(j, name.chars);
    if (fetch(j)) {
        lks_manifest cached = {0};
        lks_read_object(&j->scratch, lks_serialize_manifest, &cached, j->out->bytes, j->out->size);
        if (lks_manifest_is_current(&j->scratch, &cached, &options)) return;
        forget(j);
    }
    const lks_manifest manifest = lks_make_manifest(&j->scratch, model, &options);
    deliver(j, lks_serialize_manifest, &manifest);
}

lks_status lks_compile_manifest(const lks_compilation *source, lks_blob file, const char *const *encodings,
                                lks_blob *out, lks_error *err) {
    job j = {.source = (lks_compilation *)source, .out = out, .file = file, .encodings = encodings};
    return finish(&j, run(&j, obtain_manifest, err));
}

/* ---- Interfaces ---- */

static void fetch_interface(void *context) {
    job *j = context;
    lks_interface cached = {0};
    set_key(j, lks_interface_name(&j->scratch, &j->source->options));
    if (!fetch(j)) return;
    lks_read_object(&j->scratch, lks_serialize_interface, &cached, j->out->bytes, j->out->size);
    if (!lks_interface_is_current(&cached)) forget(j);
}

static void make_interface(void *context) {
    job *j = context;
    const lks_interface interface = lks_make_interface(&j->scratch, j->source->module);
    deliver(j, lks_serialize_interface, &interface);
}

static lks_status obtain_interface(job *j, lks_error *err) {
    LKS_TRY(run(j, fetch_interface, err));
    if (j->out->bytes) return LKS_OK;
    LKS_TRY(lks_elaborate_source(j->source, err));
    return run(j, make_interface, err);
}

lks_status lks_compile_interface(lks_compilation *source, lks_blob *out, lks_error *err) {
    job j = {.source = source, .out = out};
    return finish(&j, obtain_interface(&j, err));
}

/* ---- Executables ---- */

static void serialize_declined(lks_serializer *s, void *object) {
    lks_target *target = object;
    LKS_SERIALIZE_LIST(s, target->declined, lks_serialize_convolution);
}

static void fetch_executable(void *context) {
    job *j = context;
    const lks_target *target = j->request->target;
    const lks_text declined = lks_write_object(&j->scratch, serialize_declined, target);
    lks_text name = {.arena = &j->scratch};
    lks_append(&name, "%s\n%d", lks_executable_name(&j->scratch, &j->source->options, j->request),
               j->request->options.cubins_only);
    for (size_t i = 0; i < declined.length; i++) lks_append(&name, " %d", declined.chars[i]);
    for (const lks_group_target *group = target->groups.items; group < target->groups.items + target->groups.count;
         group++)
        lks_append(&name, "\n%s, NVRTC %d", lks_group_text(&j->scratch, group),
                   group->kind == LKS_DEVICE_GPU && j->source->cache ? lks_nvrtc_version(&j->scratch, group->capability)
                                                                     : 0);
    set_key(j, name.chars);
    fetch(j);
}

static void deliver_executable(void *context) {
    job *j = context;
    deliver(j, lks_serialize_executable, &j->executable);
}

static lks_status obtain_executable(job *j, bool *cached, lks_error *err) {
    LKS_TRY(run(j, fetch_executable, err));
    *cached = j->out->bytes != NULL;
    if (*cached) return LKS_OK;
    LKS_TRY(lks_elaborate_source(j->source, err));
    LKS_TRY(run(j, lower, err));
    LKS_TRY(lks_add_programs(&j->executable, j->lowered, j->request, j->source->cache, cached, err));
    return run(j, deliver_executable, err);
}

lks_status lks_compile_executable(lks_compilation *source, const lks_request *request, lks_blob *out, bool *cached,
                                  lks_error *err) {
    job j = {.source = source, .out = out, .request = request};
    const lks_status status = finish(&j, obtain_executable(&j, cached, err));
    /* Variables are mapped apart, so they would never take the place of what the passes have freed. */
    if (j.lowered && !request->is_formula) lks_trim_heap();
    return status;
}

lks_status lks_check_step(lks_compilation *source, const lks_request *request, lks_error *err) {
    job j = {.source = source, .request = request};
    LKS_TRY(lks_elaborate_source(source, err));
    return finish(&j, run(&j, check, err));
}

/* ---- The interpreter ---- */

lks_status lks_prepare_interpreted(lks_compilation *source, const lks_request *request, lks_arena *arena,
                                   lks_executable *out, lks_error *err) {
    job j = {.source = source, .request = request};
    LKS_TRY(lks_elaborate_source(source, err));
    const lks_status status = run(&j, lower, err);
    if (status != LKS_OK) return finish(&j, status);
    *out = j.executable;
    out->interpreted = j.lowered;
    source->is_interpreted = true;
    j.lowered->graph->module->arena = arena;
    lks_give_memory(arena, &j.scratch);
    return LKS_OK;
}

lks_status lks_call_interpreted(const lks_executable *executable, const lks_call *call, lks_error *err) {
    return lks_interpret(executable->interpreted->graph, call, err);
}

lks_status lks_trace_non_finite(const lks_executable *interpreted, const lks_call *call, const lks_victim *victim,
                                lks_error *err) {
    return lks_find_culprit(interpreted->interpreted, call, victim, err);
}

/* ---- Files that `compile` may replace ---- */

typedef struct {
    lks_arena arena;
    const char *bytes;
    size_t size;
    bool is_stage;
} sniffing;

static void read_stage_header(void *context) {
    sniffing *s = context;
    s->is_stage = lks_is_printed_stage(&s->arena, lks_decode_source(&s->arena, "", s->bytes, s->size, NULL));
}

bool lks_starts_as_stage(const char *bytes, size_t size) {
    sniffing s = {.bytes = bytes, .size = size};
    (void)lks_guard(&s.arena, NULL, read_stage_header, &s); /* what is not text is no stage */
    lks_arena_release(&s.arena);
    return s.is_stage;
}
