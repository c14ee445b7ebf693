#include "model/inputs/inputs.h"

#include "model/inputs/headings.h"
#include "model/inputs/labels.h"
#include "model/inputs/tokenization.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const lks_port *lks_find_port(const lks_entry *entry, const char *name) {
    for (int i = 0; i < entry->port_count; i++)
        if (strcmp(entry->ports[i].want.form.name, name) == 0) return &entry->ports[i];
    return NULL;
}

bool lks_takes_rows(const lks_entry *entry) {
    for (int i = 0; i < entry->port_count; i++)
        if (entry->ports[i].want.has_rows) return true;
    return false;
}

bool lks_only_applies(const lks_entry *entry) {
    return strcmp(entry->name, "evaluate") == 0 || strcmp(entry->name, "predict") == 0;
}

lks_status lks_check_known(const lks_model *model, const lks_entry *entry, const char *name, lks_error *err) {
    for (int s = 0; s < model->entries.count; s++)
        if (lks_find_port(&model->entries.items[s], name)) return LKS_OK;
    lks_names names = {0};
    for (int i = 0; i < entry->port_count; i++) lks_names_add(&names, entry->ports[i].want.form.name);
    return lks_fail(err, LKS_INVALID, "step '%s' has no input '%s'; its inputs are: %s", entry->name, name,
                    lks_names_text(&names));
}

int lks_pick_inputs(const lks_entry *entry, const lks_data *data, const lks_item **items) {
    int found = 0;
    for (int i = 0; i < entry->port_count; i++) {
        items[i] = lks_data_item(data, entry->ports[i].want.form.name);
        found += items[i] != NULL;
    }
    return found;
}

lks_status lks_check_present(const lks_entry *entry, const lks_item *const *items, lks_error *err) {
    for (int i = 0; i < entry->port_count; i++) {
        const lks_want *want = &entry->ports[i].want;
        if (!items[i] && !want->optional)
            return lks_fail_by(err, LKS_INVALID,
                               ((lks_cause){.kind = LKS_CAUSE_MISSING_INPUT, .name = want->form.name}),
                               "the input '%s' of step '%s' is missing, and has no default: it is %s", want->form.name,
                               entry->name, lks_array_describe(&want->form).text);
    }
    return LKS_OK;
}

LKS_PRINTF(2) static void append(lks_array_label *label, const char *format, ...) {
    const size_t used = strlen(label->text);
    va_list args;
    va_start(args, format);
    vsnprintf(label->text + used, sizeof label->text - used, format, args);
    va_end(args);
}

lks_array_label lks_describe_input(const lks_input *input) {
    static const char *const layouts[] = {[LKS_DENSE] = "", [LKS_RAGGED] = "ragged ", [LKS_SPARSE] = "sparse "};
    lks_array_label label = {""};
    append(&label, "%s%s", layouts[input->layout], input->is_text ? "str" : lks_dtype_text(input->type.dtype));
    for (int axis = 0; axis < input->type.rank; axis++) {
        append(&label, "%s", axis ? ", " : "[");
        if (input->dim_names[axis]) append(&label, "%s = ", input->dim_names[axis]);
        if (input->type.dims[axis].symbol == LKS_FIXED)
            append(&label, "%" PRId64, input->type.dims[axis].offset);
        else
            append(&label, "batch");
    }
    if (input->type.rank > 0) append(&label, "]");
    return label;
}

static lks_status blame(const lks_item *item, lks_status status, lks_error *err) {
    if (status != LKS_OK && item->file) lks_add_context(err, "%s", item->file);
    return status;
}

static bool is_capacity(const lks_array *array, int axis) {
    return array->layout == LKS_RAGGED && axis == 1;
}

/* The first input with an exact size binds a dimension. A ragged row need only fit, so its capacity binds what is
 * left, unless an option has. */
