/* A step over every row, with its outputs passed on a batch at a time. */
#include "train/batch_loop.h"

#include "data/formats/formats.h"
#include "model/inputs/labels.h"
#include "support/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef enum format { IN_MEMORY, CSV, NPY, SAFETENSORS, NPZ } format;
static const char *const formats[] = {"auto", "csv", "npy", "safetensors", "npz", NULL};

/* An output with a row for each row of the data. */
typedef struct column {
    const char *name;
    size_t row_bytes;
    char *memory; /* for all its rows, if they are kept */
    bool is_text; /* then `memory` points to strings in the arena, until the end */
    off_t start;  /* of its rows in a safetensors file */
} column;

typedef struct prediction {
    lks_batch_loop loop;
    const char *const *options;
    int format;
    bool streams; /* else the file is written from `kept` at the end */
    const char *path;
    lks_output file;
    column *columns;
    lks_array *arrays; /* scratch: one for each column */
    int count;
    lks_data *kept; /* all the rows, or NULL */
    lks_data own;   /* for those, if the caller does not want them */
    lks_arena arena;
} prediction;

static bool is_by_row(const lks_type *type) {
    for (int axis = 1; axis < type->rank; axis++)
        if (type->dims[axis].symbol != LKS_FIXED) return false;
    return type->rank > 0 && type->dims[0].scale == 1 && type->dims[0].offset == 0;
}

/* Leaves each column's form for all the rows in `arrays`. */
static lks_status find_columns(prediction *p, lks_error *err) {
    const lks_signature *step = p->loop.program->signature;
    p->columns = calloc((size_t)step->outputs.count + 1, sizeof *p->columns);
    p->arrays = calloc((size_t)step->outputs.count + 1, sizeof *p->arrays);
    if (!p->columns || !p->arrays) return lks_no_memory(err);
    const lks_sizes sizes = lks_batch_sizes(p->loop.rows.count);
    for (int i = 0; i < step->outputs.count; i++) {
        const char *name = step->outputs.items[i];
        const lks_type type = lks_result_type(p->loop.program, i);
        if (!is_by_row(&type)) {
            lks_note(p->loop.model, "the output '%s' is left out: it does not have one row for each row of the data",
                     name);
            continue;
        }
        lks_array form = lks_array_of_type(name, &type, &sizes);
        if (lks_text_output_at(step, i)) form = lks_texts_of(form);
        if (form.is_text && p->format == SAFETENSORS)
            return lks_fail(err, LKS_MISUSE, "safetensors can't hold the text '%s'; use .csv, .npz or .npy", name);
        if (form.is_text && p->format == NPY) p->streams = false;
        p->arrays[p->count] = form;
        p->columns[p->count++] =
            (column){name, (size_t)lks_array_unit(&form) * lks_array_element_bytes(&form), .is_text = form.is_text};
    }
    if (p->count > 0) return LKS_OK;
    return lks_fail(err, LKS_INVALID, "step '%s' predicts nothing: no output has the batch as its first axis",
                    step->name);
}

static lks_status refuse_write(const prediction *p, lks_error *err) {
    char room[128];
    return lks_fail(err, LKS_IO, "cannot write '%s': %s", p->path,
                    errno == ESPIPE ? "several outputs can go to a pipe only as CSV"
                                    : strerror_r(errno, room, sizeof room));
}

static lks_status start_safetensors(prediction *p, lks_error *err) {
    lks_metadata metadata = {0};
    LKS_TRY(lks_model_list_metadata(p->loop.model, &p->arena, &metadata, err));
    LKS_TRY(lks_put_safetensors_header(p->file.stream, p->arrays, p->count, &metadata, err));
    if (p->count == 1) return LKS_OK;
    off_t at = ftello(p->file.stream);
    if (at < 0) return refuse_write(p, err);
    for (size_t width = sizeof(double); width > 0; width /= 2)
        for (int i = 0; i < p->count; i++) {
            if (lks_dtype_bytes(p->arrays[i].dtype) != width) continue;
            p->columns[i].start = at;
            at += (off_t)p->columns[i].row_bytes * p->loop.rows.count;
        }
    return LKS_OK;
}

