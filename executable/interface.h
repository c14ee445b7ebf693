/* What the front end finds in a model's source, kept so that it need not run again: all that a model must know before
 * it has compiled any step. Like an executable, each of the two structures here is cached, and goes into a bundle. */
#ifndef LKS_EXECUTABLE_INTERFACE_H
#define LKS_EXECUTABLE_INTERFACE_H

#include "executable/request.h"
#include "executable/serializer.h"
#include "executable/signature.h"
#include "support/archive.h"

/* ---- Before any named dimension is bound ---- */

/* In a manifest's `dim_names`: a size such as T + 1, which follows named dimensions but binds none. */
#define LKS_DERIVED_SIZE ""

typedef struct lks_manifest {
    LKS_LIST(lks_signature) steps; /* only their names and inputs, since a body may be valid for some sizes alone */
    lks_archive sources;           /* the model and its imports, as they were read; a bundle has them beside this */
    int64_t default_batch;         /* or 0 */
} lks_manifest;

lks_serialize_fn lks_serialize_manifest;

/* ---- For one size of each ---- */

typedef enum lks_role {
    LKS_ROLE_NEEDED,    /* a param, or a state that results depend on */
    LKS_ROLE_OPTIMIZER, /* a state that only helps to update params, or that no step has */
    LKS_ROLE_UNREAD /* a state that steps keep up but have no use for, as batch norm's in a program that only trains */
} lks_role;

/* From `least` to `most`, both included. A side that nothing limits is at ±LKS_NO_BOUND. */
typedef struct lks_bounds {
    int64_t least, most;
} lks_bounds;

#define LKS_NO_BOUND (INT64_C(1) << 60)

/* How a variable gets its first value: from `data`, or else from an executable, its formula, which others may share. */
typedef struct lks_initial_value {
    const void *data;
    int64_t data_bytes;                              /* of one element that all share, or of them all */
    int formula;                                     /* the first variable that has the same executable */
    int64_t batch;                                   /* to call that with */
    LKS_LIST(struct lks_formula_argument) arguments; /* its feeds */
} lks_initial_value;

typedef struct lks_formula_argument {
    int variable;     /* an earlier one, or -1 */
    int64_t constant; /* else a scalar, in its first bytes */
} lks_formula_argument;

typedef struct lks_variable_interface {
    const char *name;
    lks_type type;
    bool trained;
    lks_role role;
    lks_initial_value initial;
    const lks_location *where;
} lks_variable_interface;

typedef struct lks_feed_interface {
    lks_type type;
    lks_bounds bounds[2]; /* the integers that fail no check, in a batch of 1 and in one of LKS_MAX_BATCH */
} lks_feed_interface;

typedef struct lks_output_interface {
    lks_type type;   /* on one device */
    uint64_t digest; /* of all that it follows from */
} lks_output_interface;

typedef struct lks_step_interface {
    lks_signature signature;
    LKS_LIST(lks_feed_interface) feeds;
    LKS_LIST(lks_output_interface) outputs;
    uint64_t updates; /* a digest of the variables' initial values, and of what the step stores in them */
    bool stores;
    bool guards_update; /* it changes params only under an `if`, as with loss scaling */
} lks_step_interface;

/* The variables that an input meets first, such as its embedding, and that so depend on how it is read. */
typedef struct lks_fed_variables {
    const char *input;
    LKS_LIST(int) variables;
} lks_fed_variables;

typedef struct lks_interface {
    LKS_LIST(lks_variable_interface) variables;
    LKS_LIST(lks_step_interface) steps;
    LKS_LIST(lks_fed_variables) inputs;
    LKS_LIST(const char *) warnings; /* of likely mistakes, each as "FILE:LINE:COLUMN: TEXT" */
    lks_probes probes;               /* it holds for as long as these do, and its executables are made with them */
    lks_bounds named[LKS_MAX_NAMED]; /* the sizes that it holds for, of each dimension that varies */
} lks_interface;

lks_serialize_fn lks_serialize_interface;

lks_bounds lks_feed_bounds(const lks_feed_interface *feed, int64_t batch);

#endif
