/* What the compiler is asked for, besides the source and the target. Its text names the result, in the cache and in a
 * bundle. */
#ifndef LKS_EXECUTABLE_REQUEST_H
#define LKS_EXECUTABLE_REQUEST_H

#include "executable/target.h"
#include "support/archive.h"
#include "support/text.h"

typedef struct lks_define {
    const char *name, *value; /* the value is an expression, or else a bare string */
} lks_define;

typedef struct lks_dim_binding {
    const char *name;
    int64_t size;
    /* If these differ it varies, as the next of the symbols from LKS_NAMED on. What is compiled then holds for a part
     * of this range, around `size`. */
    int64_t least, most;
} lks_dim_binding;

static inline bool lks_varies(const lks_dim_binding *dim) {
    return dim->least < dim->most;
}

enum { LKS_DEFAULT_DIM = 16 }; /* for a named dimension that nothing binds */

/* A path at which the front end looked for a file that a program names. */
typedef struct lks_probe {
    const char *path;
    bool exists;
} lks_probe;

typedef LKS_LIST(lks_probe) lks_probes;

typedef struct lks_frontend_options {
    int replicas;
    bool exact; /* the option of that name */
    const lks_define *defines;
    int define_count;
    const char *const *import_paths;
    int import_path_count;
    const lks_dim_binding *dims;
    int dim_count;
    const char *lora;             /* the option of that name, or NULL */
    const lks_archive *archive;   /* the sources, to look in instead of the disk; or NULL */
    bool archived_vocabularies;   /* it has those too, as a bundle does */
    lks_probes probes;            /* answers that stand, whatever the disk says by now */
    const char *const *encodings; /* NULL, or a list of options whose `encoding` may name the files */
    bool signatures_only;         /* only the steps' names and inputs are needed, so their bodies are not elaborated */
} lks_frontend_options;

typedef enum lks_mode { LKS_MODE_FUSED, LKS_MODE_UNFUSED, LKS_MODE_INTERPRETED } lks_mode;

typedef struct lks_compile_options {
    lks_mode mode;
    lks_dtype precision;   /* LKS_F32, or the half type of mixed precision */
    int64_t capacity;      /* the largest batch that it will be called with */
    int64_t trips;         /* the most that a differentiated loop may make */
    bool profile;          /* time every kernel */
    bool cubins_only;      /* fail rather than leave PTX for the driver of a GPU that NVRTC does not know */
    lks_named_sizes named; /* the largest that it will be called with */
} lks_compile_options;

enum { LKS_DEFAULT_TRIPS = 64 };

typedef struct lks_request {
    bool is_formula; /* of an initial value, rather than a step */
    int index;       /* of the step, or of the first variable that has the formula */
    lks_compile_options options;
    const lks_target *target;
} lks_request;

/* As the option `dim` has it: "16" or "1..512". Raises. */
const char *lks_binding_text(lks_arena *arena, const lks_dim_binding *dim);

/* These raise. Requests that mean the same have one name, whatever the order of their options. */
const char *lks_manifest_name(lks_arena *arena, const lks_frontend_options *source);
const char *lks_interface_name(lks_arena *arena, const lks_frontend_options *source);
/* It leaves out the target's groups, since an executable may serve several kinds. */
const char *lks_executable_name(lks_arena *arena, const lks_frontend_options *source, const lks_request *request);

#endif
