/* What makes a file of tensors a checkpoint: its version and its checksums. */
#include "model/weights/checkpoint_folder.h"
#include "model/weights/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

enum { FORMAT = 1, CHUNK_BYTES = 1 << 15 };

static const char version_key[] = LKS_CHECKPOINT_KEY, checksums_key[] = "lockstep.checksums";

static uLong add_text(uLong sum, const char *text) {
    return crc32_z(sum, (const Bytef *)text, strlen(text));
}

static lks_status add_values(uLong *sum, const lks_array *array, lks_error *err) {
    const int64_t count = lks_array_count(array), size = (int64_t)lks_dtype_bytes(array->dtype);
    if (!lks_array_is_mapped(array)) {
        if (count > 0) *sum = crc32_z(*sum, array->values, (size_t)(count * size));
        return LKS_OK;
    }
    int64_t chunk[CHUNK_BYTES / sizeof(int64_t)];
    for (int64_t first = 0, part = 0; first < count; first += part) {
        part = count - first < CHUNK_BYTES / size ? count - first : CHUNK_BYTES / size;
        LKS_TRY(lks_array_read(array, first, part, array->dtype, chunk, err));
        *sum = crc32_z(*sum, (const Bytef *)chunk, (size_t)(part * size));
    }
    return LKS_OK;
}

/* It covers the type and the shape too, as in "f32[2,3]". */
static lks_status sum_tensor(json_t *sums, const lks_array *array, lks_error *err) {
    uLong sum = add_text(add_text(0, lks_dtype_text(array->dtype)), "[");
    for (int axis = 0; axis < array->rank; axis++) {
        char size[24];
        snprintf(size, sizeof size, "%s%" PRId64, axis ? "," : "", array->shape[axis]);
        sum = add_text(sum, size);
    }
    sum = add_text(sum, "]");
    LKS_TRY(add_values(&sum, array, err));
    return json_object_set_new(sums, array->name, json_integer((json_int_t)sum)) == 0 ? LKS_OK : lks_no_memory(err);
}

static lks_status sum_all(const lks_snapshot *snapshot, json_t **sums, lks_error *err) {
    json_t *tensors = json_object(), *metadata = json_object();
    lks_status status = LKS_OK;
    for (int i = 0; status == LKS_OK && i < snapshot->tensors.count; i++)
        status = sum_tensor(tensors, &snapshot->tensors.items[i]->array, err);
    int failed = status != LKS_OK;
    for (int i = 0; i < snapshot->metadata.count; i++) {
        const lks_metadata_entry *remark = &snapshot->metadata.items[i];
        if (strcmp(remark->key, checksums_key) != 0)
            failed |= json_object_set_new(metadata, remark->key, json_integer((json_int_t)add_text(0, remark->value)));
    }
    *sums = failed ? NULL : json_pack("{s:O, s:O}", "tensors", tensors, "metadata", metadata);
    json_decref(tensors);
    json_decref(metadata);
    return status != LKS_OK || *sums ? status : lks_no_memory(err);
}

lks_status lks_write_checkpoint(lks_snapshot *snapshot, const char *path, lks_error *err) {
    json_t *sums = NULL;
    LKS_TRY(lks_snapshot_put_json(snapshot, version_key, json_integer(FORMAT), err));
    LKS_TRY(sum_all(snapshot, &sums, err));
    LKS_TRY(lks_snapshot_put_json(snapshot, checksums_key, sums, err));
    return lks_data_write_with(&snapshot->tensors, path, &snapshot->metadata, err);
}

/* The first name that the two objects do not agree on, or NULL. */
static const char *find_difference(json_t *a, json_t *b) {
    for (void *at = json_object_iter(a); at; at = json_object_iter_next(a, at))
        if (!json_equal(json_object_iter_value(at), json_object_get(b, json_object_iter_key(at))))
            return json_object_iter_key(at);
    return json_object_size(b) > json_object_size(a) ? find_difference(b, a) : NULL;
}

