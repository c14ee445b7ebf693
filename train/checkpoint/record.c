/* What decides a training's result, as its checkpoints record it. docs/checkpoints.md gives the keys. */
#include "train/training.h"

#include "data/number.h"
#include "model/steps/named_sizes.h"
#include "support/escape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

lks_hex_text lks_hex(uint64_t digest) {
    lks_hex_text hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64, digest);
    return hex;
}

typedef struct recorder {
    lks_training *t;
    lks_arena arena;
    lks_error err;
} recorder;

static void check(recorder *r, lks_status status) {
    if (status != LKS_OK) lks_raise_error(&r->arena, &r->err);
}

/* Each part belongs to the record at once, so a raise leaks nothing. */
static json_t *put(recorder *r, json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) != 0) lks_raise(&r->arena, LKS_NO_MEMORY, "out of memory");
    return value;
}

static void put_text(recorder *r, json_t *object, const char *key, const char *text) {
    put(r, object, key, json_string(lks_plain_text(&r->arena, text)));
}

static void put_digest(recorder *r, json_t *object, const char *key, uint64_t digest) {
    put_text(r, object, key, lks_hex(digest).text);
}

static void put_sum(recorder *r, json_t *object, const char *key, const lks_batch_loop *loop, uint64_t digest) {
    check(r, lks_batch_loop_add_up(loop, &digest, &r->err));
    put_digest(r, object, key, digest);
}

static void put_rows(recorder *r, json_t *rows, const lks_batch_loop *loop) {
    const lks_signature *step = loop->program->signature;
    put(r, rows, "count", json_integer(loop->partition.rows));
    put_sum(r, rows, "set", loop, loop->digest.set);
    const uint64_t worker = loop->partition.job ? (uint64_t)loop->partition.job->worker : 0;
    put_sum(r, rows, "order", loop, loop->digest.order * (2 * worker + 1));
    json_t *inputs = put(r, rows, "inputs", json_object());
    for (int i = 0; i < step->inputs.count; i++)
        if (loop->items[i] && lks_has_rows(&step->inputs.items[i]))
            put_sum(r, inputs, step->inputs.items[i].name, loop, loop->digest.inputs[i]);
}

static const char *describe_value(recorder *r, const lks_input *input, const lks_item *item) {
    const char *schedule = lks_schedule_of(&r->t->schedules, input->name);
    if (schedule && item == lks_data_item(&r->t->schedules.inputs, input->name)) return schedule;
    lks_array value = item ? item->array : lks_array_of_type(input->name, &input->type, NULL);
    if (!item) value.values = input->default_data;
    if (value.rank == 0 && !value.is_text) {
        int64_t converted = 0;
        check(r, lks_array_read(&value, 0, 1, input->type.dtype, &converted, &r->err));
        const lks_number number = lks_get_number(input->type.dtype, &converted, 0);
        return lks_format(&r->arena, "%s", lks_format_number(number, input->type.dtype).text);
    }
    uint64_t digest = 0;
    check(r, lks_digest_value(input, &value, &digest, &r->err));
    return lks_format(&r->arena, "values with the digest %s", lks_hex(digest).text);
}

static void put_loop(recorder *r, json_t *part, const lks_batch_loop *loop) {
    const lks_signature *step = loop->program->signature;
    const lks_step_interface *interface = loop->program->interface;
    const lks_output_interface *outputs = interface->outputs.items;
    if (loop == &r->t->train) put_digest(r, part, "updates", interface->updates);
    json_t *metrics = put(r, part, "metrics", json_object());
    for (const lks_metric *m = loop->metrics.items; m < loop->metrics.items + loop->metrics.count; m++)
        put_digest(r, metrics, m->name, outputs[m->output].digest + (m->weight < 0 ? 0 : outputs[m->weight].digest));
    json_t *values = put(r, part, "values", json_object());
    for (int i = 0; i < step->inputs.count; i++)
        if (!lks_has_rows(&step->inputs.items[i]))
            put_text(r, values, step->inputs.items[i].name, describe_value(r, &step->inputs.items[i], loop->items[i]));
    if (loop != &r->t->train || !r->t->stream.supplier) put_rows(r, put(r, part, "rows", json_object()), loop);
}

static void put_count(recorder *r, json_t *options, const char *name, int64_t count) {
    if (count) put_text(r, options, name, lks_format(&r->arena, "%" PRId64, count));
}

/* An option that is not given, or has no effect, is left out. */
static void put_options(recorder *r, json_t *options) {
    const lks_training *t = r->t;
    const lks_training_config *config = &t->config;
    const lks_settings *settings = &t->model->settings;
    const int64_t rows = t->train.partition.rows;
    put_count(r, options, "steps-per-epoch", config->steps_per_epoch);
    if (!t->stream.supplier) {
        put_count(r, options, "batch", config->batch < rows ? config->batch : rows);
        put_count(r, options, "micro-batch", config->micro_batch);
        if (!config->shuffle) put_text(r, options, "no-shuffle", "given");
        if (config->drop_remainder) put_text(r, options, "drop-remainder", "given");
    }
    if (config->validation_split > 0)
        put_text(r, options, "validation-split",
                 lks_format_number((lks_number){.real = config->validation_split}, LKS_F64).text);
    if (settings->precision != LKS_F32 || settings->devices.tf32)
        put_text(r, options, "precision",
                 settings->devices.tf32 ? "tf32"
                                        : lks_format(&r->arena, "mixed_%s", lks_dtype_text(settings->precision)));
    if (settings->frontend.exact) put_text(r, options, "exact", "given");
    if (config->keep_best)
        put_text(r, options, "keep-best",
                 lks_format(&r->arena, "by the %s %s, with a --min-delta of %s",
                            config->monitor_mode == LKS_MONITOR_MIN ? "least" : "greatest", t->monitored->name,
                            lks_format_number((lks_number){.real = config->min_delta}, LKS_F64).text));
}

static uint64_t digest_source(const lks_model *model) {
    uint64_t digest = XXH3_64bits(model->text, model->length);
    const char *define = NULL;
    for (int at = 0; (define = lks_next_option(model->settings.given, "define", &at));)
        digest += XXH3_64bits(define, strlen(define));
    const char *lora = model->settings.frontend.lora;
    return lora ? XXH3_64bits_withSeed(lora, strlen(lora), digest) : digest;
}

static bool has_symbols(const lks_batch_loop *loop) {
    return loop->program && lks_has_symbols(loop->model, loop->program);
}

static void put_all(void *context) {
    recorder *r = context;
    lks_training *t = r->t;
    put_loop(r, put(r, t->record, "training", json_object()), &t->train);
    if (t->validate.program) put_loop(r, put(r, t->record, "validation", json_object()), &t->validate);
    put_options(r, put(r, t->record, "options", json_object()));
    put_digest(r, t->record, "source", digest_source(t->model));
    put_text(r, t->record, "step", t->train.program->entry->name);
    put_text(r, t->record, "version", lks_version());
    put(r, t->record, "replicas", json_integer(t->model->settings.frontend.replicas));
    if (has_symbols(&t->train) || has_symbols(&t->validate)) put(r, t->record, "sizes_vary", json_true());
    put_digest(r, t->record, "seen_form", t->trained.form);
    put(r, t->record, "overlap", json_real(t->trained.overlap));
}

lks_status lks_make_record(lks_training *t, lks_error *err) {
    LKS_TRY(lks_gather_trained_rows(t, err));
    t->record = json_object();
    recorder r = {.t = t};
    const lks_status status = lks_guard(&r.arena, err, put_all, &r);
    lks_arena_release(&r.arena);
    return status;
}
