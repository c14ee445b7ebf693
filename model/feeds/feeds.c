#include "model/feeds/feeds.h"

#include "data/number.h"
#include "executable/cuda.h"
#include "executable/extent.h"

#include <stdlib.h>
#include <string.h>

typedef struct lks_feed_state {
    lks_host_buffer buffer, spread;
    const lks_vocabulary *vocabulary;
    lks_token_feeder tokens;
} lks_feed_state;

lks_status lks_feeder_open(lks_feeder *feeder, const lks_signature *step, lks_vocabularies *vocabularies,
                           const lks_class_lists *classes, lks_error *err) {
    lks_feeder_release(feeder);
    feeder->feeds = (const void **)calloc((size_t)step->feeds.count + 1, sizeof *feeder->feeds);
    feeder->spread = (const void **)calloc((size_t)step->feeds.count + 1, sizeof *feeder->spread);
    feeder->as_bytes = calloc((size_t)step->feeds.count + 1, sizeof *feeder->as_bytes);
    feeder->states = calloc((size_t)step->feeds.count + 1, sizeof *feeder->states);
    feeder->batches = calloc((size_t)step->inputs.count + 1, sizeof *feeder->batches);
    feeder->arrays = (const lks_array **)calloc((size_t)step->inputs.count + 1, sizeof *feeder->arrays);
    if (!feeder->feeds || !feeder->spread || !feeder->as_bytes || !feeder->states || !feeder->batches ||
        !feeder->arrays)
        return lks_no_memory(err);
    for (int f = 0; f < step->feeds.count; f++) {
        const lks_feed *feed = &step->feeds.items[f];
        if (feed->kind == LKS_FEED_WORDS)
            LKS_TRY(lks_vocabularies_find(vocabularies, feed->file.path, &feeder->states[f].vocabulary, err));
        if (feed->kind == LKS_FEED_TOKENS)
            LKS_TRY(lks_token_feeder_open(&feeder->states[f].tokens, feed, vocabularies, err));
    }
    feeder->step = step;
    feeder->classes = classes;
    return LKS_OK;
}

void lks_feeder_release(lks_feeder *feeder) {
    if (feeder->step) {
        for (int f = 0; f < feeder->step->feeds.count; f++) {
            lks_host_buffer_release(&feeder->states[f].buffer);
            lks_host_buffer_release(&feeder->states[f].spread);
            lks_token_feeder_release(&feeder->states[f].tokens);
        }
        for (int i = 0; i < feeder->step->inputs.count; i++) lks_batch_release(&feeder->batches[i]);
    }
    free((void *)feeder->feeds);
    free((void *)feeder->spread);
    free(feeder->as_bytes);
    free(feeder->states);
    free(feeder->batches);
    free((void *)feeder->arrays);
    *feeder = (lks_feeder){0};
}

/* Writes `count` elements of the feed from those of `array` that start at `first`. */
static void derive(const lks_feed *feed, const lks_feed_state *state, const lks_input *input, const lks_array *array,
                   int64_t first, int64_t count, void *out) {
    if (feed->kind == LKS_FEED_VALUES) {
        const char *values = (const char *)array->values + (size_t)first * lks_dtype_bytes(array->dtype);
        if (count > 0) lks_convert(input->type.dtype, out, array->dtype, values, (size_t)count);
        return;
    }
    int32_t *ids = out;
    for (int64_t i = 0; i < count; i++) {
        const char *word = ((const char *const *)array->values)[first + i];
        const size_t length = strlen(word);
        ids[i] = feed->kind == LKS_FEED_WORDS ? lks_vocabulary_find(state->vocabulary, word, length)
                                              : lks_hash_bucket(word, length, feed->buckets);
    }
}

static lks_status fill_padded(const lks_feed *feed, lks_feed_state *state, const lks_input *input,
                              const lks_array *array, lks_error *err) {
    const int64_t rows = array->shape[0], unit = lks_array_unit(array);
    const size_t element = lks_dtype_bytes(input->type.dtype);
    const size_t row_bytes = (size_t)(input->type.dims[1].offset * unit) * element;
    LKS_TRY(lks_host_buffer_reserve(&state->buffer, rows, row_bytes, err));
    for (int64_t row = 0; row < rows; row++) {
        char *out = (char *)state->buffer.bytes + (size_t)row * row_bytes;
        const int64_t count = (array->offsets[row + 1] - array->offsets[row]) * unit;
        derive(feed, state, input, array, array->offsets[row] * unit, count, out);
        memset(out + (size_t)count * element, 0, row_bytes - (size_t)count * element);
    }
    return LKS_OK;
}

