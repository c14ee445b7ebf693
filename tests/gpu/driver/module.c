/* Modules, which are shared objects of the host, and the launch of their kernels. */
#include "tests/gpu/driver/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xmmintrin.h>
#include <xxhash.h>

enum { FLUSH_SUBNORMALS = 0x8040 }; /* in MXCSR: results and operands */

struct CUmod_st {
    sim_object object;
    void *library;
    int file; /* stays open, since the loader tells libraries apart by their paths */
    bool flushes_subnormals;
    sim_extent extent;
};

struct CUfunc_st {
    sim_object object;
    CUmodule module;
    void (*entry)(const void *parameter);
    sim_limits limits;
    unsigned most_dynamic_shared;
    char name[];
};

typedef struct {
    CUfunction function;
    sim_kernel kernel;
    char parameter[];
} launch;

static void unload(void *object) {
    CUmodule module = object;
    dlclose(module->library);
    close(module->file);
}

static CUresult load(CUmodule *module, CUcontext context, const char *image, bool is_ptx) {
    sim_image header;
    REQUIRE(strncmp(image, SIM_CUBIN_MAGIC, sizeof header.magic) == 0, CUDA_ERROR_INVALID_IMAGE,
            "the image does not come from the simulated NVRTC");
    memcpy(&header, image, sizeof header);
    image += sizeof header;
    REQUIRE(XXH3_64bits(image, header.bytes) == header.checksum, CUDA_ERROR_INVALID_IMAGE, "the image is damaged");
    const int device = sim_knobs.architecture;
    REQUIRE(header.architecture <= device && (is_ptx || header.architecture / 10 == device / 10),
            is_ptx ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_NO_BINARY_FOR_GPU, "code for sm_%d does not run on sm_%d",
            header.architecture, device);
    char path[64];
    const int file = memfd_create("kernels", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    void *library = write(file, image, header.bytes) == (ssize_t)header.bytes ? dlopen(path, RTLD_NOW) : NULL;
    if (!library) close(file);
    REQUIRE(library, CUDA_ERROR_INVALID_IMAGE, "the image does not load: %s", dlerror());
    *module = sim_create("module", context, sizeof **module);
    **module = (struct CUmod_st){(*module)->object, library, file, header.flushes_subnormals,
                                 *(const sim_extent *)dlsym(library, "sim_extent")};
    (*module)->object.release = unload;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(NULL);
    CUcontext context = NULL;
    TRY(sim_current(&context));
    TRY(sim_unsafe_call());
    REQUIRE_VALUE(image, "the image is null");
    if (strncmp(image, SIM_PTX_MAGIC, strlen(SIM_PTX_MAGIC)) != 0) return load(module, context, image, false);
    const char *digits = (const char *)image + strlen(SIM_PTX_MAGIC);
    const size_t bytes = strlen(digits) / 2;
    char *decoded = sim_zeroed(bytes + sizeof(sim_image));
    for (size_t i = 0; i < bytes; i++)
        decoded[i] = (char)strtol((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    const CUresult status = load(module, context, decoded, true);
    free(decoded);
    return status;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER(NULL);
    REQUIRE_LIVE(module, "module", CUDA_ERROR_INVALID_HANDLE);
    TRY(sim_finish_context(module->object.context));
    sim_destroy(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER(NULL);
    REQUIRE_LIVE(module, "module", CUDA_ERROR_INVALID_HANDLE);
    TRY(module->object.context->fault);
    char symbol[1024];
    snprintf(symbol, sizeof symbol, "%s_limits", name);
    const sim_limits *limits = dlsym(module->library, symbol);
    void *entry = dlsym(module->library, name);
    REQUIRE(limits && entry, CUDA_ERROR_NOT_FOUND, "the module has no extern \"C\" kernel %s", name);
    *function = sim_create("function", NULL, sizeof **function + strlen(name) + 1);
    (*function)->module = module;
    (*function)->entry = (void (*)(const void *))entry;
    (*function)->limits = *limits;
    (*function)->most_dynamic_shared = 48 << 10;
    memcpy((*function)->name, name, strlen(name) + 1);
    return CUDA_SUCCESS;
}

/* Of one block, by the programming guide's table of compute capabilities. */
static int most_shared_bytes(void) {
    switch (sim_knobs.architecture) {
    case 70:
    case 72: return 96 << 10;
    case 75: return 64 << 10;
    case 80:
    case 87: return 163 << 10;
    case 90:
    case 100:
    case 103:
    case 110: return SIM_MOST_SHARED_BYTES;
    default: return 99 << 10;
    }
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    ENTER(NULL);
    REQUIRE_LIVE(function, "function", CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_NOT_SUPPORTED,
            "attribute %d is not simulated", attribute);
    REQUIRE_VALUE(value >= 0 && value <= most_shared_bytes(), "a block can't have %d bytes of shared memory", value);
    function->most_dynamic_shared = (unsigned)value;
    return CUDA_SUCCESS;
}

static bool run_launch(void *data) {
    const launch *job = data;
    CUmodule module = job->function->module;
    if (!module->object.kind) return sim_fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "its module has been unloaded");
    if (sim_running->context->device == sim_knobs.stalled_device && sim_knobs.stalled_after-- <= 0) return false;
    if (module->flushes_subnormals) _mm_setcsr(_mm_getcsr() | FLUSH_SUBNORMALS);
    sim_run_kernel(&job->kernel, job->parameter);
    return true;
}

static bool fits(sim_dim size, sim_dim most) {
    return size.x && size.y && size.z && size.x <= most.x && size.y <= most.y && size.z <= most.z;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
    ENTER(stream);
    CUcontext context = NULL;
    TRY(sim_current(&context));
    TRY(sim_resolve(&stream));
    REQUIRE_LIVE(function, "function", CUDA_ERROR_INVALID_HANDLE);
    REQUIRE_LIVE(function->module, "module", CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(function->module->object.context == context && stream->object.context == context, CUDA_ERROR_INVALID_HANDLE,
            "%s and its stream must belong to the current context", function->name);
    const sim_kernel kernel = {function->entry,
                               function->module->extent,
                               {grid_x, grid_y, grid_z},
                               {block_x, block_y, block_z},
                               function->limits.parameter_bytes,
                               shared_bytes};
    REQUIRE_VALUE(fits(kernel.grid, (sim_dim){INT32_MAX, 65535, 65535}), "%s can't have a grid of %u x %u x %u",
                  function->name, grid_x, grid_y, grid_z);
    REQUIRE_VALUE(fits(kernel.block, (sim_dim){1024, 1024, 64}) &&
                      block_x * block_y * block_z <= function->limits.most_threads,
                  "%s can't have a block of %u x %u x %u; its bound is %u threads", function->name, block_x, block_y,
                  block_z, function->limits.most_threads);
    REQUIRE_VALUE(shared_bytes <= function->most_dynamic_shared, "%s may have only %u bytes of dynamic shared memory",
                  function->name, function->most_dynamic_shared);
    REQUIRE(!extra, CUDA_ERROR_NOT_SUPPORTED, "`extra` is not simulated");
    REQUIRE_VALUE(parameters && parameters[0], "%s lacks its parameter", function->name);
    const size_t bytes = sizeof(launch) + kernel.parameter_bytes;
    launch *data = sim_zeroed(bytes);
    *data = (launch){function, kernel};
    memcpy(data->parameter, parameters[0], kernel.parameter_bytes);
    const CUresult status =
        sim_enqueue(stream, (sim_job){"kernel", function->name, run_launch, data, bytes, NULL, NULL});
    free(data);
    return status;
}
