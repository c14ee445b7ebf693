/* Finds the elaboration for the sizes that a call binds, or has one made, and lets old ones go. */
#include "model/model.h"

#include "model/steps/bundle.h"
#include "model/steps/named_sizes.h"

#include <inttypes.h>

typedef struct request {
    lks_model *model;
    const lks_entry *entry; /* may be NULL */
    const int64_t *sizes;
    bool as_given;
} request;

static int64_t bound_size(const int64_t *sizes, int dim) {
    return sizes ? sizes[dim] : LKS_UNBOUND;
}

/* LKS_UNBOUND where only the default is left. */
static int64_t chosen_size(const lks_model *model, const int64_t *sizes, int dim) {
    const lks_named_dim *named = &model->dims.items[dim];
    if (bound_size(sizes, dim) != LKS_UNBOUND) return sizes[dim];
    if (model->current) return model->current->dims[dim].size;
    return named->range.most ? named->range.most : named->given;
}

static bool should_vary(const request *r, int dim) {
    const int64_t size = bound_size(r->sizes, dim);
    if (size == 0 || size > INT32_MAX || (r->entry && r->entry->specialises)) return false;
    if (r->model->bundle || r->model->settings.frontend.exact) return true;
    if (r->model->dims.items[dim].range.most) return !r->as_given || !r->sizes;
    return !r->as_given && size != LKS_UNBOUND && lks_is_new_to(r->model, r->entry, dim, size);
}

/* Its program for the step is held to its sizes, and they are not these. */
static bool is_taken(const request *r, const lks_elaboration *elaboration) {
    const lks_program *program = r->entry ? &elaboration->programs[r->entry->position] : NULL;
    for (int dim = 0, count = 0; program && (program->holders || program->specialised) && dim < r->model->dims.count;
         dim++) {
        const int64_t size = bound_size(r->sizes, dim);
        if (lks_varies(&elaboration->dims[dim]) && size != program->named.of[count++] && size != LKS_UNBOUND)
            return true;
    }
    return false;
}

/* Unless it may be `general`, no dimension that the inputs bind may vary in it. */
static bool agrees(const request *r, const lks_elaboration *elaboration, bool general) {
    for (int dim = 0; dim < r->model->dims.count; dim++) {
        const lks_dim_binding *own = &elaboration->dims[dim];
        const int64_t size = bound_size(r->sizes, dim);
        if (!lks_varies(own)) {
            const int64_t wanted = r->sizes ? size : r->model->current->dims[dim].size;
            if (wanted != LKS_UNBOUND && wanted != own->size) return false;
        } else if (size == LKS_UNBOUND) {
            if (r->as_given && !should_vary(r, dim)) return false;
        } else if (!general || size < own->least || size > own->most || (r->as_given && !should_vary(r, dim))) {
            return false;
        }
    }
    return !is_taken(r, elaboration);
}

/* The one that was used last. With `compiled`, it must have code for the step. */
static lks_elaboration *find(const request *r, bool general, bool compiled) {
    lks_elaboration *found = r->model->current;
    for (lks_elaboration *next = r->model->elaborations; found; found = next, next = next ? next->next : NULL)
        if (agrees(r, found, general) && (!compiled || found->programs[r->entry->position].prepared)) break;
    return found;
}

static void note_defaults(lks_model *model, const lks_entry *entry, const int64_t *sizes) {
    for (int i = 0; i < model->dims.count; i++) {
        lks_named_dim *dim = &model->dims.items[i];
        if (dim->noted || dim->given != LKS_UNBOUND || dim->range.most) continue;
        dim->noted = bound_size(sizes, i) != LKS_UNBOUND;
        if (dim->noted || (entry && !lks_has_dim(entry, i))) continue;
        dim->noted = true;
        lks_note(model, "nothing binds the dimension %s, so it is %d; --dim %s=N sets it", dim->name, LKS_DEFAULT_DIM,
                 dim->name);
    }
}

static void append_sizes(const lks_model *model, const int64_t *sizes, lks_error *err) {
    for (int dim = 0; dim < model->dims.count; dim++) {
        const char *name = model->dims.items[dim].name;
        const int64_t size = chosen_size(model, sizes, dim);
        if (size == LKS_UNBOUND)
            lks_add_line(err, "with %s = %d by default; --dim %s=N sets it", name, LKS_DEFAULT_DIM, name);
        else
            lks_add_line(err, "with %s = %" PRId64, name, size);
    }
}

void lks_note_warnings(lks_model *model) {
    if (!model->observer || !model->current || model->warnings_noted) return;
    model->warnings_noted = true;
    const lks_interface *interface = &model->current->interface;
    for (int i = 0; i < interface->warnings.count; i++) lks_note(model, "%s", interface->warnings.items[i]);
}

