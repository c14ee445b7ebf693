/* CUDA C to machine code. It needs no GPU and no driver. */
#ifndef LKS_COMPILER_CUDA_CODE_H
#define LKS_COMPILER_CUDA_CODE_H

#include "compiler/objects.h"
#include "support/arena.h"

typedef enum lks_nvrtc_product {
    LKS_NVRTC_CUBIN,
    LKS_NVRTC_PTX,
    LKS_NVRTC_REPORT,
    LKS_NVRTC_MODULE /* for the driver: a cubin, or for a GPU that is newer than NVRTC, PTX of an earlier one */
} lks_nvrtc_product;

/* Of the NVRTC that would compile for that card. Raises if there is none. */
int lks_nvrtc_version(lks_arena *arena, int capability);
/* Fills the blobs of a `build` whose texts are the sources. A report has each kernel's registers and spills. */
lks_status lks_compile_cuda(int capability, bool exact, lks_nvrtc_product product, lks_build *build, lks_error *err);

#endif
