#include "model/steps/footprint.h"

#include "model/workers/workers.h"
#include "support/memory.h"

#include <inttypes.h>
#include <stdio.h>

enum { SURELY_FITS = 8 << 20 }; /* which spares a small model the reading of the limits */

typedef enum share { VARIABLES, COPIES, SCRATCH, BATCH, WORKING, SHARES } share;

typedef struct {
    double bytes[SHARES];
    const lks_signature *step; /* NULL if only variables count */
    int64_t batch;
} footprint;

typedef struct {
    char text[32];
} size_label;

static size_label label_of(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit + 1 < LKS_COUNT(units); unit++) bytes /= 1024;
    const int64_t tenths = (int64_t)(10 * bytes + 0.5);
    size_label label;
    snprintf(label.text, sizeof label.text, "%" PRId64 ".%d %s", tenths / 10, (int)(tenths % 10), units[unit]);
    return label;
}

static lks_status check(const footprint *f, lks_error *err) {
    static const char *const uses[SHARES] = {"variables", "copies of them", "computing an initial value",
                                             "inputs and outputs", "working memory"};
    double total = 0;
    for (int i = 0; i < SHARES; i++) total += f->bytes[i];
    if (total <= SURELY_FITS) return LKS_OK;
    const lks_memory_limit limit = lks_find_memory_limit();
    if (total <= limit.bytes) return LKS_OK;
    lks_set_error(err, LKS_NO_MEMORY, "out of memory: the model needs %s, but %s %s; use a smaller %s",
                  label_of(total).text, limit.source, label_of(limit.bytes).text,
                  f->bytes[BATCH] + f->bytes[WORKING] > total - limit.bytes ? "batch or model" : "model");
    if (f->step) lks_add_line(err, "for step '%s' with a batch of %" PRId64 ":", f->step->name, f->batch);
    for (int i = 0; i < SHARES; i++)
        if (f->bytes[i] > 0) lks_add_line(err, "%s for %s", label_of(f->bytes[i]).text, uses[i]);
    return LKS_NO_MEMORY;
}

static double variable_bytes(const lks_interface *interface) {
    double bytes = 0;
    for (int i = 0; i < interface->variables.count; i++)
        bytes += (double)lks_byte_count(&interface->variables.items[i].type, NULL);
    return bytes;
}

/* Those that have a value, and those that the program will give one. */
static double bytes_in_use(const lks_model *model, const lks_program *program) {
    const lks_executable *executable = &program->prepared->executable;
    double bytes = lks_store_bytes(&model->store);
    for (const lks_variable_use *use = executable->uses.items; use < executable->uses.items + executable->uses.count;
         use++) {
        const lks_variable_slot *slot =
            lks_store_find(&model->store, program->elaboration->interface.variables.items[use->index].name);
        if (!use->stored && !(slot && slot->has_value)) bytes += (double)use->bytes;
    }
    return bytes;
}

/* A worker may hold only its share of the inputs. */
static footprint footprint_of(const lks_program *program, int64_t batch, int workers) {
    const lks_sizes sizes = lks_batch_sizes(batch);
    const lks_step_interface *step = program->interface;
    footprint f = {.step = &step->signature, .batch = batch};
    for (int i = 0; i < step->feeds.count; i++)
        f.bytes[BATCH] += (double)lks_byte_count(&step->feeds.items[i].type, &sizes) / workers;
    for (int i = 0; i < step->outputs.count; i++)
        f.bytes[BATCH] += (double)lks_byte_count(&step->outputs.items[i].type, &sizes);
    return f;
}

lks_status lks_check_variables_fit(double bytes, double scratch, lks_error *err) {
    return check(&(footprint){.bytes = {[VARIABLES] = bytes, [SCRATCH] = scratch}}, err);
}

lks_status lks_check_batch_fits(const lks_program *program, int64_t batch, lks_error *err) {
    const footprint f = footprint_of(program, batch, 1);
    return check(&f, err);
}

lks_status lks_check_program_fits(const lks_model *model, const lks_program *program, int copies, lks_error *err) {
    const lks_job *job = lks_job_of(model);
    footprint f = footprint_of(program, program->capacity, job ? job->workers : 1);
    f.bytes[VARIABLES] = bytes_in_use(model, program);
    f.bytes[WORKING] = program->prepared->executable.interpreter_bytes;
    if (program->prepared->executor) {
        const lks_executor_info info = lks_executor_describe(program->prepared->executor);
        f.bytes[WORKING] = (double)info.host_bytes;
        f.bytes[COPIES] = (double)info.host_copy_bytes;
    }
    f.bytes[COPIES] += copies * variable_bytes(&program->elaboration->interface);
    return check(&f, err);
}
