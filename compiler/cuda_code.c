#include "compiler/cuda_code.h"

#include "support/nvidia/libraries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const lks_nvidia *api;
    const char *const *sources;
    lks_nvrtc_product product;
    bool has_cache; /* of its own, from 12.9 */
    char architecture[40];
    const char *subnormals;
} job;

static lks_status fetch(const job *j, void *program, lks_nvrtc_product product, lks_blob *out, lks_error *err) {
    const lks_nvidia *api = j->api;
    int (*const measure[])(void *, size_t *) = {api->nvrtcGetCUBINSize, api->nvrtcGetPTXSize,
                                                api->nvrtcGetProgramLogSize, api->nvrtcGetPTXSize};
    int (*const copy[])(void *, char *) = {api->nvrtcGetCUBIN, api->nvrtcGetPTX, api->nvrtcGetProgramLog,
                                           api->nvrtcGetPTX};
    int code = measure[product](program, &out->size);
    if (code != 0) return lks_fail_nvidia(api, "nvrtc, asked for a size,", code, err);
    out->bytes = calloc(out->size + 1, 1);
    if (!out->bytes) return lks_fail(err, LKS_NO_MEMORY, "out of memory for compiled code");
    code = copy[product](program, out->bytes);
    /* The driver reads a module's text up to its zero, which the cache must therefore keep. */
    if (product == LKS_NVRTC_PTX || product == LKS_NVRTC_REPORT) out->size = strlen(out->bytes);
    return code == 0 ? LKS_OK : lks_fail_nvidia(api, "nvrtc, asked for its output,", code, err);
}

static lks_status explain(const job *j, void *program, int code, lks_error *err) {
    lks_blob log = {0};
    lks_status status = fetch(j, program, LKS_NVRTC_REPORT, &log, err);
    if (status == LKS_OK)
        status = lks_fail(err, LKS_UNAVAILABLE, "NVRTC can't compile for %s (%s): %.2000s",
                          strchr(j->architecture, '=') + 1, j->api->nvrtcGetErrorString(code), log.bytes);
    free(log.bytes);
    return status;
}

static lks_status compile(void *context, int number, lks_blob *out, lks_error *err) {
    const job *j = context;
    /* A value has one result, so only the FMAs that we write are fused, and nothing is approximated. */
    const char *const options[] = {j->architecture,    j->subnormals, "--fmad=false", "--prec-div=true",
                                   "--prec-sqrt=true", "--std=c++17", "-w",           "--ptxas-options=-v",
                                   "--no-cache"};
    /* The last two are for a report, which stays empty if NVRTC's cache spares it the assembler. */
    const int unwanted = j->product == LKS_NVRTC_REPORT ? !j->has_cache : 2;
    void *program = NULL;
    int code = j->api->nvrtcCreateProgram(&program, j->sources[number], "step.cu", 0, NULL, NULL);
    if (code != 0) return lks_fail_nvidia(j->api, "nvrtcCreateProgram", code, err);
    code = j->api->nvrtcCompileProgram(program, LKS_COUNT(options) - unwanted, options);
    const lks_status status = code == 0 ? fetch(j, program, j->product, out, err) : explain(j, program, code, err);
    code = j->api->nvrtcDestroyProgram(&program);
    return status == LKS_OK && code != 0 ? lks_fail_nvidia(j->api, "nvrtcDestroyProgram", code, err) : status;
}

/* The latest architecture that NVRTC knows, up to `capability`; or 0. */
static lks_status find_architecture(const lks_nvidia *api, int capability, int *found, lks_error *err) {
    int count = 0, code = api->nvrtcGetNumSupportedArchs(&count);
    if (code != 0) return lks_fail_nvidia(api, "nvrtcGetNumSupportedArchs", code, err);
    int *known = calloc((size_t)count + 1, sizeof *known);
    if (!known) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    code = api->nvrtcGetSupportedArchs(known);
    *found = 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= capability && known[i] > *found) *found = known[i];
    free(known);
    return code == 0 ? LKS_OK : lks_fail_nvidia(api, "nvrtcGetSupportedArchs", code, err);
}

static lks_status load_nvrtc(lks_nvidia *api, int capability, int *major, int *minor, lks_error *err) {
    lks_expect_card(api, capability);
    LKS_TRY(lks_load_library(api, LKS_NVRTC, err));
    const int code = api->nvrtcVersion(major, minor);
    return code == 0 ? LKS_OK : lks_fail_nvidia(api, "nvrtcVersion", code, err);
}

int lks_nvrtc_version(lks_arena *arena, int capability) {
    int major = 0, minor = 0;
    lks_error failure = {0};
    if (load_nvrtc(&(lks_nvidia){0}, capability, &major, &minor, &failure) != LKS_OK) lks_raise_error(arena, &failure);
    return 1000 * major + minor;
}

lks_status lks_compile_cuda(int capability, bool exact, lks_nvrtc_product product, lks_build *build, lks_error *err) {
    lks_nvidia loaded = {0}, *api = &loaded;
    char flavour[80];
    int major = 0, minor = 0, known = 0;
    LKS_TRY(load_nvrtc(api, capability, &major, &minor, err));
    LKS_TRY(find_architecture(api, capability, &known, err));
    if (known == 0 && major > 12 && capability >= LKS_LEAST_CAPABILITY)
        return lks_fail(err, LKS_UNAVAILABLE, "NVRTC %d.%d has dropped sm_%d; install the NVRTC of CUDA 12", major,
                        minor, capability);
    /* Subnormals go as they do on the CPU. */
    job j = {
        .api = api, .sources = build->texts, .product = product, .subnormals = exact ? "--ftz=false" : "--ftz=true"};
    j.has_cache = major > 12 || (major == 12 && minor >= 9);
    if (product == LKS_NVRTC_MODULE && (known == capability || known == 0)) j.product = LKS_NVRTC_CUBIN;
    const char *kind = j.product == LKS_NVRTC_MODULE ? "compute" : "sm";
    const int target = j.product == LKS_NVRTC_MODULE ? known : capability;
    snprintf(j.architecture, sizeof j.architecture, "--gpu-architecture=%s_%d", kind, target);
    snprintf(flavour, sizeof flavour, "%s_%d, NVRTC %d.%d %s", kind, target, major, minor, j.subnormals);
    return lks_run_build(build, &(lks_object_compiler){.flavour = flavour, .compile = compile, .context = &j}, err);
}
