/* Inside an lks_model. The source is elaborated for a size, or a range of sizes, of each named dimension, and each
 * step of an elaboration becomes a program. They all share the variables, the call counts and the threads. */
#ifndef LKS_MODEL_MODEL_H
#define LKS_MODEL_MODEL_H

#include "compiler/compiler.h"
#include "model/feeds/feeds.h"
#include "model/feeds/texts.h"
#include "model/settings.h"
#include "model/store.h"
#include "runtime/execution/executor.h"
#include "support/options.h"

enum { LKS_DEFAULT_BATCH = 32, LKS_UNBOUND = -1 };
enum { LKS_MAX_ELABORATIONS = 32 }; /* that are kept, with their code; chosen, not tuned */

/* An input of a step, as far as it is known before named dimensions are bound. */
typedef struct lks_port {
    lks_want want;          /* a size that follows the batch or a named dimension is LKS_UNBOUND */
    int dims[LKS_MAX_RANK]; /* the named dimension that each axis binds, or LKS_UNBOUND */
} lks_port;

/* A step by its name, whatever the binding. */
typedef struct lks_entry {
    const char *name;
    int position; /* among the steps of every elaboration */
    lks_port *ports;
    int port_count;
    uint64_t calls;
    lks_bounds *seen;       /* by named dimension: the sizes that it has been compiled for, or {0} */
    bool specialises;       /* the passes have refused it with sizes that vary; never in exact mode */
    const lks_item **given; /* scratch: what one call has for each port */
} lks_entry;

/* An executable, ready to be called. */
typedef struct lks_prepared {
    lks_arena arena;
    lks_executable executable;
    lks_executor *executor; /* NULL when interpreting */
    bool from_cache;
} lks_prepared;

typedef struct lks_program {
    lks_entry *entry;
    struct lks_elaboration *elaboration;
    const lks_step_interface *interface; /* with the sizes in `named` */
    const lks_signature *signature;      /* the interface's */
    lks_prepared *prepared;              /* NULL until it is; a larger batch, or a longer tape, replaces it */
    int64_t capacity;
    lks_named_sizes named;        /* of the dimensions that vary, as its last inputs bound them */
    lks_compilation *specialised; /* if no code could be had for a range, the source for just those sizes */
    int holders;                  /* loops over data, for which it must stay as it is */
    lks_feeder feeder;
    lks_text_writer text_writer;
    void **variables, **outputs;
    lks_variable_slot **slots; /* by index too */
    uint64_t moves;            /* the store's, when those were filled */
    bool has_variables;        /* `variables` has been filled */
    uint64_t marked_until;     /* the store's revision from which its stores must be marked again */
} lks_program;

typedef struct lks_elaboration {
    lks_arena arena;
    lks_compilation source;
    lks_interface interface;
    lks_dim_binding *dims; /* for each of the model's: the last size, and the range that all this holds for */
    lks_program *programs; /* one for each step */
    struct lks_elaboration *next;
} lks_elaboration;

typedef struct lks_named_dim {
    const char *name;
    int64_t given;    /* by an option, or LKS_UNBOUND */
    lks_bounds range; /* likewise, or {0} */
    bool noted;       /* the user has heard that it takes the default */
} lks_named_dim;

/* What a bundle holds: see bundle.h. */
typedef struct lks_bundled {
    lks_archive archive;
    int64_t batch, trips;
} lks_bundled;

struct lks_model {
    lks_arena arena;
    lks_settings settings;
    const char *path, *text;
    size_t length;
    bool is_from_file;   /* else the caller gave the text, as UTF-8 */
    lks_bundled *bundle; /* NULL unless it came from one */
    lks_manifest manifest;
    LKS_LIST(lks_entry) entries;
    LKS_LIST(lks_named_dim) dims;
    int64_t *sizes;                          /* scratch: what one call's inputs bind each dimension to */
    lks_dim_binding *wanted;                 /* scratch: what to elaborate for */
    lks_elaboration *elaborations, *current; /* the list begins with the last that was used */
    lks_store store;
    lks_vocabularies vocabularies;
    lks_class_lists classes;
    lks_metadata headings;     /* by input */
    lks_metadata tokenization; /* see tokenization.h */
    bool has_weights;          /* variables were loaded or set */
    struct lks_piped_weights *piped_weights;
    lks_devices *devices;
    lks_data variables, unwanted_outputs;
    lks_trace *trace;               /* may be NULL */
    lks_host_buffer kept_variables; /* see numerics.h */
    lks_observer *observer;
    void *observer_context;
    bool warnings_noted, advised;
};

