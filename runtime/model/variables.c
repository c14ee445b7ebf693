/* Reading, writing, loading and saving variables. */
#include "runtime/model/labels.h"
#include "runtime/model/snapshot.h"

#include "runtime/model/footprint.h"
#include "support/file.h"

static const char random_key[] = "lockstep.random";

lks_status lks_model_get(lks_model *model, const lks_data **variables, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(variables, err);
    if (!model->current) LKS_TRY(lks_elaborate(model, NULL, NULL, err));
    LKS_TRY(lks_devices_fetch(model->devices, err));
    LKS_TRY(lks_store_initialize(&model->store, model->current->module, model->settings.seed, err));
    for (int i = 0; i < model->store.slots.count; i++) {
        const lks_slot *slot = model->store.slots.items[i];
        if (!slot->has_value) continue;
        lks_array array = lks_array_of_type(slot->declared->name, &slot->declared->type, NULL);
        array.values = slot->room.bytes;
        LKS_TRY(lks_data_show(&model->variables, &array, NULL, err));
    }
    *variables = &model->variables;
    return LKS_OK;
}

/* Fails unless the model has a variable of this name and shape. */
static lks_status find_slot(const lks_model *model, const lks_array *array, lks_slot **slot, lks_error *err) {
    *slot = lks_store_find(&model->store, array->name);
    if (!*slot) return lks_fail(err, LKS_INVALID, "the model has no variable '%s'", array->name);
    const lks_array form = lks_array_of_type(array->name, &(*slot)->declared->type, NULL);
    if (lks_arrays_alike(array, &form)) return LKS_OK;
    return lks_fail(err, LKS_INVALID, "'%s' is %s, but the model's variable is %s", array->name,
                    lks_array_describe(array).text, lks_array_describe(&form).text);
}

static lks_status check_one(const lks_model *model, const lks_array *array, bool partial, lks_error *err) {
    lks_slot *slot = NULL;
    lks_error mismatch;
    if (find_slot(model, array, &slot, &mismatch) == LKS_OK) {
        LKS_TRY(lks_array_check_values(array, slot->declared->type.dtype, err));
        return lks_slot_reserve(slot, err);
    }
    if (partial) {
        lks_note(model, "skipped a weight: %s", mismatch.message);
        return LKS_OK;
    }
    return lks_fail(err, LKS_INVALID,
                    "%s; `lockstep summary` lists the variables, and --weights-partial skips what does not fit",
                    mismatch.message);
}

static void copy_one(const lks_model *model, const lks_array *array) {
    lks_slot *slot = NULL;
    if (find_slot(model, array, &slot, NULL) != LKS_OK) return;
    if (array->values != slot->room.bytes)
        lks_convert(slot->declared->type.dtype, slot->room.bytes, array->dtype, array->values,
                    (size_t)lks_array_count(array));
    slot->has_value = slot->settled = true;
    lks_devices_changed(model->devices, slot->room.bytes);
}

lks_status lks_model_set(lks_model *model, const lks_data *variables, const char *const *options, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(variables, err);
    bool partial = false;
    LKS_TRY(lks_parse_options(options, &(lks_option){"partial", .flag = &partial}, 1, err));
    if (!model->current) LKS_TRY(lks_elaborate(model, NULL, NULL, err));
    LKS_TRY(lks_store_declare(&model->store, model->current->module, err));
    if (!model->has_weights) LKS_TRY(lks_check_variables_fit(model->current->module, 0, err));
    for (int i = 0; i < variables->count; i++) {
        const lks_item *item = variables->items[i];
        const lks_status status = check_one(model, &item->array, partial, err);
        if (status != LKS_OK && item->file) lks_add_context(err, "%s", item->file);
        LKS_TRY(status);
    }
    for (int i = 0; i < variables->count; i++) copy_one(model, &variables->items[i]->array);
    model->has_weights = true;
    return LKS_OK;
}

/* Weights that fit only in part are on their way to another task, whose classes may be others. */
static bool fit_wholly(const lks_model *model, const lks_data *variables) {
    lks_slot *slot = NULL;
    for (int i = 0; i < variables->count; i++)
        if (find_slot(model, &variables->items[i]->array, &slot, NULL) != LKS_OK) return false;
    return true;
}

static lks_status find_random_state(const lks_snapshot *file, const char *path, json_t **state, lks_error *err) {
    uint64_t seed = 0;
    LKS_TRY(lks_snapshot_json(file, lks_snapshot_text(file, random_key) ? random_key : LKS_TRAINING_KEY, state, err));
    if (lks_read_seed(*state, &seed)) return LKS_OK;
    return lks_fail(err, LKS_INVALID, "%s has no random state: save it with the option `random-state`", path);
}

lks_status lks_model_load(lks_model *model, const char *path, const char *const *options, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(path, err);
    bool partial = false, only_labels = false, with_random = false;
    const lks_option known[] = {
        {"partial", .flag = &partial}, {"only-labels", .flag = &only_labels}, {"random-state", .flag = &with_random}};
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    lks_data variables = {0};
    lks_snapshot file = {0};
    lks_status status = lks_snapshot_read(&file, only_labels ? NULL : model, path, err);
    json_t *random = NULL;
    if (status == LKS_OK && with_random) status = find_random_state(&file, path, &random, err);
    if (status == LKS_OK) status = lks_snapshot_variables(&file, &variables, err);
    if (status == LKS_OK && !only_labels)
        status = lks_model_set(model, &variables, (const char *[]){partial ? "partial" : NULL, NULL}, err);
    const bool has_classes = status == LKS_OK && (only_labels || fit_wholly(model, &variables));
    for (const lks_backing *part = file.tensors.backings; has_classes && status == LKS_OK && part; part = part->next)
        status = lks_model_take_metadata(model, &part->set.metadata, part->path, err);
    if (status == LKS_OK && random) lks_restore_random_state(model, random);
    json_decref(random);
    lks_data_release(&variables);
    lks_snapshot_release(&file);
    return status;
}

lks_status lks_model_save(lks_model *model, const char *path, const char *const *options, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(path, err);
    bool every_replica = false, with_random = false;
    const lks_option known[] = {{"save-replicas", .flag = &every_replica}, {"random-state", .flag = &with_random}};
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    const bool zipped = lks_has_extension(path, ".npz");
    if (zipped && every_replica)
        return lks_fail(err, LKS_MISUSE, "%s can't keep each replica's device; save to a .safetensors file", path);
    if (zipped && with_random)
        return lks_fail(err, LKS_MISUSE, "%s can't keep the random state; save to a .safetensors file", path);
    if (zipped && model->classes.count > 0)
        lks_note(model, "%s can't keep the classes, as a .safetensors file does", path);
    lks_snapshot file = {0};
    lks_status status = lks_snapshot_take(&file, model, every_replica, err);
    if (status == LKS_OK && with_random)
        status = lks_snapshot_put_json(&file, random_key, lks_describe_random_state(model), err);
    if (status == LKS_OK) status = lks_data_write_with(&file.tensors, path, zipped ? NULL : &file.metadata, err);
    lks_snapshot_release(&file);
    return status;
}
