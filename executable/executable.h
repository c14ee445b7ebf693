/* A compiled step: all that running it needs, and all that passes from the compiler to the runtime. */
#ifndef LKS_EXECUTABLE_EXECUTABLE_H
#define LKS_EXECUTABLE_EXECUTABLE_H

#include "executable/program.h"
#include "executable/signature.h"

typedef struct lks_result {
    lks_type type;
    bool stacked; /* each replica has a value of its own, and they lie along a new first axis */
    int row_axis; /* along which each replica made its own rows, or -1 */
} lks_result;

/* A load or a store. */
typedef struct lks_variable_use {
    int index; /* among the model's variables */
    bool stored;
    bool in_prologue; /* that loads it */
    int64_t bytes;
} lks_variable_use;

/* A line of a summary. */
typedef struct lks_layer_row {
    const char *name, *function; /* NULL in the last row, which has all that is in no layer */
    int line;
    const char *output;        /* the type of the largest value that it hands on, or NULL */
    int64_t parameters, state; /* elements; a variable that layers share counts in the first */
    int64_t variable_bytes, output_bytes;
    double flops; /* with those of its gradient */
} lks_layer_row;

enum { LKS_FAILURE_OUTPUTS = 2 }; /* see `checks` */

typedef struct lks_executable {
    lks_signature signature;
    LKS_LIST(lks_result) results; /* one for each output */
    int variable_count;           /* of the model */
    LKS_LIST(lks_variable_use) uses;
    int64_t capacity, trips;
    lks_named_sizes named; /* the capacity of each that varies */

    /* On devices that share no memory a program can't stop half way. It then takes the call's lks_cancellation after
     * the feeds, and gives two more i64: the first of these that failed, or LKS_NO_FAILURE, and the value that it met.
     */
    LKS_LIST(lks_check) checks;
    LKS_LIST(lks_device_program) programs; /* one for each kind of group in the target */
    /* What follows from frozen variables alone is computed by a prologue, if that pays, and kept from call to call. The
     * programs have each such value as one more variable, after the model's. */
    LKS_LIST(lks_device_program) prologues; /* none, or one for each program */
    LKS_LIST(int64_t) kept_bytes;
    /* Workers compare this hash. It covers what they must share, the fused graph and the variables, and not what may
     * differ: their machine code, and the names and comments of their files. */
    uint64_t fingerprint;

    double flops; /* of a call at the capacity */
    LKS_LIST(lks_layer_row) layers;

    /* For the interpreter, in place of programs. Such an executable is never written to bytes. */
    const struct lks_step *interpreted;
    double interpreter_bytes; /* the least working memory that it needs */
} lks_executable;

lks_serialize_fn lks_serialize_executable;

/* How far into its entries the first `rows` of a sparse input reach. */
int64_t lks_count_entries(const lks_signature *step, const lks_call *call, int feed, int64_t rows);

#endif
