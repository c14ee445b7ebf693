/* A step over every row, with its outputs passed on a batch at a time. */
#include "runtime/train/sweep.h"

#include "runtime/data/formats.h"
#include "runtime/model/labels.h"
#include "support/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A zip archive holds its members one after another, so an .npz is put together in memory. */
typedef enum format { IN_MEMORY, CSV, NPY, SAFETENSORS, NPZ } format;
static const char *const formats[] = {"auto", "csv", "npy", "safetensors", "npz", NULL};

/* An output with a row for each row of the data. */
typedef struct column {
    int output;
    size_t row_bytes;
    char *memory;               /* for all its rows, if they are kept */
    off_t start;                /* of its rows in a safetensors file */
    const lks_classes *classes; /* if it is written as their labels */
    lks_room labels;
} column;

typedef struct prediction {
    lks_sweep sweep;
    int format;
    const char *path;
    const char *const *options;
    lks_output file;
    column *columns;
    lks_array *wholes, *parts; /* each column's form for all rows, and its rows of the last batch */
    int count;
    lks_data *kept, own; /* `kept` is NULL if no rows are */
    lks_arena arena;
} prediction;

static bool is_by_row(const lks_type *type) {
    for (int axis = 1; axis < type->rank; axis++)
        if (type->dims[axis].symbol != LKS_FIXED) return false;
    return type->rank > 0 && type->dims[0].scale == 1 && type->dims[0].offset == 0;
}

static const lks_classes *find_classes(const lks_model *model, const lks_array *form) {
    if (form->rank != 1 || !lks_is_integer(form->dtype)) return NULL;
    if (model->classes.count == 1 && strcmp(form->name, "label") == 0) return model->classes.items[0];
    return lks_classes_of(&model->classes, form->name);
}

static lks_status find_columns(prediction *p, lks_error *err) {
    const lks_step *step = p->sweep.program->lowered;
    const size_t most = (size_t)step->outputs.count + 1;
    p->columns = calloc(most, sizeof *p->columns);
    p->wholes = calloc(most, sizeof *p->wholes);
    p->parts = calloc(most, sizeof *p->parts);
    if (!p->columns || !p->wholes || !p->parts) return lks_no_memory(err);
    const lks_sizes sizes = lks_batch_sizes(p->sweep.rows.count);
    for (int i = 0; i < step->outputs.count; i++) {
        const lks_type *type = &step->graph->body->yields.items[i]->type;
        if (!is_by_row(type)) {
            lks_note(p->sweep.model, "the output '%s' is left out: it does not have one row for each row of the data",
                     step->outputs.items[i]);
            continue;
        }
        const lks_array *whole = &p->wholes[p->count];
        p->wholes[p->count] = lks_array_of_type(step->outputs.items[i], type, &sizes);
        p->columns[p->count++] = (column){.output = i,
                                          .row_bytes = (size_t)lks_array_unit(whole) * lks_dtype_bytes(whole->dtype),
                                          .classes = p->format == CSV ? find_classes(p->sweep.model, whole) : NULL};
    }
    if (p->count > 0) return LKS_OK;
    return lks_fail(err, LKS_INVALID, "step '%s' predicts nothing: no output has the batch as its first axis",
                    step->name);
}

/* Takes an option's OUTPUT or OUTPUT=INPUT. */
static lks_status ask_for_labels(prediction *p, const char *value, lks_error *err) {
    if (p->format != CSV) return lks_fail(err, LKS_MISUSE, "as-labels needs the output to be CSV");
    lks_names names = {0};
    for (int i = 0; i < p->count; i++) {
        const char *input = lks_value_for(value, p->wholes[i].name);
        if (input || strcmp(value, p->wholes[i].name) == 0)
            return lks_classes_for_output(p->sweep.model, &p->wholes[i], input, &p->columns[i].classes, err);
        lks_names_add(&names, p->wholes[i].name);
    }
    return lks_fail(err, LKS_INVALID, "there is no output '%s'; the outputs are: %s", value, names.text);
}

static lks_status refuse_write(const prediction *p, lks_error *err) {
    char room[128];
    return lks_fail(err, LKS_IO, "cannot write '%s': %s", p->path,
                    errno == ESPIPE ? "several outputs can go to a pipe only as CSV"
                                    : strerror_r(errno, room, sizeof room));
}

static lks_status start_safetensors(prediction *p, lks_error *err) {
    lks_metadata metadata = {0};
    LKS_TRY(lks_model_list_metadata(p->sweep.model, &p->arena, &metadata, err));
    LKS_TRY(lks_put_safetensors_header(p->file.stream, p->wholes, p->count, &metadata, err));
    if (p->count == 1) return LKS_OK;
    off_t at = ftello(p->file.stream);
    if (at < 0) return refuse_write(p, err);
    for (size_t width = sizeof(double); width > 0; width /= 2)
        for (int i = 0; i < p->count; i++) {
            if (lks_dtype_bytes(p->wholes[i].dtype) != width) continue;
            p->columns[i].start = at;
            at += (off_t)p->columns[i].row_bytes * p->sweep.rows.count;
        }
    return LKS_OK;
}

