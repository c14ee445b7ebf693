/* From an array as a file holds it to the input that a step wants. */
#include "data/classes.h"
#include "data/input_file.h"
#include "support/float_mode.h"

#include <string.h>

/* One stray index must not turn a small sparse file into a dense array that fills the disk. Chosen, not tuned. */
enum { FREE_ELEMENTS = 1 << 26, ELEMENTS_FOR_AN_ENTRY = 1 << 14 };

typedef struct {
    lks_reader reader; /* of no file */
    const lks_want *want;
    lks_array given, array;
} fitting;

static _Noreturn void refuse(const fitting *job, const char *why) {
    const lks_array *form = &job->want->form;
    lks_raise(job->reader.arena, LKS_INVALID, "the input '%s' is %s, but its data is %s%s", form->name,
              lks_array_describe(form).text, lks_array_describe(&job->given).text, why);
}

/* Binds the wanted sizes from axis `first` on, and gives them to the array. */
static void fit_shape(fitting *job, int first) {
    lks_array *array = &job->array, form = job->want->form;
    if (array->rank < first) refuse(job, "");
    /* Only rows are reshaped: without them, a flat array may be the wrong one as well as a flattened one. */
    if (!job->want->has_rows && array->rank != form.rank && lks_array_count(array) != 1) refuse(job, "");
    if (!lks_match_shape(array->shape + first, array->rank - first, form.shape + first, form.rank - first))
        refuse(job, "");
    array->rank = form.rank;
    memcpy(array->shape + first, form.shape + first, (size_t)(form.rank - first) * sizeof *form.shape);
}

static void split_strings(fitting *job) {
    lks_array *array = &job->array;
    int64_t *offsets = LKS_BULK(job->reader.set, int64_t, array->shape[0] + 1);
    lks_buffer tokens = {.set = job->reader.set};
    for (int64_t row = 0; row < array->shape[0]; row++) {
        lks_span rest = lks_span_of(((const char *const *)array->values)[row]), token;
        for (offsets[row + 1] = offsets[row]; lks_take_token(&rest, job->want->split, &token); offsets[row + 1]++) {
            const char *kept = lks_keep_string(&job->reader, token);
            lks_buffer_append(&tokens, (const void *)&kept, sizeof kept);
        }
    }
    array->split = lks_split_name(job->want->split);
    array->rank = 2;
    array->values = tokens.bytes;
    array->offsets = offsets;
}

static void make_ragged(fitting *job) {
    lks_array *array = &job->array;
    if (array->layout != LKS_DENSE || array->rank < (array->is_text ? 1 : 2))
        refuse(job, "; JSON Lines can hold ragged rows");
    if (array->rank == 1) {
        split_strings(job);
    } else {
        int64_t *offsets = LKS_BULK(job->reader.set, int64_t, array->shape[0] + 1);
        for (int64_t row = 0; row <= array->shape[0]; row++) offsets[row] = row * array->shape[1];
        array->offsets = offsets;
    }
    array->layout = LKS_RAGGED;
}

static void find_longest_row(fitting *job) {
    lks_array *array = &job->array;
    array->shape[1] = 0;
    for (int64_t row = 0; row < array->shape[0]; row++) {
        const int64_t length = array->offsets[row + 1] - array->offsets[row];
        lks_check_capacity(&job->reader, &job->want->form, row, length);
        if (length > array->shape[1]) array->shape[1] = length;
    }
}

static void make_sparse(fitting *job) {
    lks_array *array = &job->array;
    if (array->layout != LKS_DENSE) refuse(job, "");
    fit_shape(job, 1);
    if (array->shape[1] > INT32_MAX) refuse(job, ", which is too wide");
    const size_t size = lks_dtype_bytes(array->dtype);
    const lks_buffer dense =
        lks_readable(job->reader.set, array->origin, (lks_span){array->values, (size_t)lks_array_count(array) * size});
    int64_t *offsets = LKS_BULK(job->reader.set, int64_t, array->shape[0] + 1);
    lks_buffer values = {.set = job->reader.set}, columns = values;
    size_t at = 0;
    for (int64_t row = 0; row < array->shape[0]; row++) {
        for (int32_t column = 0; column < array->shape[1]; column++, at++) {
            if (lks_get_float(array->dtype, dense.bytes, at) == 0) continue;
            lks_buffer_append(&values, dense.bytes + at * size, size);
            lks_buffer_append(&columns, &column, sizeof column);
        }
        offsets[row + 1] = (int64_t)(values.size / size);
    }
    lks_clean_up(dense.cleanup);
    array->origin = NULL;
    array->layout = LKS_SPARSE;
    array->offsets = offsets;
    array->values = values.bytes;
    array->columns = (const void *)columns.bytes;
}