static lks_status start(prediction *p, lks_error *err) {
    if (!p->streams && !p->kept) p->kept = &p->own;
    for (int i = 0; p->kept && i < p->count; i++)
        LKS_TRY(p->columns[i].is_text ? lks_data_check_text_room(p->kept, p->columns[i].name, err)
                                      : lks_data_reserve(p->kept, &p->arrays[i], (void **)&p->columns[i].memory, err));
    if (p->format == NPY && p->count > 1)
        return lks_fail(
            err, LKS_INVALID,
            "cannot write '%s': a .npy file holds one array, and there are %d; use .safetensors, .npz or .csv", p->path,
            p->count);
    if (p->path) LKS_TRY(lks_output_open(p->path, &p->file, err));
    if (p->streams && p->format == NPY) lks_put_npy_header(p->file.stream, p->arrays);
    return p->format == SAFETENSORS ? start_safetensors(p, err) : LKS_OK;
}

static lks_status apply_labels(const prediction *p, lks_data *outputs, lks_error *err) {
    const char *value = NULL;
    for (int at = 0; (value = lks_next_option(p->options, "as-labels", &at));) {
        const char *equals = strchr(value, '=');
        char output[256];
        snprintf(output, sizeof output, "%.*s", (int)strcspn(value, "="), value);
        LKS_TRY(lks_model_label(p->loop.model, outputs, output, equals ? equals + 1 : NULL, err));
    }
    return LKS_OK;
}

/* A table is for people, so it has text wherever an output's name says whose class numbers it holds. */
static lks_status apply_evident_labels(prediction *p, lks_error *err) {
    const lks_model *model = p->loop.model;
    for (int i = 0; i < p->count; i++) {
        const char *name = p->columns[i].name;
        const lks_array *array = &lks_data_item(&p->loop.outputs, name)->array;
        if (array->is_text || array->rank != 1 || !lks_is_integer(array->dtype)) continue;
        const bool is_named = lks_classes_of(&model->classes, name) != NULL;
        if (is_named || (model->classes.count == 1 && strcmp(name, "label") == 0))
            LKS_TRY(lks_model_label(model, &p->loop.outputs, name, is_named ? name : NULL, err));
    }
    return LKS_OK;
}

static void list_arrays(prediction *p, const lks_data *outputs) {
    for (int i = 0; i < p->count; i++) p->arrays[i] = lks_data_item(outputs, p->columns[i].name)->array;
}

/* The next batch reuses the memory of this one's strings. */
static void keep_strings(void *context) {
    prediction *p = context;
    for (int i = 0; i < p->count; i++) {
        column *c = &p->columns[i];
        if (!c->is_text) continue;
        if (!c->memory) c->memory = lks_alloc(&p->arena, (size_t)p->loop.rows.count, c->row_bytes);
        const int64_t count = lks_array_count(&p->arrays[i]);
        const char **copies =
            (const char **)lks_duplicate(&p->arena, p->arrays[i].values, (size_t)count, sizeof *copies);
        for (int64_t at = 0; at < count; at++) copies[at] = lks_span_copy(&p->arena, lks_span_of(copies[at]));
        p->arrays[i].values = (const void *)copies;
    }
}

static lks_status hand_over_texts(const prediction *p, lks_error *err) {
    for (int i = 0; i < p->count; i++) {
        lks_array texts = p->arrays[i];
        texts.shape[0] = p->loop.rows.count;
        texts.values = p->columns[i].memory;
        if (p->columns[i].is_text) LKS_TRY(lks_data_copy_texts(p->kept, &texts, err));
    }
    return LKS_OK;
}

static lks_status pass_on(prediction *p, int64_t done, lks_error *err) {
    FILE *stream = p->file.stream;
    list_arrays(p, &p->loop.outputs);
    if (p->kept) LKS_TRY(lks_guard(&p->arena, err, keep_strings, p));
    for (int i = 0; i < p->count; i++) {
        const column *c = &p->columns[i];
        const size_t skipped = (size_t)done * c->row_bytes, bytes = (size_t)p->arrays[i].shape[0] * c->row_bytes;
        if (c->memory) memcpy(c->memory + skipped, p->arrays[i].values, bytes);
        if (p->format != SAFETENSORS) continue;
        if (p->count > 1 && fseeko(stream, c->start + (off_t)skipped, SEEK_SET) != 0) return refuse_write(p, err);
        fwrite(p->arrays[i].values, 1, bytes, stream);
    }
    /* Also where the rows are kept, so that a slip in the option shows at the first batch. */
    LKS_TRY(apply_labels(p, &p->loop.outputs, err));
    if (!p->streams) return LKS_OK;
    if (p->format == CSV) LKS_TRY(apply_evident_labels(p, err));
    list_arrays(p, &p->loop.outputs);
    if (p->format == NPY) lks_put_npy_values(stream, p->arrays);
    if (p->format == CSV && done == 0) LKS_TRY(lks_put_csv_header(stream, p->arrays, p->count, err));
    if (p->format == CSV) lks_put_csv_rows(stream, p->arrays, p->count);
    return ferror(stream) ? refuse_write(p, err) : LKS_OK;
}