static lks_status start(prediction *p, lks_error *err) {
    if (p->format == NPZ && !p->kept) p->kept = &p->own;
    for (int i = 0; i < p->count; i++) {
        void *memory = NULL;
        if (p->kept) LKS_TRY(lks_data_reserve(p->kept, &p->wholes[i], &memory, err));
        p->wholes[i].values = p->columns[i].memory = memory;
        p->parts[i] = p->wholes[i];
        p->parts[i].is_text = p->columns[i].classes != NULL;
        if (p->parts[i].is_text) p->parts[i].rank = 1;
    }
    if (p->format == NPY && p->count > 1)
        return lks_fail(
            err, LKS_INVALID,
            "cannot write '%s': a .npy file holds one array, and there are %d; use .safetensors, .npz or .csv", p->path,
            p->count);
    if (p->path) LKS_TRY(lks_output_open(p->path, &p->file, err));
    if (p->format == NPY) lks_put_npy_header(p->file.stream, p->wholes);
    if (p->format == CSV) return lks_put_csv_header(p->file.stream, p->parts, p->count, err);
    return p->format == SAFETENSORS ? start_safetensors(p, err) : LKS_OK;
}

static lks_status spell_labels(column *c, lks_array numbers, lks_array *part, lks_error *err) {
    numbers.shape[0] = part->shape[0];
    numbers.values = part->values;
    LKS_TRY(lks_room_reserve(&c->labels, part->shape[0], sizeof(const char *), err));
    part->values = c->labels.bytes;
    return lks_label_rows(c->classes, &numbers, (const char **)c->labels.bytes, err);
}

static lks_status pass_on(prediction *p, int64_t done, lks_error *err) {
    const int64_t rows = lks_sweep_batch_rows(&p->sweep, done);
    FILE *stream = p->file.stream;
    for (int i = 0; i < p->count; i++) {
        column *c = &p->columns[i];
        lks_array *part = &p->parts[i];
        const size_t skipped = (size_t)done * c->row_bytes, bytes = (size_t)rows * c->row_bytes;
        part->shape[0] = rows;
        part->values = p->sweep.program->outputs[c->output];
        if (c->memory) memcpy(c->memory + skipped, part->values, bytes);
        if (c->classes) LKS_TRY(spell_labels(c, p->wholes[i], part, err));
        if (p->format != SAFETENSORS) continue;
        if (p->count > 1 && fseeko(stream, c->start + (off_t)skipped, SEEK_SET) != 0) return refuse_write(p, err);
        fwrite(part->values, 1, bytes, stream);
    }
    if (p->format == NPY) lks_put_npy_values(stream, p->parts);
    if (p->format == CSV) lks_put_csv_rows(stream, p->parts, p->count);
    return stream && ferror(stream) ? refuse_write(p, err) : LKS_OK;
}

static lks_status predict(prediction *p, lks_error *err) {
    lks_sweep *sweep = &p->sweep;
    LKS_TRY(find_columns(p, err));
    const char *value = NULL;
    for (int at = 0; (value = lks_next_option(p->options, "as-labels", &at));) LKS_TRY(ask_for_labels(p, value, err));
    LKS_TRY(start(p, err));
    for (int64_t done = 0; done < sweep->rows.count; done += sweep->batch) {
        LKS_TRY(lks_sweep_step(sweep, done, done + sweep->batch < sweep->rows.count, err));
        LKS_TRY(pass_on(p, done, err));
    }
    if (p->format == NPZ) LKS_TRY(lks_put_npz(p->file.stream, p->wholes, p->count, err));
    return p->path ? lks_output_commit(&p->file, err) : LKS_OK;
}

static lks_status choose_format(prediction *p, lks_error *err) {
    static const char *const extensions[] = {
        [CSV] = ".csv", [NPY] = ".npy", [SAFETENSORS] = ".safetensors", [NPZ] = ".npz"};
    if (!p->path && (p->format || !p->kept))
        return lks_fail(err, LKS_MISUSE, "the predictions have nowhere to go: give the option output=FILE");
    for (int i = CSV; p->path && !p->format && i <= NPZ; i++)
        if (lks_has_extension(p->path, extensions[i])) p->format = i;
    return p->path && !p->format ? lks_check_write_arrays(p->path, 1, err) : LKS_OK;
}

lks_status lks_model_predict(lks_model *model, const lks_data *data, const char *const *options, lks_data *outputs,
                             lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(data, err);
    if (data == outputs) return lks_fail(err, LKS_MISUSE, "inputs and outputs need a set each");
    prediction p = {.kept = outputs, .options = options};
    const char *step = "predict";
    int64_t batch = 0, micro_batch = 0;
    const lks_option known[] = {{"step", .text = &step},
                                lks_batch_option(&batch),
                                lks_micro_batch_option(&micro_batch),
                                {"output", .text = &p.path},
                                {.name = "as-labels"},
                                {"output-format", .choice = &p.format, .choices = formats}};
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    LKS_TRY(lks_choose_batch(model, &batch, micro_batch, err));
    LKS_TRY(choose_format(&p, err));
    lks_status status = lks_sweep_open(&p.sweep, model, step, data, batch, err);
    if (status == LKS_OK) status = predict(&p, err);
    lks_output_discard(&p.file);
    for (int i = 0; i < p.count; i++) lks_room_release(&p.columns[i].labels);
    free(p.columns);
    free(p.wholes);
    free(p.parts);
    lks_data_release(&p.own);
    lks_arena_release(&p.arena);
    lks_sweep_release(&p.sweep);
    return status;
}
