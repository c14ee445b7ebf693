#include "tests/helpers/feeds.h"

#include "ir/spelling.h"

#include <string.h>

enum { MOST_ENTRIES_A_ROW = 3, INTEGER_END = 3 };

/* From 0 to `most`. */
static int64_t row_length(const lks_input *input, int64_t row, int64_t most) {
    return (int64_t)(test_random(input->name, -1 - row) * (double)(most + 1));
}

static void fill_values(const test_tensor *feed) {
    if (!lks_is_float(feed->type.dtype)) {
        test_fill(feed, 0, feed->type.dtype == LKS_BOOL ? 2 : INTEGER_END);
        return;
    }
    for (int64_t i = 0; i < feed->count; i++) {
        const double spread = 1.8 * test_random(feed->name, i) - 0.9;
        test_put(feed, i, spread + (spread < 0 ? -0.1 : 0.1));
    }
}

static void pad_rows(const lks_input *input, const test_tensor *feed, int64_t batch) {
    const int64_t capacity = input->type.dims[1].offset, width = feed->count / batch;
    for (int64_t i = 0; i < feed->count; i++)
        if (i % width >= row_length(input, i / width, capacity) * (width / capacity)) test_put(feed, i, 0);
}

static void fill(const lks_input *input, const lks_feed *feed, const test_tensor *tensor, int64_t batch) {
    switch (feed->kind) {
    case LKS_FEED_LENGTHS:
        for (int64_t row = 0; row < batch; row++)
            test_put(tensor, row, (double)row_length(input, row, input->type.dims[1].offset));
        return;
    case LKS_FEED_SPANS:
        for (int64_t row = 0, end = 0; row < batch; row++) {
            test_put(tensor, 2 * row, (double)end);
            end += row_length(input, row, MOST_ENTRIES_A_ROW);
            test_put(tensor, 2 * row + 1, (double)end);
        }
        return;
    case LKS_FEED_COLUMNS: test_fill(tensor, 0, (double)input->type.dims[1].offset); return;
    case LKS_FEED_HASHES: test_fill(tensor, 0, (double)feed->buckets); break;
    default: fill_values(tensor); break;
    }
    if (input->layout == LKS_RAGGED) pad_rows(input, tensor, batch);
    if (input->default_data) memcpy(tensor->data, input->default_data, (size_t)lks_byte_count(&tensor->type, NULL));
}

test_tensor test_make_up_feed(const lks_step *step, int position, int64_t batch) {
    lks_arena *arena = step->graph->module->arena;
    const lks_feed *feed = &step->feeds.items[position];
    const lks_input *input = &step->inputs.items[feed->input];
    const char *name = input->name;
    if (feed->kind != LKS_FEED_VALUES) name = lks_format(arena, "%s(%s)", lks_feed_words[feed->kind], name);
    const lks_sizes sizes = {
        .of = {[LKS_BATCH] = batch, [LKS_LOCAL_BATCH] = batch, [LKS_ENTRIES] = MOST_ENTRIES_A_ROW * batch}};
    const test_tensor tensor = test_new_tensor(arena, name, step->graph->body->params.items[position]->type, &sizes);
    fill(input, feed, &tensor, batch);
    return tensor;
}
