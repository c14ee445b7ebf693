/* The names and descriptions of the statuses that the simulated driver returns. */
#include "tests/gpu/driver/driver.h"

#define STATUS(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}

static const struct {
    CUresult status;
    const char *name, *text;
} statuses[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    STATUS(INVALID_VALUE, "invalid argument"),
    STATUS(OUT_OF_MEMORY, "out of memory"),
    STATUS(NOT_INITIALIZED, "not initialized"),
    STATUS(NO_DEVICE, "no CUDA-capable device is detected"),
    STATUS(INVALID_DEVICE, "invalid device ordinal"),
    STATUS(INVALID_IMAGE, "invalid kernel image"),
    STATUS(INVALID_CONTEXT, "invalid device context"),
    STATUS(NO_BINARY_FOR_GPU, "no kernel image for this device"),
    STATUS(INVALID_PTX, "invalid PTX"),
    STATUS(INVALID_HANDLE, "invalid resource handle"),
    STATUS(ILLEGAL_STATE, "not possible in this state"),
    STATUS(NOT_FOUND, "named symbol not found"),
    STATUS(NOT_READY, "device not ready"),
    STATUS(ILLEGAL_ADDRESS, "illegal memory access"),
    STATUS(LAUNCH_TIMEOUT, "the work timed out"),
    STATUS(CONTEXT_IS_DESTROYED, "the context is destroyed"),
    STATUS(ILLEGAL_INSTRUCTION, "illegal instruction"),
    STATUS(MISALIGNED_ADDRESS, "misaligned address"),
    STATUS(LAUNCH_FAILED, "unspecified launch failure"),
    STATUS(NOT_SUPPORTED, "operation not supported"),
    STATUS(STREAM_CAPTURE_UNSUPPORTED, "not permitted during a capture"),
    STATUS(STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture"),
    STATUS(STREAM_CAPTURE_MERGE, "two captures would merge"),
    STATUS(STREAM_CAPTURE_UNMATCHED, "the capture began in another stream"),
    STATUS(STREAM_CAPTURE_UNJOINED, "the capture has unjoined work"),
    STATUS(STREAM_CAPTURE_ISOLATION, "a dependency would cross the bounds of a capture"),
    STATUS(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    STATUS(CAPTURED_EVENT, "the event was recorded in a capture"),
    STATUS(STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread"),
    STATUS(UNKNOWN, "unknown error"),
};

static CUresult describe(CUresult status, bool by_name, const char **text) {
    *text = NULL;
    for (int i = 0; i < COUNT(statuses); i++)
        if (statuses[i].status == status) *text = by_name ? statuses[i].name : statuses[i].text;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult status, const char **text) {
    return describe(status, true, text);
}

CUresult cuGetErrorString(CUresult status, const char **text) {
    return describe(status, false, text);
}
