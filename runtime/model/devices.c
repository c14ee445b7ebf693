/* Device names, in our spelling and in TensorFlow's. */
#include "runtime/model/settings.h"

#include <string.h>

typedef struct cursor {
    const char *at, *end;
} cursor;

/* `word` is in lower case; the text may be in any. */
static bool skip_word(cursor *text, const char *word) {
    const char *at = text->at;
    for (; *word; word++, at++)
        if (at == text->end || (*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at) != *word) return false;
    text->at = at;
    return true;
}

/* Gives -1 unless the rest is nothing, or ":" and a number below LKS_MOST_THREADS. */
static int read_ordinal(cursor *text) {
    if (text->at == text->end) return 0;
    if (!skip_word(text, ":") || text->at == text->end) return -1;
    int ordinal = 0;
    for (; text->at < text->end; text->at++) {
        if (*text->at < '0' || *text->at > '9') return -1;
        ordinal = 10 * ordinal + (*text->at - '0');
        if (ordinal >= LKS_MOST_THREADS) return -1;
    }
    return ordinal;
}

static lks_status read_device(cursor text, bool *taken, lks_error *err) {
    while (skip_word(&text, " ")) continue;
    while (text.end > text.at && text.end[-1] == ' ') text.end--;
    const char *name = text.at;
    const int length = (int)(text.end - text.at);
    skip_word(&text, "/job:localhost/replica:0/task:0");
    skip_word(&text, "/");
    skip_word(&text, "device:");
    const bool gpu = skip_word(&text, "gpu") || skip_word(&text, "cuda");
    const int ordinal = gpu || skip_word(&text, "cpu") ? read_ordinal(&text) : -1;
    if (ordinal < 0)
        return lks_fail(err, LKS_MISUSE, "'%.*s' is not a device: write cpu:0 to cpu:%d, joined by commas", length,
                        name, LKS_MOST_THREADS - 1);
    if (gpu)
        return lks_fail(err, LKS_UNAVAILABLE,
                        "the GPU '%.*s' is not available: " LKS_NO_CUDA "; use CPU devices, such as cpu:0,cpu:1",
                        length, name);
    if (taken[ordinal])
        return lks_fail(err, LKS_MISUSE, "the device cpu:%d is named twice: each replica needs its own", ordinal);
    taken[ordinal] = true;
    return LKS_OK;
}

lks_status lks_count_devices(const char *list, int *replicas, lks_error *err) {
    bool taken[LKS_MOST_THREADS] = {0};
    for (*replicas = 1;; ++*replicas) {
        const char *end = list + strcspn(list, ",");
        LKS_TRY(read_device((cursor){list, end}, taken, err));
        if (!*end) return LKS_OK;
        list = end + 1;
    }
}