static void choose_bindings(const request *r) {
    for (int dim = 0; dim < r->model->dims.count; dim++) {
        const int64_t size = chosen_size(r->model, r->sizes, dim);
        const bool varies = should_vary(r, dim) && size != 0;
        r->model->wanted[dim] =
            (lks_dim_binding){r->model->dims.items[dim].name, size == LKS_UNBOUND ? LKS_DEFAULT_DIM : size, varies,
                              varies ? INT32_MAX : 0};
    }
}

/* Whether it has just one size of each bound dimension that should vary. */
static bool holds_fixed(const request *r, const lks_elaboration *elaboration) {
    bool any = false;
    for (int dim = 0; dim < r->model->dims.count; dim++) {
        if (bound_size(r->sizes, dim) == LKS_UNBOUND || !should_vary(r, dim)) continue;
        if (lks_varies(&elaboration->dims[dim])) return false;
        any = true;
    }
    return any;
}

static lks_status find_or_make(const request *r, lks_elaboration **found, lks_error *err) {
    lks_model *model = r->model;
    bool general = false;
    for (int dim = 0; dim < model->dims.count; dim++) general |= should_vary(r, dim);
    /* Code for just these sizes is the fastest. */
    for (int ranged = 0; general && r->entry && ranged < 2; ranged++) {
        *found = find(r, ranged, true);
        if (*found) return LKS_OK;
    }
    *found = find(r, general, false);
    const bool is_widest = model->bundle || model->settings.frontend.exact;
    if (*found && (!general || is_widest || !holds_fixed(r, *found))) return LKS_OK;
    choose_bindings(r);
    lks_elaboration *made = NULL;
    LKS_TRY(model->bundle ? lks_bundled_ranges(model, model->wanted, err)
                          : lks_elaborate_widely(model, model->wanted, &made, err));
    if (!made && *found) return LKS_OK;
    const lks_status status = made ? LKS_OK : lks_elaboration_open(model, model->wanted, &made, err);
    if (status != LKS_OK) append_sizes(model, r->sizes, err);
    LKS_TRY(status);
    made->next = model->elaborations;
    *found = model->elaborations = made;
    return LKS_OK;
}

/* The store refers to the first interface that declared a variable. */
static bool is_in_use(const lks_model *model, const lks_elaboration *elaboration) {
    for (int s = 0; s < model->entries.count; s++)
        if (elaboration->programs[s].holders) return true;
    for (int i = 0; i < elaboration->interface.variables.count; i++) {
        const lks_variable_interface *variable = &elaboration->interface.variables.items[i];
        const lks_variable_slot *slot = lks_store_find(&model->store, variable->name);
        if (slot && slot->declared == variable) return true;
    }
    return false;
}

static void put_first(lks_model *model, lks_elaboration *used) {
    lks_elaboration **link = &model->elaborations;
    while (*link != used) link = &(*link)->next;
    *link = used->next;
    used->next = model->elaborations;
    model->current = model->elaborations = used;
    link = &model->elaborations;
    for (int count = 0; *link; count++) {
        lks_elaboration *old = *link;
        if (count < LKS_MAX_ELABORATIONS || is_in_use(model, old)) {
            link = &old->next;
        } else {
            *link = old->next;
            lks_elaboration_close(old);
        }
    }
}

/* Each program may keep a packed copy of the frozen weights. A step's two latest do, and older ones while they are
 * small. */
static void trim_old_programs(const lks_model *model, const lks_entry *entry) {
    enum { LATEST = 2, OLDER_BYTES = 64 << 20 }; /* chosen, not tuned */
    int64_t room = OLDER_BYTES;
    int count = 1;
    for (const lks_elaboration *old = model->current->next; old; old = old->next) {
        const lks_prepared *prepared = old->programs[entry->position].prepared;
        if (prepared && prepared->executor && ++count > LATEST) room -= lks_executor_trim(prepared->executor, room);
    }
}

static lks_status make_current(const request *r, lks_error *err) {
    lks_model *model = r->model;
    lks_elaboration *found = NULL;
    LKS_TRY(find_or_make(r, &found, err));
    for (int dim = 0; dim < model->dims.count; dim++)
        if (bound_size(r->sizes, dim) != LKS_UNBOUND) found->dims[dim].size = r->sizes[dim];
    put_first(model, found);
    if (r->entry) trim_old_programs(model, r->entry);
    const lks_named_sizes named = lks_varying_sizes(model, found);
    lks_program *program = r->entry ? &found->programs[r->entry->position] : NULL;
    if (named.of[0] && program && !program->holders && !program->specialised) lks_resize_program(program, named);
    lks_note_warnings(model);
    note_defaults(model, r->entry, r->sizes);
    return LKS_OK;
}

lks_status lks_elaborate(lks_model *model, const lks_entry *entry, const int64_t *sizes, lks_error *err) {
    return make_current(&(request){model, entry, sizes, .as_given = false}, err);
}

lks_status lks_elaborate_as_given(lks_model *model, const lks_entry *entry, const int64_t *sizes, lks_error *err) {
    return make_current(&(request){model, entry, sizes, .as_given = true}, err);
}