static lks_status verify(const lks_snapshot *snapshot, const char *path, lks_error *err) {
    static const char *const parts[] = {"tensors", "metadata"};
    json_t *stored = NULL;
    LKS_TRY(lks_snapshot_json(snapshot, checksums_key, &stored, err));
    if (!stored) return lks_fail(err, LKS_INVALID, "%s: the checkpoint is damaged: it has no checksums", path);
    json_t *found = NULL;
    lks_status status = sum_all(snapshot, &found, err);
    for (int i = 0; status == LKS_OK && i < LKS_COUNT(parts); i++) {
        const char *name = find_difference(json_object_get(found, parts[i]), json_object_get(stored, parts[i]));
        if (name)
            status = lks_fail(err, LKS_INVALID, "%s: the checkpoint is damaged: '%s' does not match its checksum", path,
                              name);
    }
    json_decref(stored);
    json_decref(found);
    return status;
}

/* Only after the checksums, which every format has alike, so that a damaged version is not taken for a new one. */
static lks_status check_version(const lks_snapshot *snapshot, const char *path, lks_error *err) {
    const char *version = lks_snapshot_text(snapshot, version_key);
    if (version && strcmp(version, "1") == 0) return LKS_OK;
    return lks_fail(err, LKS_INVALID,
                    "%s: the checkpoint has format %s, and this Lockstep reads format %d; use a newer one", path,
                    version ? version : "none", FORMAT);
}

static lks_status read_file(lks_snapshot *snapshot, const char *path, lks_error *err) {
    snapshot->tensors.maps_files = true;
    LKS_TRY(lks_data_read(&snapshot->tensors, path, NULL, NULL, NULL, err));
    if (snapshot->tensors.backings) snapshot->metadata = snapshot->tensors.backings->set.metadata;
    return LKS_OK;
}

static bool claims_to_be_checkpoint(const lks_snapshot *snapshot) {
    return lks_snapshot_text(snapshot, version_key) || lks_snapshot_text(snapshot, checksums_key);
}

lks_status lks_read_newest(lks_snapshot *snapshot, const lks_model *model, const char *folder, int64_t *steps,
                           lks_error *err) {
    LKS_TRY(lks_find_checkpoint(folder, INT64_MAX, steps, err));
    while (*steps >= 0) {
        const lks_path path = lks_checkpoint_path(folder, *steps);
        lks_error damage;
        lks_status status = read_file(snapshot, path.text, &damage);
        if (status == LKS_OK && !claims_to_be_checkpoint(snapshot))
            return lks_fail(err, LKS_INVALID, "%s has the name of a checkpoint, but is not one; move or rename it",
                            path.text);
        if (status == LKS_OK) status = verify(snapshot, path.text, &damage);
        if (status == LKS_OK) return check_version(snapshot, path.text, err);
        if (status == LKS_NO_MEMORY) return lks_pass_error(err, &damage);
        lks_snapshot_release(snapshot);
        LKS_TRY(lks_find_checkpoint(folder, *steps, steps, err));
        if (*steps < 0)
            return lks_fail(err, LKS_INVALID, "%s; '%s' has no sound checkpoint, so choose a new folder to start again",
                            damage.message, folder);
        if (model) lks_note(model, "%s; falling back to the checkpoint before it", damage.message);
    }
    return LKS_OK;
}

lks_status lks_snapshot_read(lks_snapshot *snapshot, const lks_model *model, const char *path, lks_error *err) {
    struct stat info;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode)) {
        int64_t steps = 0;
        LKS_TRY(lks_read_newest(snapshot, model, path, &steps, err));
        if (steps >= 0) return LKS_OK;
    }
    LKS_TRY(read_file(snapshot, path, err));
    if (!claims_to_be_checkpoint(snapshot)) return LKS_OK;
    LKS_TRY(verify(snapshot, path, err));
    return check_version(snapshot, path, err);
}
