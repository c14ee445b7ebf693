/* Any text as rows of consecutive bytes, for a character-level language model. */
#include "runtime/data/formats.h"

#include <inttypes.h>
#include <string.h>

const lks_want *lks_window_want(const lks_reader *reader) {
    const lks_want *want = NULL;
    for (int i = 0; i < reader->wants.count; i++) {
        if (reader->wants.items[i]->optional && !reader->options->only) continue;
        if (want) return NULL;
        want = reader->wants.items[i];
    }
    if (!want || want->form.layout != LKS_DENSE || want->form.is_text) return NULL;
    return want->form.rank == 2 && want->form.shape[1] != 0 && lks_is_integer(want->form.dtype) ? want : NULL;
}

void lks_read_windows(lks_reader *reader, lks_span text) {
    const lks_want *want = lks_window_want(reader);
    if (!want)
        lks_refuse(reader, "a text's bytes feed one integer input of the shape [batch, T]; name it, as NAME=%s",
                   reader->path);
    const int64_t length = want->form.shape[1], size = (int64_t)text.size;
    if (length < 0)
        lks_refuse(reader, "the length of the rows of '%s' is not known; set it, as with --dim T=128", want->form.name);
    if (size < length)
        lks_refuse(reader,
                   "the text has %" PRId64 " bytes, and one row of '%s' needs %" PRId64
                   "; use a longer text or shorter rows",
                   size, want->form.name, length);
    const int64_t stride = reader->options->window_stride > 0 ? reader->options->window_stride : length;
    const int64_t rows = (size - length) / stride + 1;
    char *values = lks_alloc(reader->arena, (size_t)rows, (size_t)length);
    for (int64_t row = 0; row < rows; row++) memcpy(values + row * length, text.bytes + row * stride, (size_t)length);
    const lks_array array = {
        .name = want->form.name, .dtype = LKS_U8, .rank = 2, .shape = {rows, length}, .values = values};
    LKS_PUSH(reader->arena, reader->found, array);
}
