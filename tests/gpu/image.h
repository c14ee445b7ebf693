/* What the simulated NVRTC calls a cubin: this header, then a shared object. Its PTX is the same in hexadecimal. */
#ifndef TESTS_GPU_IMAGE_H
#define TESTS_GPU_IMAGE_H

#include <stdint.h>

#define SIM_CUBIN_MAGIC "\177ELF simulated"
#define SIM_PTX_MAGIC "// simulated PTX\n"

typedef struct {
    char magic[16];
    uint64_t bytes, checksum; /* of the shared object */
    int32_t architecture, flushes_subnormals;
} sim_image;

/* Beside each kernel NAME, the object exports NAME_limits. It also exports sim_extent. */
typedef struct {
    uint32_t parameter_bytes, most_threads;
} sim_limits;

typedef struct {
    uintptr_t start, shared, end; /* constants lie before the __shared__ arrays */
} sim_extent;

#endif
