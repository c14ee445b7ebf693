/* A GPU as a device group. */
#ifndef LKS_RUNTIME_DEVICE_CUDA_GROUP_H
#define LKS_RUNTIME_DEVICE_CUDA_GROUP_H

#include "runtime/device/group.h"
#include "support/nvidia/libraries.h"

/* `api` has the driver, and whichever other libraries are to be used. */
lks_status lks_open_gpu_group(lks_nvidia *api, int ordinal, const lks_device_options *options, lks_device_group **out,
                              lks_error *err);
bool lks_is_gpu(const lks_device_group *group);
/* Host memory that every GPU can read while it runs. */
void *lks_pinned_word(lks_device_group *group);
const lks_card *lks_card_of(const lks_device_group *group);
/* Whether it is a GPU on which LKS_BLAS, or LKS_DNN, has started. */
bool lks_gpu_has(const lks_device_group *group, lks_library library);
/* Whether its cuDNN takes this convolution. */
bool lks_gpu_convolves(lks_device_group *group, const lks_convolution *conv, const lks_sizes *sizes);
/* Gets what the call's feeds need, before any GPU starts on it: an allocation may wait for every GPU. So many `threads`
 * may copy them. */
lks_status lks_gpu_make_room(lks_loaded *loaded, const lks_call *call, int threads, lks_error *err);
/* Whether the program has a feed that is worth uploading during the call before. */
bool lks_has_large_rows(const lks_device_program *program);
/* Equal for GPUs that get the same bits from the same numbers and kernels. */
uint64_t lks_gpu_rounding(const lks_device_group *group);

#endif
