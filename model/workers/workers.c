/* What the first worker has and the others take, and the public functions about workers. */
#include "model/workers/workers.h"

#include "model/inputs/labels.h"

#include <stdlib.h>
#include <string.h>

/* The metadata travels as its keys and values, each ended by a NUL. */
typedef struct packed_metadata {
    lks_arena arena;
    lks_metadata metadata;
    lks_text bytes;
} packed_metadata;

static void pack(void *context) {
    packed_metadata *p = context;
    p->bytes.arena = &p->arena;
    for (const lks_metadata_entry *r = p->metadata.items;
         p->metadata.count && r < p->metadata.items + p->metadata.count; r++) {
        lks_append_bytes(&p->bytes, r->key, strlen(r->key) + 1);
        lks_append_bytes(&p->bytes, r->value, strlen(r->value) + 1);
    }
}

static void make_room(void *context) {
    packed_metadata *p = context;
    p->bytes.chars = LKS_NEW(&p->arena, char, p->bytes.length + 2);
}

static void unpack(void *context) {
    packed_metadata *p = context;
    for (const char *key = p->bytes.chars; key < p->bytes.chars + p->bytes.length;) {
        const char *value = key + strlen(key) + 1;
        LKS_PUSH(&p->arena, p->metadata, (lks_metadata_entry){key, value});
        key = value + strlen(value) + 1;
    }
}

static lks_status send_metadata(lks_model *model, packed_metadata *p, lks_error *err) {
    lks_job *job = lks_job_of(model);
    if (job->worker == 0) LKS_TRY(lks_model_list_metadata(model, &p->arena, &p->metadata, err));
    LKS_TRY(lks_guard(&p->arena, err, pack, p));
    LKS_TRY(lks_job_barrier(job, "is sharing labels", p->bytes.length, 0, err));
    p->bytes.length = job->arrivals[0].values[0];
    if (job->worker > 0) LKS_TRY(lks_guard(&p->arena, err, make_room, p));
    LKS_TRY(lks_job_broadcast(job, p->bytes.chars, p->bytes.length, err));
    if (job->worker == 0) return LKS_OK;
    LKS_TRY(lks_guard(&p->arena, err, unpack, p));
    return lks_model_take_metadata(model, &p->metadata, "the first worker", err);
}

static lks_status follow_labels(lks_model *model, lks_error *err) {
    packed_metadata p = {0};
    const lks_status status = send_metadata(model, &p, err);
    lks_arena_release(&p.arena);
    return status;
}

lks_status lks_follow_first(lks_model *model, const lks_interface *interface, bool again, lks_error *err) {
    lks_job *job = lks_job_of(model);
    uint64_t count = 0, layout = 0;
    for (int i = 0; job && i < interface->variables.count; i++) {
        lks_variable_slot *slot = lks_store_find(&model->store, interface->variables.items[i].name);
        slot->followed &= !again;
        count += !slot->followed;
        layout = 31 * layout + lks_slot_bytes(slot);
    }
    if (!job || (count == 0 && !again)) return LKS_OK;
    LKS_TRY(follow_labels(model, err));
    LKS_TRY(lks_job_barrier(job, "is sharing variables", count, layout, err));
    for (int w = 1; w < job->workers; w++)
        if (job->arrivals[w].values[0] != job->arrivals[0].values[0] ||
            job->arrivals[w].values[1] != job->arrivals[0].values[1])
            return lks_fail(err, LKS_INVALID, "the workers disagree on the program: %s has other variables than %s",
                            lks_name_worker(job, w).text, lks_name_worker(job, 0).text);
    for (int i = 0; i < interface->variables.count; i++) {
        lks_variable_slot *slot = lks_store_find(&model->store, interface->variables.items[i].name);
        bool has_value = slot->has_value;
        if (!slot->followed) LKS_TRY(lks_job_broadcast(job, &has_value, sizeof has_value, err));
        if (slot->followed || !has_value) continue;
        LKS_TRY(lks_slot_reserve(&model->store, slot, err));
        slot->version++;
        LKS_TRY(lks_job_broadcast(job, slot->buffer.bytes, lks_slot_bytes(slot), err));
        slot->has_value = slot->followed = slot->settled = true;
        lks_devices_changed(model->devices, slot->buffer.bytes);
    }
    return LKS_OK;
}

lks_status lks_model_follow_first(lks_model *model, const char *const *options, lks_error *err) {
    LKS_REQUIRE(model, err);
    bool only_labels = false;
    LKS_TRY(lks_parse_options(options, &(lks_option){"only-labels", .flag = &only_labels}, 1, err));
    if (!lks_job_of(model)) return LKS_OK;
    LKS_TRY(lks_devices_check_process(model->devices, err));
    if (only_labels) return follow_labels(model, err);
    const lks_data *variables = NULL;
    LKS_TRY(lks_model_get(model, &variables, err));
    return lks_follow_first(model, &model->current->interface, true, err);
}

lks_status lks_model_broadcast(lks_model *model, void *bytes, size_t size, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(bytes, err);
    lks_job *job = lks_job_of(model);
    if (!job) return LKS_OK;
    LKS_TRY(lks_devices_check_process(model->devices, err));
    LKS_TRY(lks_job_barrier(job, "is broadcasting", size, 0, err));
    for (int w = 1; w < job->workers; w++)
        if (job->arrivals[w].values[0] != job->arrivals[0].values[0])
            return lks_fail(err, LKS_MISUSE, "%s broadcasts another size than %s", lks_name_worker(job, w).text,
                            lks_name_worker(job, 0).text);
    return lks_job_broadcast(job, bytes, size, err);
}

int lks_model_worker(const lks_model *model, int *workers) {
    const lks_job *job = model ? lks_job_of(model) : NULL;
    if (workers) *workers = job ? job->workers : 1;
    return job ? job->worker : 0;
}
