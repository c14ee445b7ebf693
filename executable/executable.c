#include "executable/executable.h"

static void serialize_result(lks_serializer *s, lks_result *result) {
    lks_serialize_type(s, &result->type);
    LKS_SERIALIZE(s, result->stacked);
    LKS_SERIALIZE(s, result->row_axis);
}

static void serialize_use(lks_serializer *s, lks_variable_use *use) {
    LKS_SERIALIZE(s, use->index);
    LKS_SERIALIZE(s, use->stored);
    LKS_SERIALIZE(s, use->in_prologue);
    LKS_SERIALIZE(s, use->bytes);
}

static void serialize_size(lks_serializer *s, int64_t *size) {
    LKS_SERIALIZE(s, *size);
}

static void serialize_layer(lks_serializer *s, lks_layer_row *row) {
    lks_serialize_text(s, &row->name);
    lks_serialize_text(s, &row->function);
    lks_serialize_text(s, &row->output);
    LKS_SERIALIZE(s, row->line);
    LKS_SERIALIZE(s, row->parameters);
    LKS_SERIALIZE(s, row->state);
    LKS_SERIALIZE(s, row->variable_bytes);
    LKS_SERIALIZE(s, row->output_bytes);
    lks_serialize_double(s, &row->flops);
}

void lks_serialize_executable(lks_serializer *s, void *object) {
    lks_executable *executable = object;
    lks_serialize_signature(s, &executable->signature);
    LKS_SERIALIZE_LIST(s, executable->results, serialize_result);
    LKS_SERIALIZE(s, executable->variable_count);
    LKS_SERIALIZE_LIST(s, executable->uses, serialize_use);
    LKS_SERIALIZE(s, executable->capacity);
    LKS_SERIALIZE(s, executable->trips);
    for (int i = 0; i < LKS_MAX_NAMED; i++) LKS_SERIALIZE(s, executable->named.of[i]);
    LKS_SERIALIZE_LIST(s, executable->checks, lks_serialize_check);
    LKS_SERIALIZE_LIST(s, executable->programs, lks_serialize_device_program);
    LKS_SERIALIZE_LIST(s, executable->prologues, lks_serialize_device_program);
    LKS_SERIALIZE_LIST(s, executable->kept_bytes, serialize_size);
    LKS_SERIALIZE(s, executable->fingerprint);
    lks_serialize_double(s, &executable->flops);
    LKS_SERIALIZE_LIST(s, executable->layers, serialize_layer);
}

int64_t lks_count_entries(const lks_signature *step, const lks_call *call, int feed, int64_t rows) {
    int64_t end = 0;
    for (int i = 0; i < step->feeds.count; i++) {
        if (step->feeds.items[i].kind != LKS_FEED_SPANS || step->feeds.items[i].input != step->feeds.items[feed].input)
            continue;
        const int64_t *spans = call->feeds[i];
        for (int64_t row = 0; row < rows; row++) end = spans[2 * row + 1] > end ? spans[2 * row + 1] : end;
    }
    return end;
}