static lks_status finish(prediction *p, lks_error *err) {
    if (p->kept) {
        LKS_TRY(hand_over_texts(p, err));
        LKS_TRY(apply_labels(p, p->kept, err));
        list_arrays(p, p->kept);
    }
    if (p->format == NPZ) LKS_TRY(lks_put_npz(p->file.stream, p->arrays, p->count, err));
    if (p->format == NPY && !p->streams) lks_put_npy(p->file.stream, p->arrays);
    return p->path ? lks_output_commit(&p->file, err) : LKS_OK;
}

static lks_status predict(prediction *p, lks_error *err) {
    lks_batch_loop *loop = &p->loop;
    if (!lks_is_first_worker(lks_job_of(loop->model))) {
        if (!p->kept) return lks_batch_loop_measure(loop, err);
        p->path = NULL;
        p->format = IN_MEMORY;
        p->streams = false;
    }
    LKS_TRY(find_columns(p, err));
    LKS_TRY(start(p, err));
    for (int64_t done = 0; done < loop->rows.count; done += loop->partition.batch) {
        LKS_TRY(lks_batch_loop_step(loop, done, done + loop->partition.batch < loop->rows.count, err));
        LKS_TRY(pass_on(p, done, err));
    }
    return finish(p, err);
}

static lks_status choose_format(prediction *p, lks_error *err) {
    static const char *const extensions[] = {
        [CSV] = ".csv", [NPY] = ".npy", [SAFETENSORS] = ".safetensors", [NPZ] = ".npz"};
    if (!p->path && (p->format || !p->kept))
        return lks_fail(err, LKS_MISUSE, "the predictions have nowhere to go: give the option output=FILE");
    for (int i = CSV; p->path && !p->format && i <= NPZ; i++)
        if (lks_has_extension(p->path, extensions[i])) p->format = i;
    const bool labelled = lks_next_option(p->options, "as-labels", &(int){0}) != NULL;
    if (labelled && p->format == SAFETENSORS)
        return lks_fail(err, LKS_MISUSE, "safetensors can't hold text labels; use .csv, .npz or .npy");
    /* A zip archive has its members one after another, and the header of a .npy gives the longest text. */
    p->streams = p->format == CSV || p->format == SAFETENSORS || (p->format == NPY && !labelled);
    return p->path && !p->format ? lks_check_write_arrays(p->path, 1, err) : LKS_OK;
}

lks_status lks_model_predict(lks_model *model, const lks_data *data, const char *const *options, lks_data *outputs,
                             lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(data, err);
    if (data == outputs) return lks_fail(err, LKS_MISUSE, "inputs and outputs need a set each");
    prediction p = {.options = options, .kept = outputs};
    const char *step = "predict";
    int64_t batch = 0, micro_batch = 0;
    const lks_option known[] = {{"step", .text = &step},
                                lks_batch_option(&batch),
                                lks_micro_batch_option(&micro_batch),
                                {.name = "as-labels"},
                                {"output", .text = &p.path},
                                {"output-format", .choice = &p.format, .choices = formats}};
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    LKS_TRY(lks_choose_batch(model, &batch, micro_batch, err));
    LKS_TRY(choose_format(&p, err));
    LKS_TRY(lks_compare_options(model, "is predicting", options, err));
    lks_status status = lks_batch_loop_open(&p.loop, model, step, data, batch, err);
    if (status == LKS_OK && p.path && lks_is_first_worker(lks_job_of(model)))
        status = lks_model_check_output(model, p.path, data, NULL, err);
    if (status == LKS_OK) status = predict(&p, err);
    lks_output_discard(&p.file);
    free(p.columns);
    free(p.arrays);
    lks_data_release(&p.own);
    lks_arena_release(&p.arena);
    lks_batch_loop_release(&p.loop);
    return status;
}
