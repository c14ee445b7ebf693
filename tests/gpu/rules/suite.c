#include "tests/gpu/rules/rules.h"

#include <nvrtc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

_Thread_local CUcontext context;
_Thread_local CUstream stream, side;
_Thread_local CUevent event;
static _Thread_local CUmodule module;

void start(void) {
    /* The sanitizers still report to the real descriptor. */
    stderr = fdopen(memfd_create("complaints", 0), "w");
    OK(cuInit(0));
    use_device(0);
}

const char *complaints(void) {
    static _Thread_local char text[4096];
    fflush(stderr);
    const ssize_t size = pread(fileno(stderr), text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = 0;
    return text;
}

void use_device(int device) {
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreateWithPriority(&side, CU_STREAM_NON_BLOCKING, -1));
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    module = NULL;
}

char *compile_kernels(const char *architecture_option) {
    char source[8192] = "", log[2048] = "";
    FILE *file = fopen("tests/gpu/rules/kernels.cu", "r");
    ck_assert(file && fread(source, 1, sizeof source - 1, file) && fclose(file) == 0);
    nvrtcProgram program = NULL;
    size_t size = 0;
    OK(nvrtcCreateProgram(&program, source, "kernels.cu", 0, NULL, NULL));
    if (nvrtcCompileProgram(program, 3, (const char *[]){architecture_option, "--fmad=false", "--ftz=true"})) {
        if (!nvrtcGetProgramLogSize(program, &size) && size <= sizeof log) nvrtcGetProgramLog(program, log);
        ck_abort_msg("kernels.cu does not compile: %s", log);
    }
    const bool ptx = strstr(architecture_option, "compute_");
    OK((ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &size));
    char *image = malloc(size);
    OK((ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, image));
    OK(nvrtcDestroyProgram(&program));
    return image;
}

void load_kernels(void) {
    if (module) return;
    char *image = compile_kernels("--gpu-architecture=sm_90");
    OK(cuModuleLoadData(&module, image));
    free(image);
}

CUresult launch(CUstream where, const char *kernel, unsigned blocks, unsigned threads, float *out, const float *in,
                long long n) {
    load_kernels();
    struct {
        float *out;
        const float *in;
        long long n;
    } arguments = {NULL, in, n};
    arguments.out = out;
    CUfunction function = NULL;
    OK(cuModuleGetFunction(&function, module, kernel));
    return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, where, (void *[]){&arguments}, NULL);
}

void add_one(CUstream where, float *out, const float *in) {
    OK(launch(where, "add_one", 1, 1, out, in, 1));
}

void follow(CUstream waiter, CUstream other) {
    OK(cuEventRecord(event, other));
    OK(cuStreamWaitEvent(waiter, event, 0));
}

void *allocate(size_t bytes) {
    CUdeviceptr address = 0;
    OK(cuMemAlloc(&address, bytes));
    return (void *)(uintptr_t)address;
}

void *upload(const void *values, size_t bytes) {
    void *address = allocate(bytes);
    OK(cuMemcpyHtoDAsync(ADDRESS(address), values, bytes, stream));
    OK(cuStreamSynchronize(stream));
    return address;
}

void download(void *values, const void *from, size_t bytes) {
    OK(cuMemcpyDtoHAsync(values, ADDRESS(from), bytes, stream));
}

float fetch(const float *from) {
    float value = 0;
    download(&value, from, sizeof value);
    return value;
}

CUgraphExec end_capture(void) {
    CUgraph graph = NULL;
    CUgraphExec instance = NULL;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&instance, graph, 0));
    OK(cuGraphDestroy(graph));
    return instance;
}

CUgraphConditionalHandle new_handle(CUstream where, unsigned initial, unsigned flags) {
    CUstreamCaptureStatus status;
    CUgraph graph = NULL;
    CUgraphConditionalHandle handle = 0;
    OK(cuStreamGetCaptureInfo(where, &status, NULL, &graph, NULL, NULL, NULL));
    OK(cuGraphConditionalHandleCreate(&handle, graph, context, initial, flags));
    return handle;
}

CUgraph *add_conditional(CUstream where, CUgraphConditionalHandle handle, CUgraphConditionalNodeType type,
                         unsigned bodies) {
    CUstreamCaptureStatus status;
    CUgraph graph = NULL;
    const CUgraphNode *after = NULL;
    CUgraphNode node = NULL;
    size_t count = 0;
    CUgraphNodeParams parameters = {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    parameters.conditional =
        (CUDA_CONDITIONAL_NODE_PARAMS){.handle = handle, .type = type, .size = bodies, .ctx = context};
    OK(cuStreamGetCaptureInfo(where, &status, NULL, &graph, &after, NULL, &count));
    OK(cuGraphAddNode(&node, graph, after, NULL, count, &parameters));
    OK(cuStreamUpdateCaptureDependencies(where, &node, NULL, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
    return parameters.conditional.phGraph_out;
}

CUresult instantiate_as_body(void (*body)(void)) {
    CUgraph graph = NULL;
    CUgraphExec instance = NULL;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    CUgraph *bodies =
        add_conditional(stream, new_handle(stream, 1, CU_GRAPH_COND_ASSIGN_DEFAULT), CU_GRAPH_COND_TYPE_IF, 1);
    OK(cuStreamBeginCaptureToGraph(side, bodies[0], NULL, NULL, 0, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    body();
    OK(cuStreamEndCapture(side, &graph));
    OK(cuStreamEndCapture(stream, &graph));
    return cuGraphInstantiate(&instance, graph, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("simulated GPU");
    suite_add_tcase(suite, kernel_rules());
    suite_add_tcase(suite, matrix_rules());
    suite_add_tcase(suite, stream_rules());
    suite_add_tcase(suite, graph_rules());
    suite_add_tcase(suite, library_rules());
    suite_add_tcase(suite, collective_rules());
    return suite;
}
