#include "model/store.h"

#include <string.h>

/* Chosen, not tuned. On small pages, streaming a weight is a fifth slower. */
enum { LEAST_IN_SLAB = 128 << 10, MOST_IN_SLAB = 4 << 20, SLAB_BYTES = 32 << 20 };

lks_variable_slot *lks_store_find(const lks_store *store, const char *name) {
    return lks_map_get(&store->by_name, name, strlen(name));
}

static void list_slab(void *context) {
    lks_store *store = context;
    LKS_PUSH(&store->arena, store->slabs, (lks_host_buffer){0});
    store->slab_used = 0;
}

static lks_status take_from_slab(lks_store *store, size_t bytes, lks_host_buffer *part, lks_error *err) {
    bytes = (size_t)lks_divide_up((int64_t)bytes, LKS_LINE_BYTES) * LKS_LINE_BYTES;
    if (store->slabs.count == 0 || store->slab_used + bytes > SLAB_BYTES)
        LKS_TRY(lks_guard(&store->arena, err, list_slab, store));
    lks_host_buffer *slab = &store->slabs.items[store->slabs.count - 1];
    LKS_TRY(lks_host_buffer_reserve(slab, SLAB_BYTES, 1, err));
    *part = (lks_host_buffer){(char *)slab->bytes + store->slab_used, bytes};
    store->slab_used += bytes;
    return LKS_OK;
}

static void release_buffer(lks_variable_slot *slot) {
    if (!slot->in_slab) lks_host_buffer_release(&slot->buffer);
    slot->buffer = (lks_host_buffer){0};
}

lks_status lks_slot_reserve(lks_store *store, lks_variable_slot *slot, lks_error *err) {
    const size_t bytes = lks_slot_bytes(slot);
    if (slot->buffer.bytes && bytes <= slot->buffer.size) return LKS_OK;
    release_buffer(slot);
    slot->in_slab = bytes >= LEAST_IN_SLAB && bytes <= MOST_IN_SLAB;
    const lks_type *type = &slot->declared->type;
    const lks_status status = slot->in_slab ? take_from_slab(store, bytes, &slot->buffer, err)
                                            : lks_host_buffer_reserve(&slot->buffer, lks_element_count(type, NULL),
                                                                      lks_dtype_bytes(type->dtype), err);
    if (status != LKS_OK) lks_add_context(err, "the variable '%s'", slot->declared->name);
    return status;
}

void lks_store_map(lks_store *store, lks_variable_slot *slot, lks_mapped_file *file, const void *values) {
    if (!file && !slot->file) return;
    if (file) lks_discard_pages(slot->buffer.bytes, slot->buffer.size);
    if (slot->file && slot->mapped != values) lks_discard_pages(slot->mapped, lks_slot_bytes(slot));
    lks_release_mapped_file(slot->file);
    slot->file = file ? lks_retain_mapped_file(file) : NULL;
    slot->mapped = values;
    store->moves++;
}

lks_status lks_store_check_files(const lks_store *store, lks_error *err) {
    const lks_mapped_file *checked = NULL;
    for (int i = 0; store->moves > 0 && i < store->slots.count; i++) {
        lks_mapped_file *file = store->slots.items[i]->file;
        if (!file || file == checked) continue;
        LKS_TRY(lks_check_mapped_file(file, err));
        checked = file;
    }
    return LKS_OK;
}

double lks_store_bytes(const lks_store *store) {
    double bytes = 0;
    for (int i = 0; i < store->slots.count; i++)
        if (store->slots.items[i]->has_value) bytes += (double)lks_slot_bytes(store->slots.items[i]);
    return bytes;
}

static lks_status unmap(lks_store *store, lks_variable_slot *slot, lks_error *err) {
    LKS_TRY(lks_slot_reserve(store, slot, err));
    memcpy(slot->buffer.bytes, slot->mapped, lks_slot_bytes(slot));
    LKS_TRY(lks_check_mapped_file(slot->file, err));
    lks_store_map(store, slot, NULL, NULL);
    return LKS_OK;
}

typedef struct declaration {
    lks_store *store;
    const lks_interface *interface;
} declaration;

static void declare(void *context) {
    const declaration *job = context;
    lks_store *store = job->store;
    store->by_name.arena = &store->arena;
    for (int i = 0; i < job->interface->variables.count; i++) {
        const lks_variable_interface *variable = &job->interface->variables.items[i];
        lks_variable_slot *slot = lks_store_find(store, variable->name);
        if (!slot) {
            slot = LKS_NEW(&store->arena, lks_variable_slot, 1);
            slot->declared = variable;
            LKS_PUSH(&store->arena, store->slots, slot);
            lks_map_put(&store->by_name, variable->name, strlen(variable->name), slot);
        } else if (!slot->settled && !lks_same_type(&slot->declared->type, &variable->type)) {
            slot->declared = variable;
            slot->has_value = false;
        }
    }
}

lks_status lks_store_declare(lks_store *store, const lks_interface *interface, lks_error *err) {
    return lks_guard(&store->arena, err, declare, &(declaration){store, interface});
}

lks_status lks_store_find_as_declared(const lks_store *store, const lks_variable_interface *variable,
                                      lks_variable_slot **slot, lks_error *err) {
    *slot = lks_store_find(store, variable->name);
    if (lks_same_type(&(*slot)->declared->type, &variable->type)) return LKS_OK;
    const lks_array held = lks_array_of_type(NULL, &(*slot)->declared->type, NULL);
    const lks_array wanted = lks_array_of_type(NULL, &variable->type, NULL);
    return lks_fail_at(err, LKS_INVALID, variable->where,
                       "the variable '%s' is %s for these inputs, but it already holds %s: its shape follows a named "
                       "dimension, which must keep one size",
                       variable->name, lks_array_describe(&wanted).text, lks_array_describe(&held).text);
}

lks_status lks_store_lend(lks_store *store, const lks_interface *interface, const lks_executable *executable,
                          void **addresses, lks_error *err) {
    for (int i = 0; i < executable->uses.count; i++) {
        const int index = executable->uses.items[i].index;
        lks_variable_slot *slot = NULL;
        LKS_TRY(lks_store_find_as_declared(store, &interface->variables.items[index], &slot, err));
        if (slot->file && executable->uses.items[i].stored) LKS_TRY(unmap(store, slot, err));
        addresses[index] = lks_slot_values(slot);
        slot->settled = true;
    }
    return LKS_OK;
}

void lks_store_mark(lks_store *store, const lks_interface *interface, const lks_executable *executable) {
    for (const lks_variable_use *use = executable->uses.items; use < executable->uses.items + executable->uses.count;
         use++)
        if (use->stored) lks_store_find(store, interface->variables.items[use->index].name)->provenance = LKS_STORED;
}

void lks_store_release(lks_store *store) {
    for (int i = 0; i < store->slots.count; i++) {
        release_buffer(store->slots.items[i]);
        lks_release_mapped_file(store->slots.items[i]->file);
    }
    for (int i = 0; i < store->slabs.count; i++) lks_host_buffer_release(&store->slabs.items[i]);
    lks_arena_release(&store->arena);
}
