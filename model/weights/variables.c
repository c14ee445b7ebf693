/* Reading and writing variables. */
#include "model/weights/variables.h"

#include "data/input_file.h"
#include "model/steps/footprint.h"
#include "model/steps/initial_values.h"
#include "model/workers/workers.h"

/* A smaller tensor is copied, which aligns it. Chosen, not tuned. */
enum { LEAST_MAPPED_BYTES = 64 << 10 };

lks_status lks_model_get(lks_model *model, const lks_data **variables, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(variables, err);
    if (!model->current) LKS_TRY(lks_elaborate(model, NULL, NULL, err));
    LKS_TRY(lks_initialize_variables(model, model->current, err));
    for (int i = 0; i < model->store.slots.count; i++) {
        const lks_variable_slot *slot = model->store.slots.items[i];
        if (!slot->has_value) continue;
        lks_array array = lks_array_of_type(slot->declared->name, &slot->declared->type, NULL);
        array.values = lks_slot_values(slot);
        LKS_TRY(lks_data_show(&model->variables, &array, NULL, err));
    }
    *variables = &model->variables;
    return LKS_OK;
}

/* Fails unless the model has a variable of this name and shape. */
static lks_status find_slot(const lks_model *model, const lks_array *array, lks_variable_slot **slot, lks_error *err) {
    *slot = lks_store_find(&model->store, array->name);
    if (!*slot) return lks_fail(err, LKS_INVALID, "the model has no variable '%s'", array->name);
    const lks_array form = lks_array_of_type(array->name, &(*slot)->declared->type, NULL);
    if (lks_arrays_alike(array, &form)) return LKS_OK;
    return lks_fail(err, LKS_INVALID, "'%s' is %s, but the model's variable is %s", array->name,
                    lks_array_describe(array).text, lks_array_describe(&form).text);
}

bool lks_fits_variable(const lks_model *model, const lks_array *array) {
    lks_variable_slot *slot = NULL;
    return find_slot(model, array, &slot, NULL) == LKS_OK;
}

static size_t bytes_of(const lks_array *array) {
    return (size_t)lks_array_count(array) * lks_array_element_bytes(array);
}

/* The mapped file in which the array can serve as the variable, or NULL. Devices with copies of their own know a
 * variable by its address, so that must never change. */
static lks_mapped_file *file_to_share(const lks_model *model, const lks_variable_slot *slot, const lks_array *array) {
    const bool has_copies = lks_devices_target(model->devices)->distributed || lks_job_of(model);
    const bool fits = array->dtype == slot->declared->type.dtype && bytes_of(array) >= LEAST_MAPPED_BYTES;
    return fits && !has_copies ? lks_leased_mapping(array) : NULL;
}

static lks_status check_one(lks_model *model, const lks_array *array, bool partial, lks_error *err) {
    lks_variable_slot *slot = NULL;
    lks_error mismatch;
    if (find_slot(model, array, &slot, &mismatch) == LKS_OK) {
        LKS_TRY(lks_array_check_values(array, slot->declared->type.dtype, err));
        return file_to_share(model, slot, array) ? LKS_OK : lks_slot_reserve(&model->store, slot, err);
    }
    if (partial) {
        lks_note(model, "skipped a weight: %s", mismatch.message);
        return LKS_OK;
    }
    return lks_fail(err, LKS_INVALID,
                    "%s; `lockstep summary` lists the variables, and --weights-partial skips what does not fit",
                    mismatch.message);
}

static lks_status copy_one(lks_model *model, const lks_array *array, lks_provenance provenance, lks_error *err) {
    lks_variable_slot *slot = NULL;
    if (find_slot(model, array, &slot, NULL) != LKS_OK) return LKS_OK;
    lks_mapped_file *shared = file_to_share(model, slot, array), *source = lks_leased_mapping(array);
    slot->version++;
    if (shared) {
        lks_store_map(&model->store, slot, shared, array->values);
    } else if (array->values != lks_slot_values(slot)) {
        LKS_TRY(lks_array_read(array, 0, lks_array_count(array), slot->declared->type.dtype, slot->buffer.bytes, err));
        lks_store_map(&model->store, slot, NULL, NULL);
    }
    if (source) LKS_TRY(lks_check_mapped_file(source, err));
    if (source && !shared) lks_discard_pages(array->values, bytes_of(array));
    slot->has_value = slot->settled = slot->was_set = true;
    slot->provenance = provenance;
    lks_devices_changed(model->devices, slot->buffer.bytes);
    return LKS_OK;
}

lks_status lks_declare_variables(lks_model *model, lks_error *err) {
    if (!model->current) LKS_TRY(lks_elaborate(model, NULL, NULL, err));
    return lks_store_declare(&model->store, &model->current->interface, err);
}

lks_status lks_check_variables(lks_model *model, const lks_data *variables, bool partial, lks_error *err) {
    double bytes = 0;
    for (int i = 0; i < variables->count; i++) {
        lks_variable_slot *slot = NULL;
        if (find_slot(model, &variables->items[i]->array, &slot, NULL) == LKS_OK && !slot->has_value)
            bytes += (double)lks_slot_bytes(slot);
    }
    if (bytes > 0) LKS_TRY(lks_check_variables_fit(lks_store_bytes(&model->store) + bytes, 0, err));
    LKS_TRY(lks_compute_deferred_values(model, err));
    for (int i = 0; i < variables->count; i++) {
        const lks_item *item = variables->items[i];
        const lks_status status = check_one(model, &item->array, partial, err);
        if (status != LKS_OK && item->file) lks_add_context(err, "%s", item->file);
        LKS_TRY(status);
    }
    return LKS_OK;
}

lks_status lks_copy_variables(lks_model *model, const lks_data *variables, lks_provenance provenance, lks_error *err) {
    model->has_weights = true;
    model->store.revision++;
    for (int i = 0; i < variables->count; i++) LKS_TRY(copy_one(model, &variables->items[i]->array, provenance, err));
    return LKS_OK;
}

lks_status lks_model_set(lks_model *model, const lks_data *variables, const char *const *options, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(variables, err);
    bool partial = false;
    LKS_TRY(lks_parse_options(options, &(lks_option){"partial", .flag = &partial}, 1, err));
    LKS_TRY(lks_declare_variables(model, err));
    LKS_TRY(lks_check_variables(model, variables, partial, err));
    return lks_copy_variables(model, variables, LKS_GIVEN, err);
}