static lks_status fill_lengths(lks_host_buffer *room, const lks_array *array, lks_error *err) {
    LKS_TRY(lks_host_buffer_reserve(room, array->shape[0], sizeof(int32_t), err));
    int32_t *lengths = room->bytes;
    for (int64_t row = 0; row < array->shape[0]; row++)
        lengths[row] = (int32_t)(array->offsets[row + 1] - array->offsets[row]);
    return LKS_OK;
}

static lks_status fill_spans(lks_host_buffer *room, const lks_array *array, lks_error *err) {
    LKS_TRY(lks_host_buffer_reserve(room, array->shape[0], 2 * sizeof(int64_t), err));
    int64_t *spans = room->bytes;
    for (int64_t row = 0; row < array->shape[0]; row++)
        memcpy(&spans[2 * row], &array->offsets[row], 2 * sizeof *spans);
    return LKS_OK;
}

static lks_status fill_room(const lks_feed *feed, lks_feed_state *state, const lks_input *input, const lks_array *array,
                            lks_error *err) {
    if (feed->kind == LKS_FEED_LENGTHS) return fill_lengths(&state->buffer, array, err);
    if (feed->kind == LKS_FEED_SPANS) return fill_spans(&state->buffer, array, err);
    if (input->layout == LKS_RAGGED) return fill_padded(feed, state, input, array, err);
    const int64_t count = lks_array_count(array);
    LKS_TRY(lks_host_buffer_reserve(&state->buffer, count, lks_dtype_bytes(input->type.dtype), err));
    derive(feed, state, input, array, 0, count, state->buffer.bytes);
    return LKS_OK;
}

static lks_status fill_classes(lks_host_buffer *room, const lks_classes *classes, const lks_input *input,
                               const lks_array *array, lks_error *err) {
    LKS_TRY(lks_host_buffer_reserve(room, array->shape[0], lks_dtype_bytes(input->type.dtype), err));
    for (int64_t row = 0; row < array->shape[0]; row++) {
        const char *text = ((const char *const *)array->values)[row];
        const lks_label *label = lks_classes_find(classes, text);
        if (!label)
            return lks_fail(err, LKS_INVALID, "'%s' has the label '%s', which the model does not know", input->name,
                            text);
        lks_set_number(input->type.dtype, room->bytes, (size_t)row, lks_integer_number(label->number));
    }
    return LKS_OK;
}

static bool holds_bytes(const lks_array *array) {
    for (int i = 0; array->shards && i < array->shard_count; i++)
        if (array->shards[i].array.dtype != LKS_U8) return false;
    return !array->is_text && array->layout == LKS_DENSE && (array->shards || array->dtype == LKS_U8);
}

lks_dtype lks_gathered_type(const lks_signature *step, int input, const lks_array *array, int64_t rows,
                            bool takes_bytes) {
    const lks_input *wanted = &step->inputs.items[input];
    const int64_t size = (int64_t)lks_dtype_bytes(wanted->type.dtype);
    const bool stays = takes_bytes && size > 1 && wanted->layout == LKS_DENSE && array->rank > 0 &&
                       holds_bytes(array) && rows * lks_array_unit(array) * size >= LKS_LARGE_FEED_BYTES;
    return stays ? LKS_U8 : wanted->type.dtype;
}

/* Whether the feed is the gathered array's own values, or else its bytes. */
static bool usable_in_place(const lks_signature *step, const lks_feed *feed, const lks_array *array, bool takes_bytes) {
    const int64_t rows = array->rank > 0 ? array->shape[0] : 1;
    return feed->kind == LKS_FEED_VALUES && step->inputs.items[feed->input].layout != LKS_RAGGED &&
           array->dtype == lks_gathered_type(step, feed->input, array, rows, takes_bytes);
}

static bool overlaps(const lks_array *array, const lks_data *outputs) {
    return lks_data_overlaps(outputs, array->values, (size_t)lks_array_count(array) * lks_dtype_bytes(array->dtype));
}

void lks_preview_feeds(const lks_signature *step, const lks_item *const *items, bool takes_bytes, const void **feeds,
                       bool *as_bytes) {
    for (int f = 0; f < step->feeds.count; f++) {
        const lks_feed *feed = &step->feeds.items[f];
        const lks_input *input = &step->inputs.items[feed->input];
        const lks_array *array = items[feed->input] ? &items[feed->input]->array : NULL;
        const bool is_known = array && !array->is_text && lks_has_rows(input) && input->layout == LKS_DENSE &&
                              usable_in_place(step, feed, array, takes_bytes);
        feeds[f] = is_known ? array->values : NULL;
        as_bytes[f] = is_known && array->dtype != input->type.dtype;
    }
}