static void make_dense(fitting *job) {
    const lks_array sparse = job->array;
    if (sparse.layout != LKS_SPARSE) refuse(job, "; declare it ragged");
    lks_array *array = &job->array;
    *array = (lks_array){
        .name = sparse.name, .dtype = job->want->form.dtype, .rank = 2, .shape = {sparse.shape[0], sparse.shape[1]}};
    fit_shape(job, 1);
    int64_t elements = 0;
    if (__builtin_mul_overflow(sparse.shape[0], sparse.shape[1], &elements) ||
        (elements - FREE_ELEMENTS) / ELEMENTS_FOR_AN_ENTRY > lks_array_count(&sparse))
        refuse(job, ", which has too few entries to be made dense; declare the input sparse, or mend a stray index");
    void *values = lks_bulk(job->reader.set, (size_t)lks_array_count(array), lks_dtype_bytes(array->dtype));
    for (int64_t row = 0; row < sparse.shape[0]; row++) {
        for (int64_t entry = sparse.offsets[row]; entry < sparse.offsets[row + 1]; entry++) {
            const size_t at = (size_t)(row * sparse.shape[1] + sparse.columns[entry]);
            if (lks_is_float(array->dtype))
                lks_set_float(array->dtype, values, at,
                              lks_get_float(array->dtype, values, at) +
                                  lks_get_float(sparse.dtype, sparse.values, (size_t)entry));
            else
                lks_set_integer(array->dtype, values, at,
                                (int64_t)((uint64_t)lks_get_integer(array->dtype, values, at) +
                                          (uint64_t)lks_get_integer(sparse.dtype, sparse.values, (size_t)entry)));
        }
    }
    array->values = values;
}

static void fit(void *context) {
    static void (*const make[])(fitting *job) = {
        [LKS_DENSE] = make_dense, [LKS_RAGGED] = make_ragged, [LKS_SPARSE] = make_sparse};
    fitting *job = context;
    lks_array *array = &job->array;
    const lks_array *form = &job->want->form;
    if (array->is_text != form->is_text && !(array->is_text && lks_can_take_labels(job->want)))
        refuse(job, form->is_text ? "; save it as strings" : "; save it as numbers, or declare it str");
    /* An array without elements can claim any number of rows, at no cost in its file. */
    if (job->want->has_rows && array->layout == LKS_DENSE && array->rank > 0 && array->shape[0] > 0 &&
        lks_array_unit(array) == 0)
        refuse(job, ", whose rows are empty");
    if (array->layout != form->layout) make[form->layout](job);
    if (form->layout == LKS_RAGGED) find_longest_row(job);
    /* SciPy takes the width from the last column in use unless it is told, so a narrower matrix is whole. */
    if (form->layout == LKS_SPARSE && array->shape[1] < form->shape[1]) array->shape[1] = form->shape[1];
    fit_shape(job, form->layout == LKS_RAGGED ? 2 : job->want->has_rows);
    /* Without rows, every call takes the whole of it. A small part of a mapped file, such as its labels, would cost
     * each batch a system call. */
    const bool is_small = lks_array_is_mapped(array) &&
                          lks_is_worth_copying((size_t)lks_array_count(array) * lks_array_element_bytes(array));
    if (!job->want->has_rows || is_small) lks_make_readable(job->reader.set, array);
}

lks_status lks_dataset_fit(lks_dataset *set, const lks_want *want, lks_array *array, lks_error *err) {
    fitting job = {.reader = {.set = set, .arena = &set->arena}, .want = want, .given = *array, .array = *array};
    job.array.name = want->form.name;
    if (!want->form.is_text) LKS_TRY(lks_array_check_values(&job.array, want->form.dtype, err));
    const uint32_t mode = lks_enter_ieee_mode();
    const lks_status status = lks_guard(&set->arena, err, fit, &job);
    lks_leave_ieee_mode(mode);
    LKS_TRY(status);
    *array = job.array;
    return LKS_OK;
}
