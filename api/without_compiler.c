/* What liblockstep-runtime has in the place of the front end, the passes, the back ends and the compiler's driver. */
#include "compiler/compiler.h"
#include "lockstep.h"

static lks_status refuse(lks_error *err) {
    return lks_fail(
        err, LKS_UNAVAILABLE,
        "this needs the compiler, and liblockstep-runtime only runs bundles; open one, or link with liblockstep");
}

bool lks_has_compiler(void) {
    return false;
}

bool lks_starts_as_stage(const char *bytes, size_t size) {
    (void)bytes, (void)size;
    return false;
}

lks_status lks_compile_manifest(const lks_compilation *source, lks_blob file, const char *const *encodings,
                                lks_blob *out, lks_error *err) {
    (void)source, (void)file, (void)encodings, (void)out;
    return refuse(err);
}

lks_status lks_compile_interface(lks_compilation *source, lks_blob *out, lks_error *err) {
    (void)source, (void)out;
    return refuse(err);
}

lks_status lks_compile_executable(lks_compilation *source, const lks_request *request, lks_blob *out, bool *cached,
                                  lks_error *err) {
    (void)source, (void)request, (void)out;
    *cached = false;
    return refuse(err);
}

void lks_release_compiler(lks_compilation *source) {
    (void)source;
}

lks_status lks_check_step(lks_compilation *source, const lks_request *request, lks_error *err) {
    (void)source, (void)request;
    return refuse(err);
}

lks_status lks_prepare_interpreted(lks_compilation *source, const lks_request *request, lks_arena *arena,
                                   lks_executable *out, lks_error *err) {
    (void)source, (void)request, (void)arena, (void)out;
    return refuse(err);
}

lks_status lks_call_interpreted(const lks_executable *executable, const lks_call *call, lks_error *err) {
    (void)executable, (void)call;
    return refuse(err);
}

lks_status lks_trace_non_finite(const lks_executable *interpreted, const lks_call *call, const lks_victim *victim,
                                lks_error *err) {
    (void)interpreted, (void)call, (void)victim;
    return refuse(err);
}

lks_status lks_generator_version(const char **version, lks_error *err) {
    (void)version;
    return refuse(err);
}

lks_status lks_import(const char *source, const char *folder, const char *const *options, char **report,
                      lks_error *err) {
    (void)source, (void)folder, (void)options;
    if (report) *report = NULL;
    return refuse(err);
}

lks_status lks_model_export(lks_model *model, const char *path, const char *const *options, lks_error *err) {
    (void)model, (void)path, (void)options;
    return refuse(err);
}

lks_status lks_model_emit(lks_model *model, const char *step, const char *stage, const char *const *options,
                          char **text, lks_error *err) {
    (void)model, (void)step, (void)stage, (void)options;
    if (text) *text = NULL;
    return refuse(err);
}