/* model.c */
lks_status lks_find_entry(const lks_model *model, const char *step, lks_entry **entry, lks_error *err);
LKS_PRINTF(2) void lks_note(const lks_model *model, const char *format, ...);

/* entries.c: fills the manifest, the entries and the named dimensions. From then on no source is read. */
lks_status lks_read_entries(lks_model *model, lks_error *err);

/* binding.c: makes `model->current` agree with `sizes`. A dimension that is LKS_UNBOUND there, as all are if
 * `sizes` is NULL, keeps its last size, else takes the options', else the default, with a note if `entry` has it or is
 * NULL. */
lks_status lks_elaborate(lks_model *model, const lks_entry *entry, const int64_t *sizes, lks_error *err);
/* The same, but a dimension varies only in a bundle, in exact mode, or if `sizes` is NULL and an option gives it a
 * range. */
lks_status lks_elaborate_as_given(lks_model *model, const lks_entry *entry, const int64_t *sizes, lks_error *err);
/* Tells the observer of likely mistakes in the program, as soon as there are both, and only once. */
void lks_note_warnings(lks_model *model);

/* elaboration.c: with a binding for each named dimension. The result is not among the model's. */
lks_status lks_elaboration_open(lks_model *model, const lks_dim_binding *dims, lks_elaboration **out, lks_error *err);
/* The same, where as many of them vary as can. If none can, it gives NULL and leaves each binding one size. In exact
 * mode only their sizes count, and not their ranges. */
lks_status lks_elaborate_widely(lks_model *model, lks_dim_binding *dims, lks_elaboration **out, lks_error *err);
/* Takes NULL. */
void lks_elaboration_close(lks_elaboration *elaboration);

/* program.c */
lks_request lks_request_for(const lks_model *model, const lks_program *program, int64_t capacity);
static inline lks_compilation *lks_program_source(const lks_program *program) {
    return program->specialised ? program->specialised : &program->elaboration->source;
}
/* In exact mode, makes that source the one that a call would be compiled from. */
lks_status lks_program_settle_source(const lks_model *model, lks_program *program, int64_t capacity, lks_error *err);
/* Reads its vocabularies and tokenizers, unless it has. */
lks_status lks_program_open_feeder(lks_model *model, lks_program *program, lks_error *err);
/* Compiles the program, unless it has the capacity already. */
lks_status lks_program_prepare(lks_model *model, lks_program *program, int64_t batch, lks_error *err);
/* Of a program that is prepared. */
lks_uploads lks_program_uploads(const lks_model *model, const lks_program *program);
/* Calls it on some rows of `items`, which have passed lks_check_inputs. */
lks_status lks_program_run(lks_model *model, lks_program *program, const lks_item *const *items, lks_rows rows,
                           lks_data *outputs, lks_error *err);
void lks_program_release(lks_program *program);

/* An output's, with numbers for its named sizes. */
static inline lks_type lks_result_type(const lks_program *program, int output) {
    return lks_resolve_named(program->prepared->executable.results.items[output].type, &program->named);
}

static inline int64_t lks_default_batch(const lks_model *model) {
    if (model->bundle) return model->bundle->batch;
    return model->manifest.default_batch > 0 ? model->manifest.default_batch : LKS_DEFAULT_BATCH;
}
static inline int64_t lks_capacity_for_rows(const lks_model *model, lks_rows rows) {
    return lks_capacity_for(&(lks_call){.batch = rows.before + rows.count + rows.after, .first_rows = rows.shares},
                            model->settings.frontend.replicas);
}
static inline lks_option lks_batch_option(int64_t *batch) {
    return (lks_option){"batch", .count = batch, .least = 1, .most = LKS_MAX_BATCH};
}

#endif
