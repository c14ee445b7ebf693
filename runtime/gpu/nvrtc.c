#include "runtime/gpu/nvrtc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const lks_nvidia *api;
    const char *const *sources;
    lks_nvrtc_product product;
    char architecture[40];
} job;

static lks_status fetch(const job *j, void *program, lks_nvrtc_product product, lks_blob *out, lks_error *err) {
    const lks_nvidia *api = j->api;
    int (*const measure[])(void *, size_t *) = {api->nvrtcGetCUBINSize, api->nvrtcGetPTXSize,
                                                api->nvrtcGetProgramLogSize};
    int (*const copy[])(void *, char *) = {api->nvrtcGetCUBIN, api->nvrtcGetPTX, api->nvrtcGetProgramLog};
    int code = measure[product](program, &out->size);
    if (code != 0) return lks_fail_nvidia(api, "nvrtc, asked for a size,", code, err);
    out->bytes = calloc(out->size + 1, 1);
    if (!out->bytes) return lks_fail(err, LKS_NO_MEMORY, "out of memory for compiled code");
    code = copy[product](program, out->bytes);
    if (product != LKS_NVRTC_CUBIN) out->size = strlen(out->bytes);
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
    /* A value has one result, so only the FMAs that we write are fused. Subnormals go as they do on the CPU. */
    const char *const options[] = {j->architecture, "--fmad=false", "--ftz=true",
                                   "--std=c++17",   "-w",           "--ptxas-options=-v"};
    void *program = NULL;
    int code = j->api->nvrtcCreateProgram(&program, j->sources[number], "step.cu", 0, NULL, NULL);
    if (code != 0) return lks_fail_nvidia(j->api, "nvrtcCreateProgram", code, err);
    code = j->api->nvrtcCompileProgram(program, LKS_COUNT(options) - (j->product != LKS_NVRTC_REPORT), options);
    const lks_status status = code == 0 ? fetch(j, program, j->product, out, err) : explain(j, program, code, err);
    code = j->api->nvrtcDestroyProgram(&program);
    return status == LKS_OK && code != 0 ? lks_fail_nvidia(j->api, "nvrtcDestroyProgram", code, err) : status;
}

lks_status lks_compile_cuda(lks_nvidia *api, int capability, lks_nvrtc_product product, lks_build *build,
                            lks_error *err) {
    char flavour[64];
    snprintf(flavour, sizeof flavour, "sm_%d", capability);
    if (build->shelf) return lks_take_from_shelf(build, flavour, err);
    LKS_TRY(lks_load_library(api, LKS_NVRTC, err));
    int major = 0, minor = 0;
    const int code = api->nvrtcVersion(&major, &minor);
    if (code != 0) return lks_fail_nvidia(api, "nvrtcVersion", code, err);
    job j = {.api = api, .sources = build->texts, .product = product};
    snprintf(j.architecture, sizeof j.architecture, "--gpu-architecture=sm_%d", capability);
    snprintf(flavour, sizeof flavour, "sm_%d, NVRTC %d.%d", capability, major, minor);
    return lks_run_build(build, &(lks_compiler){.flavour = flavour, .compile = compile, .context = &j}, err);
}