static bool needs_gathering(const lks_input *input, const lks_item *item, lks_rows rows) {
    if (!item || lks_array_is_mapped(&item->array)) return item != NULL;
    return lks_has_rows(input) && (rows.order || item->array.shards || rows.count != item->array.shape[0]);
}

lks_status lks_feeder_check_tokens(lks_feeder *feeder, const lks_item *const *items, lks_error *err) {
    const lks_signature *step = feeder->step;
    for (int i = 0; i < step->inputs.count; i++) feeder->arrays[i] = items[i] ? &items[i]->array : NULL;
    for (int f = 0; f < step->feeds.count; f++)
        if (step->feeds.items[f].kind == LKS_FEED_TOKENS)
            LKS_TRY(lks_check_token_rows(&feeder->states[f].tokens, feeder->arrays, err));
    return LKS_OK;
}

static lks_status fill_tokens(lks_feeder *feeder, int position, lks_error *err) {
    const lks_feed *feed = &feeder->step->feeds.items[position];
    lks_token_feeder *tokens = &feeder->states[feed->kind == LKS_FEED_TOKENS ? position : feed->tokens].tokens;
    if (feed->kind == LKS_FEED_TOKENS) LKS_TRY(lks_token_feeder_fill(tokens, feeder->arrays, err));
    feeder->feeds[position] = feed->kind == LKS_FEED_TOKENS         ? tokens->ids.bytes
                              : feed->kind == LKS_FEED_TOKEN_COUNTS ? tokens->counts.bytes
                                                                    : tokens->types.bytes;
    return LKS_OK;
}

lks_status lks_feeder_fill(lks_feeder *feeder, const lks_item *const *items, lks_rows rows, const lks_data *outputs,
                           bool takes_bytes, lks_error *err) {
    const lks_signature *step = feeder->step;
    for (int i = 0; i < step->inputs.count; i++) {
        const lks_input *input = &step->inputs.items[i];
        feeder->arrays[i] = items[i] ? &items[i]->array : NULL;
        if (!needs_gathering(input, items[i], rows)) continue;
        feeder->arrays[i] = &feeder->batches[i].array;
        const lks_rows taken = lks_has_rows(input) ? rows : (lks_rows){.count = items[i]->array.shape[0]};
        const lks_dtype dtype = lks_gathered_type(step, i, &items[i]->array, taken.count, takes_bytes);
        LKS_TRY(
            lks_batch_gather(&feeder->batches[i], &items[i]->array, dtype, taken.order, taken.first, taken.count, err));
    }
    for (int f = 0; f < step->feeds.count; f++) {
        const lks_feed *feed = &step->feeds.items[f];
        const lks_input *input = &step->inputs.items[feed->input];
        const lks_array *array = feeder->arrays[feed->input];
        feeder->as_bytes[f] = false;
        if (!array) {
            feeder->feeds[f] = input->default_data;
        } else if (feed->kind >= LKS_FEED_TOKENS) {
            LKS_TRY(fill_tokens(feeder, f, err));
        } else if (feed->kind == LKS_FEED_COLUMNS) {
            feeder->feeds[f] = array->columns;
        } else if (array->is_text && !input->is_text) {
            LKS_TRY(fill_classes(&feeder->states[f].buffer, lks_classes_of(feeder->classes, input->name), input, array,
                                 err));
            feeder->feeds[f] = feeder->states[f].buffer.bytes;
        } else if (usable_in_place(step, feed, array, takes_bytes) && !overlaps(array, outputs)) {
            feeder->as_bytes[f] = array->dtype != input->type.dtype;
            feeder->feeds[f] = array->values;
        } else {
            LKS_TRY(fill_room(feed, &feeder->states[f], input, array, err));
            feeder->feeds[f] = feeder->states[f].buffer.bytes;
        }
    }
    return LKS_OK;
}

lks_status lks_feeder_spread(lks_feeder *feeder, int feed, const lks_type *type, const lks_sizes *sizes,
                             const lks_sizes *capacity, lks_error *err) {
    lks_host_buffer *room = &feeder->states[feed].spread;
    feeder->spread[feed] = feeder->feeds[feed];
    if (lks_byte_count(type, sizes) == lks_byte_count(type, capacity) || lks_is_compact(type)) return LKS_OK;
    LKS_TRY(lks_host_buffer_reserve(room, lks_byte_count(type, capacity), 1, err));
    lks_copy_with_gaps(room->bytes, feeder->feeds[feed], type, sizes, capacity);
    feeder->spread[feed] = room->bytes;
    return LKS_OK;
}
