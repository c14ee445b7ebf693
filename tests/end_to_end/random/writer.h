/* Writes a well-typed program statement by statement. A rule makes an expression from a value that is within reach,
 * and asks for whatever other operands it needs by their types. */
#ifndef TESTS_RANDOM_WRITER_H
#define TESTS_RANDOM_WRITER_H

#include "ir/op.h"
#include "tests/end_to_end/random/trial.h"

/* An expression. A rule that does not apply gives one without text. */
typedef struct term {
    const char *text;
    lks_type type;
} term;

typedef struct binding {
    term name;
    uint64_t bit, sources; /* a bit of its own, and the bits of all that it was computed from */
    int64_t end;           /* of a loop's counter, if that is known; else 0 */
    int depth;             /* of the block that it is bound in */
    bool per_replica, used, is_variable;
} binding;

typedef struct writer {
    lks_arena *arena;
    const trial *trial;
    uint64_t draws;
    lks_dtype real;        /* the float type that most values have */
    bool wild;             /* NaN and infinity are welcome */
    bool replica_ops;      /* so are the ops that tell replicas apart */
    int64_t most_elements; /* in one value */
    int64_t longest;       /* axis */

    int64_t sizes[3]; /* that were drawn of late */

    lks_text variables, inputs, body;
    LKS_LIST(binding *) reach, outer; /* what statements have bound, and the inputs and variables */
    int names, depth;
    bool divergent;     /* the replicas may not all get here */
    bool mirrored_only; /* per-replica values are out of reach */
    bool has_params;
    const char *outputs; /* those that are out of reach, each after a comma */

    LKS_LIST(binding *) mentioned; /* in the statement under way */
    bool per_replica;              /* that statement is so, whatever it mentions */
} writer;

enum { LONGEST_AXIS = 1100 }; /* that is drawn */

typedef term rule(writer *w, term x);

#define NO_TERM ((term){0})
#define TEXT(...) lks_format(w->arena, __VA_ARGS__)
#define TERM(type, ...) ((term){TEXT(__VA_ARGS__), (type)})
#define ONE_OF(w, ...) ((const char *const[]){__VA_ARGS__})[draw((w), LKS_COUNT(((const char *const[]){__VA_ARGS__})))]

/* writer.c: chance, sizes and statements. */
int draw(writer *w, int64_t bound);
bool one_in(writer *w, int odds);
lks_dtype draw_dtype(writer *w);
int64_t draw_size(writer *w);
lks_dim draw_dim(writer *w);
lks_type draw_type(writer *w, lks_dtype dtype, bool with_batch);
int64_t largest_count(const writer *w, const lks_type *type);
lks_type fixed_part(lks_type type);
bool fits(const writer *w, const lks_type *type);
bool may_be_empty(lks_dim dim);

const char *size_text(writer *w, lks_dim dim);
const char *shape_text(writer *w, const lks_type *type);
const char *axes_text(writer *w, lks_axes axes);
const char *new_name(writer *w, const char *prefix);

LKS_PRINTF(2) void write_line(writer *w, const char *format, ...);
/* Of the statement under way. */
bool is_per_replica(const writer *w);
/* Ends a statement. What it gives says where the statement's value comes from. */
binding end_statement(writer *w);
/* Brings a name within reach. */
binding *introduce(writer *w, binding b);
/* Writes a statement that names `x`. */
binding *bind_term(writer *w, term x);
term mention(writer *w, binding *b);
/* The same, and then the next statement mentions the name. */
term named(writer *w, term x);

/* operands.c: expressions of a wanted type. */
binding *pick(writer *w);
binding *new_input(writer *w, lks_type type);
/* `kind` is the letter that says what its elements are like; see inputs.h. */
binding *new_input_like(writer *w, lks_type type, const char *kind);
binding *new_variable(writer *w, lks_type type, bool trained);
const char *number(writer *w, lks_dtype dtype);
term converted(writer *w, term x, lks_dtype dtype);
term as_float(writer *w, term x);
term as_number(writer *w, term x);
term transposed(writer *w, term x, lks_axes order);
/* Reduces the axes of `x` that `type` has no place for, and broadcasts the rest. */
term fitted(writer *w, term x, lks_type type);
const char *operand(writer *w, lks_type type);
/* One that broadcasts to `type`; it may be a number. */
const char *partner(writer *w, lks_type type);
/* A new input or param, or at times any operand. */
const char *weights(writer *w, lks_type type);
/* Indices below `end`, in this shape. */
const char *indices(writer *w, lks_type shape, lks_dim end);

/* The rules. */
rule write_unary, write_binary, write_comparison, write_where, write_cast, write_source, write_irregular_input;
rule write_transpose, write_reshape, write_new_axis, write_slice, write_pad, write_concat;
rule write_index, write_take, write_update, write_scatter, write_reduction, write_sequence;
rule write_product, write_convolution, write_pool, write_norm, write_layer, write_attention, write_recurrence;
rule write_wide_convolution, write_wide_dense, write_output_layer, write_store, write_exchange, write_extremes;
rule write_for, write_while, write_if, write_gradient, write_training;
rule write_one_hot_product, write_table_training;
rule write_replica_op, write_own_work;
rule write_total, write_long_sum, write_long_product, write_long_scatter, write_token_layer, write_large_weight,
    write_image_layers;
term write_failure(writer *w);
/* The op table's functions take turns in every few programs, so that a short run is sure to reach each one. */
enum { SEEDS_PER_TURN = 4 };
rule write_function_in_turn;

/* write_control.c: a scalar for a branch or a loop. */
const char *condition(writer *w);

/* configurations.c: for exact mode. The settings come before the program, and the configurations after it. */
void draw_exact_settings(writer *w, trial *t, trial_kind kind);
void draw_configurations(writer *w, trial *t);

/* generate.c */
void write_statements(writer *w, int count);

#endif