static void bind_dims(lks_model *model, const lks_entry *entry, const lks_item *const *items) {
    for (int dim = 0; dim < model->dims.count; dim++) {
        int64_t exact = LKS_UNBOUND, longest = LKS_UNBOUND;
        for (int i = 0; i < entry->port_count; i++) {
            const lks_array *array = items[i] ? &items[i]->array : NULL;
            if (!array || array->rank != entry->ports[i].want.form.rank) continue;
            for (int axis = 0; axis < array->rank; axis++) {
                if (entry->ports[i].dims[axis] != dim) continue;
                const int64_t size = array->shape[axis];
                if (!is_capacity(array, axis) && exact == LKS_UNBOUND) exact = size;
                if (is_capacity(array, axis) && size > longest) longest = size > 0 ? size : 1;
            }
        }
        const int64_t given = model->dims.items[dim].given;
        if (longest != LKS_UNBOUND && given != LKS_UNBOUND) longest = given;
        if (longest != LKS_UNBOUND && longest < model->dims.items[dim].range.least)
            longest = model->dims.items[dim].range.least;
        model->sizes[dim] = exact != LKS_UNBOUND ? exact : longest;
    }
}

static bool same_kind(const lks_array *array, const lks_want *want) {
    return array->layout == want->form.layout && array->rank == want->form.rank &&
           (array->is_text == want->form.is_text || lks_can_take_labels(want));
}

/* Only the step's body tells whether they do. */
static bool may_stand_for_text(const lks_array *array, const lks_want *want) {
    return want->form.is_text && want->form.rank == 1 && lks_could_be_ids(array);
}

static lks_status refuse_shape(const lks_entry *entry, const lks_item *item, const char *wanted, lks_error *err) {
    lks_set_error(err, LKS_INVALID, "the input '%s' is %s, but step '%s' takes %s", item->name,
                  lks_array_describe(&item->array).text, entry->name, wanted);
    return blame(item, LKS_INVALID, err);
}

static bool has_shape(const lks_array *array, const lks_port *port, const lks_input *input) {
    if (!same_kind(array, &port->want)) return false;
    for (int axis = lks_has_rows(input); axis < array->rank; axis++)
        if (!is_capacity(array, axis) && array->shape[axis] != input->type.dims[axis].offset) return false;
    return true;
}

static lks_status count_rows(const lks_entry *entry, const lks_item *const *items, int64_t *rows, lks_error *err) {
    const lks_item *first = NULL;
    for (int i = 0; i < entry->port_count; i++) {
        const lks_item *item = items[i];
        if (!item || !entry->ports[i].want.has_rows) continue;
        if (!first) first = item;
        if (item->array.shape[0] != first->array.shape[0])
            return lks_fail(err, LKS_INVALID,
                            "the input '%s' has %" PRId64 " rows, but '%s' has %" PRId64
                            ": every input with a batch axis needs the same number",
                            first->name, first->array.shape[0], item->name, item->array.shape[0]);
    }
    *rows = first ? first->array.shape[0] : LKS_UNBOUND;
    if (!first || *rows > 0) return LKS_OK;
    return blame(first, lks_fail(err, LKS_INVALID, "the input '%s' has no rows: a batch needs at least 1", first->name),
                 err);
}

static lks_status remember_reading(lks_model *model, const lks_entry *entry, const lks_item *item, lks_error *err) {
    const lks_array *array = &item->array;
    if (array->split) LKS_TRY(lks_keep_split(model, entry, item->name, array->split, err));
    if (!array->headings) return LKS_OK;
    const char *trained = lks_headings_of(model, item->name);
    if (item->by_position && trained && !lks_same_name(lks_span_of(trained), lks_span_of(array->headings)))
        return blame(
            item,
            lks_fail(
                err, LKS_INVALID,
                "'%s' took the columns %.200s by position, but the model was trained on %.200s; read the table after "
                "loading or training, or choose them with --column",
                item->name, array->headings, trained),
            err);
    return lks_only_applies(entry) ? LKS_OK : lks_keep_headings(model, item->name, array->headings, err);
}

