/* The interface for one size, or one range of sizes, of each named dimension. */
#include "model/model.h"

#include "model/steps/compiled.h"
#include "model/steps/named_sizes.h"

#include <stdlib.h>

typedef struct opening {
    lks_model *model;
    const lks_dim_binding *dims;
    lks_elaboration *made;
    lks_dim_binding *options; /* its source's */
    unsigned set_apart;       /* a bit for each of the first dimensions that was to vary, but is left one size */
} opening;

static void bind_dims(void *context) {
    opening *job = context;
    lks_elaboration *made = job->made;
    const int count = job->model->dims.count;
    made->dims = lks_duplicate(&made->arena, job->dims, (size_t)count, sizeof *job->dims);
    made->source = lks_source_of(job->model);
    made->source.options.dims = job->options = lks_duplicate(&made->arena, job->dims, (size_t)count, sizeof *job->dims);
    made->source.options.dim_count = count;
    for (int dim = 0; dim < count && job->model->bundle; dim++) /* which knows a range by its least size too */
        if (lks_varies(&job->dims[dim])) job->options[dim].size = job->dims[dim].least;
    made->programs = LKS_NEW(&made->arena, lks_program, job->model->entries.count);
}

/* Any size of a range gives the same module, so the least names its executables. */
static lks_status narrow_ranges(opening *job, lks_error *err) {
    const lks_bounds *found = job->made->interface.named;
    lks_status status = LKS_OK;
    for (int dim = 0; dim < job->model->dims.count; dim++) {
        lks_dim_binding *own = &job->made->dims[dim];
        if (!lks_varies(own)) continue;
        *own = (lks_dim_binding){own->name, own->size, found->least, found->most};
        job->options[dim] = (lks_dim_binding){own->name, found->least, found->least, found->most};
        found++;
        if (lks_varies(own)) continue;
        if (dim < LKS_MAX_NAMED) job->set_apart |= 1U << dim;
        if (status == LKS_OK) status = lks_fail(err, LKS_INVALID, "the model sets this size of %s apart", own->name);
    }
    return status;
}

static void make_programs(void *context) {
    const opening *job = context;
    lks_elaboration *made = job->made;
    const lks_named_sizes named = lks_varying_sizes(job->model, made);
    for (int s = 0; s < job->model->entries.count; s++) {
        const lks_step_interface *step = &made->interface.steps.items[s];
        made->programs[s] = (lks_program){&job->model->entries.items[s], made, step, .signature = &step->signature};
        if (!named.of[0]) continue;
        lks_make_resizable(&made->programs[s]);
        lks_resize_program(&made->programs[s], named);
    }
}

static lks_status elaborate(opening *job, lks_error *err) {
    LKS_TRY(lks_guard(&job->made->arena, err, bind_dims, job));
    LKS_TRY(lks_obtain_interface(job->model, job->made, err));
    job->made->source.options.probes = job->made->interface.probes;
    LKS_TRY(narrow_ranges(job, err));
    return lks_guard(&job->made->arena, err, make_programs, job);
}

static lks_status open_for(opening *job, lks_elaboration **out, lks_error *err) {
    lks_elaboration *made = job->made = calloc(1, sizeof *made);
    if (!made) return lks_no_memory(err);
    const lks_status status = elaborate(job, err);
    if (status == LKS_OK) {
        *out = made;
    } else {
        made->interface.steps.count = 0;
        lks_elaboration_close(made);
    }
    return status;
}

lks_status lks_elaboration_open(lks_model *model, const lks_dim_binding *dims, lks_elaboration **out, lks_error *err) {
    return open_for(&(opening){model, .dims = dims}, out, err);
}

void lks_elaboration_close(lks_elaboration *elaboration) {
    if (!elaboration) return;
    for (int s = 0; s < elaboration->interface.steps.count; s++) lks_program_release(&elaboration->programs[s]);
    lks_arena_release(&elaboration->source.arena);
    lks_arena_release(&elaboration->arena);
    free(elaboration);
}

static lks_elaboration *widen_in_turn(lks_model *model, lks_dim_binding *dims) {
    lks_elaboration *made = NULL;
    int wanted = 0, granted = 0;
    for (int dim = 0; dim < model->dims.count; dim++) wanted += lks_varies(&dims[dim]);
    if (wanted > 0 && wanted <= LKS_MAX_NAMED && lks_elaboration_open(model, dims, &made, NULL) == LKS_OK) return made;
    /* Some can't vary. Each gets its turn beside those before it that can, with the others held to one size. */
    lks_dim_binding *trial = calloc((size_t)model->dims.count + 1, sizeof *trial);
    for (int dim = 0; trial && dim < model->dims.count; dim++)
        trial[dim] = (lks_dim_binding){dims[dim].name, .size = dims[dim].size};
    for (int dim = 0; trial && wanted > 1 && dim < model->dims.count && granted < LKS_MAX_NAMED; dim++) {
        lks_elaboration *wider = NULL;
        if (!lks_varies(&dims[dim])) continue;
        trial[dim] = dims[dim];
        if (lks_elaboration_open(model, trial, &wider, NULL) == LKS_OK) {
            lks_elaboration_close(made);
            made = wider;
            granted++;
        } else {
            trial[dim].least = trial[dim].most = 0;
        }
    }
    free(trial);
    for (int dim = 0; dim < model->dims.count && !made; dim++) dims[dim].least = dims[dim].most = 0;
    return made;
}

/* Lets those of the first dimensions vary that have a bit in `symbols`, each over all sizes. */
static void choose_symbols(const lks_model *model, unsigned symbols, lks_dim_binding *dims) {
    for (int dim = 0; dim < model->dims.count; dim++) {
        const bool varies = dim < LKS_MAX_NAMED && (symbols >> dim & 1);
        dims[dim] = (lks_dim_binding){dims[dim].name, dims[dim].size, varies, varies ? INT32_MAX : 0};
    }
}

/* A symbol and a number may round differently, and an elaboration serves its whole range. So every size in that range
 * must lead to the same choice: the sets are tried from the largest down, and what is set apart stays a number. */
static lks_status widen_exactly(lks_model *model, unsigned allowed, lks_dim_binding *dims, lks_elaboration **out,
                                lks_error *err) {
    for (int count = __builtin_popcount(allowed); count > 0; count--) {
        for (unsigned symbols = 1; symbols <= allowed; symbols++) {
            if ((symbols & ~allowed) || __builtin_popcount(symbols) != count) continue;
            choose_symbols(model, symbols, dims);
            opening job = {model, .dims = dims};
            lks_error refusal;
            const lks_status status = open_for(&job, out, &refusal);
            if (status == LKS_OK) return LKS_OK;
            if (status == LKS_NO_MEMORY) return lks_pass_error(err, &refusal);
            if (job.set_apart) return widen_exactly(model, symbols & ~job.set_apart, dims, out, err);
        }
    }
    choose_symbols(model, 0, dims);
    return LKS_OK;
}

lks_status lks_elaborate_widely(lks_model *model, lks_dim_binding *dims, lks_elaboration **out, lks_error *err) {
    *out = model->settings.frontend.exact ? NULL : widen_in_turn(model, dims);
    if (!model->settings.frontend.exact) return LKS_OK;
    unsigned allowed = 0;
    for (int dim = 0; dim < model->dims.count && dim < LKS_MAX_NAMED; dim++)
        if (dims[dim].size > 0 && dims[dim].size <= INT32_MAX) allowed |= 1U << dim;
    return widen_exactly(model, allowed, dims, out, err);
}