static lks_status bind(lks_model *model, const lks_entry *entry, const lks_item *const *items, bool as_given,
                       lks_program **program, int64_t *rows, lks_error *err) {
    /* An input of the wrong rank binds nothing, and is a better thing to report than what the default size breaks. */
    for (int i = 0; model->dims.count > 0 && i < entry->port_count; i++) {
        const lks_want *want = &entry->ports[i].want;
        if (items[i] && !same_kind(&items[i]->array, want) && !may_stand_for_text(&items[i]->array, want))
            return refuse_shape(entry, items[i], lks_array_describe(&want->form).text, err);
    }
    bind_dims(model, entry, items);
    LKS_TRY((as_given ? lks_elaborate_as_given : lks_elaborate)(model, entry, model->sizes, err));
    *program = &model->current->programs[entry->position];
    for (int i = 0; i < entry->port_count; i++) {
        const lks_input *input = &(*program)->signature->inputs.items[i];
        if (!items[i]) continue;
        const bool are_ids = lks_could_be_ids(&items[i]->array) && lks_sole_token_feed((*program)->signature, i) >= 0;
        if (!are_ids && !has_shape(&items[i]->array, &entry->ports[i], input))
            return refuse_shape(entry, items[i], lks_describe_input(input).text, err);
        LKS_TRY(remember_reading(model, entry, items[i], err));
    }
    return count_rows(entry, items, rows, err);
}

lks_status lks_bind_inputs(lks_model *model, const lks_entry *entry, const lks_item *const *items,
                           lks_program **program, int64_t *rows, lks_error *err) {
    return bind(model, entry, items, false, program, rows, err);
}

lks_status lks_bind_inputs_as_given(lks_model *model, const lks_entry *entry, const lks_item *const *items,
                                    lks_program **program, int64_t *rows, lks_error *err) {
    return bind(model, entry, items, true, program, rows, err);
}

static lks_status check_row(const lks_input *input, const lks_array *array, int64_t row, lks_error *err) {
    const int64_t first = array->offsets[row], end = array->offsets[row + 1], limit = input->type.dims[1].offset;
    if (first < 0 || end < first)
        return lks_fail(err, LKS_INVALID,
                        "'%s', row %" PRId64 ": its offsets go from %" PRId64 " to %" PRId64
                        ", but offsets must be at least 0 and never fall",
                        array->name, row, first, end);
    if (input->layout == LKS_RAGGED && end - first > limit)
        return lks_fail(err, LKS_INVALID,
                        "'%s', row %" PRId64 ": it has %" PRId64 " items, but the capacity is %" PRId64
                        "; raise the capacity or shorten the row",
                        array->name, row, end - first, limit);
    for (int64_t at = first; input->layout == LKS_SPARSE && at < end; at++)
        if (array->columns[at] < 0 || array->columns[at] >= limit)
            return lks_fail(err, LKS_INVALID,
                            "'%s', row %" PRId64 ": column %" PRId32
                            " is out of range: it must be at least 0 and below %" PRId64,
                            array->name, row, array->columns[at], limit);
    return LKS_OK;
}

lks_status lks_check_strings(const lks_array *array, lks_error *err) {
    const char *const *strings = (const char *const *)array->values;
    const int64_t count = lks_array_count(array);
    for (int64_t at = array->offsets ? array->offsets[0] * lks_array_unit(array) : 0; at < count; at++)
        if (!strings[at]) return lks_fail(err, LKS_INVALID, "'%s': string %" PRId64 " is NULL", array->name, at);
    return LKS_OK;
}

static lks_status check_input(const lks_input *input, const lks_array *array, lks_error *err) {
    for (int64_t row = 0; array->layout != LKS_DENSE && row < array->shape[0]; row++)
        LKS_TRY(check_row(input, array, row, err));
    if (array->is_text) return lks_check_strings(array, err);
    return array->dtype == input->type.dtype ? LKS_OK : lks_array_check_values(array, input->type.dtype, err);
}

lks_status lks_check_inputs(lks_model *model, lks_program *program, const lks_item *const *items, lks_error *err) {
    for (int i = 0; i < program->signature->inputs.count; i++) {
        const lks_input *input = &program->signature->inputs.items[i];
        if (!items[i]) continue;
        for (int at = 0; at < lks_array_shard_count(&items[i]->array); at++) {
            const lks_array *shard = lks_array_shard(&items[i]->array, at);
            const lks_status status = check_input(input, shard, err);
            if (status != LKS_OK && shard->file) lks_add_context(err, "%s", shard->file);
            LKS_TRY(status);
        }
        if (items[i]->array.is_text && !input->is_text) LKS_TRY(lks_check_labels(model, program->entry, items[i], err));
    }
    LKS_TRY(lks_program_open_feeder(model, program, err));
    return lks_feeder_check_tokens(&program->feeder, items, err);
}
