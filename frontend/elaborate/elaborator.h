/* Elaboration runs a program's syntax tree at compile time. It inlines calls, unrolls lists and folds numbers, and what
 * is left, the work on tensors, becomes a graph. Every function here raises if the program is at fault. */
#ifndef LKS_FRONTEND_ELABORATE_ELABORATOR_H
#define LKS_FRONTEND_ELABORATE_ELABORATOR_H

#include "frontend/elaborate/object.h"
#include "frontend/frontend.h"
#include "frontend/syntax/units.h"
#include "ir/builder.h"

typedef enum lks_binding_kind {
    LKS_LAPSED, /* or never bound */
    LKS_ASSIGNED,
    LKS_PASSED, /* a parameter or a loop's name: `:=` on it stores the variable that it was read from */
    LKS_SPOILED /* the branches of an `if` left it with different types; `object` is the error */
} lks_binding_kind;

typedef struct lks_binding {
    const char *name;
    lks_binding_kind kind;
    lks_object object;
    const lks_location *where; /* where it was last bound, even if that has lapsed */
} lks_binding;

static inline bool lks_is_bound(const lks_binding *binding) {
    return binding->kind == LKS_ASSIGNED || binding->kind == LKS_PASSED;
}

/* A step, a top-level definition or one inlined call. */
typedef struct lks_frame {
    int id;
    lks_unit *unit;
    const lks_function *function; /* NULL at top level */
    struct lks_frame *caller;
    const lks_location *call; /* NULL unless it is a call */
    const char *title;        /* such as "nn.dense"; NULL unless it is a call */
    bool named;               /* false only for a call without `name=` */
    const char *scope;        /* what its variables' names begin with, such as "block0.d1." */
    const lks_layer *layer;   /* may be NULL */
    const lks_value *input;   /* its first argument if that is a tensor, until the call is known to share on purpose */
    lks_map by_name;
    LKS_LIST(lks_binding *) bindings;
    int run_time_depth; /* how many of its run-time loops and branches are open */
    const lks_statement *returned;
    lks_object result;
} lks_frame;

/* A run-time loop whose body is being elaborated. */
typedef struct lks_open_loop {
    const struct lks_open_loop *outer;
    lks_value *counter;
    lks_objects initial; /* what its block's parameters after the counter start as */
} lks_open_loop;

/* A top-level definition whose value is being found. */
typedef struct lks_pending {
    const struct lks_pending *outer;
    const lks_definition *definition;
} lks_pending;

typedef struct lks_lora lks_lora;

/* What all of a module's steps share. */
typedef struct lks_shared {
    const lks_frontend_options *options;
    lks_map variables, builtins; /* by name, to an lks_object */
    lks_units prelude;           /* see builtins/table.c */
    int64_t begun_at;            /* the arena's work */
    lks_lora *lora;              /* NULL unless it is on */
} lks_shared;

/* The state of one step, or of one top-level definition. */
struct lks_elaborator {
    lks_arena *arena;
    lks_module *module;
    lks_shared *shared;
    lks_builder b;  /* its `where` is also where errors point */
    lks_step *step; /* NULL at top level */
    lks_frame *frame;
    const lks_open_loop *loop;
    const lks_pending *pending;
    int depth, frame_count, random_count;
    int last_store;         /* the id of that node */
    const char *param_name; /* ".d1.w" inside a loop over params, else "" */
    bool initializing;      /* inside an initial value */
    bool repeating;         /* inside the second copy of a `while` condition */
    lks_map unnamed_calls;  /* see variables.c */
    lks_map constants;      /* see definitions.c */
    lks_map untyped;        /* see convert.c */
    lks_map quantities;     /* see named_sizes.c */
    lks_map texts;          /* by a value's id, the lks_text_output that `detokenize` made it for */
    lks_map adapted;        /* see lora.c */
    lks_value **copies;     /* see initializer.c */
    int copy_capacity;
    LKS_LIST(lks_binding) rebindings; /* where `=` gave the name of a variable to a tensor */
    int params_seen;                  /* how many params there were when it first depended on all of them, or -1 */
    bool takes_grads, training;       /* it has called `grads`; an earlier attempt did */
    bool missed_variable;             /* it failed for want of a variable that another step may yet declare */
};

/* elaborator.c */
/* It has no graph and no frame yet. */
lks_elaborator lks_new_elaborator(lks_module *module, lks_shared *shared);
LKS_PRINTF(2) _Noreturn void lks_reject(lks_elaborator *e, const char *format, ...);
/* Bounds the time and memory that a program can take to elaborate. Evaluating a name is an effort of 1. */
void lks_spend(lks_elaborator *e, int64_t effort);
/* Counts one level of recursion, which the caller takes off `depth` again. */
void lks_descend(lks_elaborator *e);
/* Points errors and new nodes at this place in the current call. */
const lks_location *lks_locate(lks_elaborator *e, const lks_location *place);
lks_frame lks_new_frame(lks_elaborator *e, lks_unit *unit, const lks_function *function);

/* names.c */
/* The current frame's slot for this name; it is made, unbound, if there is none. */
lks_binding *lks_binding_of(lks_elaborator *e, const char *name);
void lks_bind_name(lks_elaborator *e, const char *name, lks_object object, lks_binding_kind kind);
/* Puts back a copy of a binding, when a loop or a branch ends. */
void lks_restore_binding(lks_elaborator *e, const lks_binding *saved);
/* NULL if the file has no such top-level name. */
lks_definition *lks_find_definition(const lks_unit *unit, const char *name);
/* Looks among the frame's names and the file's constants and variables. Variables are not read. */
bool lks_find_value(lks_elaborator *e, const char *name, lks_object *found);
/* Looks among functions, modules and built-ins too. */
lks_object lks_look_up(lks_elaborator *e, const char *name);
lks_object lks_look_up_callee(lks_elaborator *e, const char *name);
lks_object lks_look_up_member(lks_elaborator *e, lks_object owner, const char *name);

/* unknown_names.c */
/* Such as "nn.dense(x, units, bias=...)". */
const char *lks_signature_text(lks_elaborator *e, const lks_function *function);
_Noreturn void lks_refuse_name(lks_elaborator *e, const char *name, bool called);
_Noreturn void lks_refuse_member(lks_elaborator *e, lks_object owner, const char *name);
/* Raises if it is like np.sum, and the program has no `np` of its own. */
void lks_refuse_foreign_member(lks_elaborator *e, const lks_expression *member);

/* warnings.c: these add to the module's `warnings`, and refuse nothing. */
void lks_warn(lks_elaborator *e, const char *text);
/* When a step is complete, and when all are. */
void lks_review_rebindings(lks_elaborator *e);
void lks_review_training(lks_module *module);

/* definitions.c */
lks_object lks_definition_value(lks_elaborator *e, lks_unit *unit, lks_definition *definition);

/* expression.c */
lks_object lks_evaluate(lks_elaborator *e, const lks_expression *x);
/* Leaves a variable unread. */
lks_object lks_evaluate_place(lks_elaborator *e, const lks_expression *x);
/* Gives a compile-time bool or a bool scalar. */
lks_object lks_evaluate_condition(lks_elaborator *e, const lks_expression *x);

/* call.c */
lks_object lks_evaluate_call(lks_elaborator *e, const lks_expression *call);
/* What the call gives each parameter of a signature that is like a built-in's. */
const lks_object *lks_evaluate_arguments(lks_elaborator *e, const lks_function *signature, const lks_expression *call);
/* With an argument for each parameter. The names of its variables begin with `scope`. */
lks_object lks_call_with(lks_elaborator *e, const lks_function *function, const char *scope, lks_object *arguments);

/* composites.c: executes the body of the frame's function, whose parameters are bound. `title` is as in "nn.dense". */
void lks_execute_composite(lks_elaborator *e, const char *title);

/* statement.c */
void lks_execute(lks_elaborator *e, const lks_statements *block);
/* Binds `names` to each item of `sequence` in turn, and calls `body`. */
void lks_unroll(lks_elaborator *e, const lks_expression *names, const lks_expression *sequence,
                void (*body)(lks_elaborator *e, const void *context), const void *context);

/* annotation.c */
/* Whether a dimension in a type is a name that nothing has bound. */
bool lks_is_new_size(lks_elaborator *e, const lks_expression *dim);
void lks_require_dense(lks_elaborator *e, const lks_annotation *annotation);
lks_type lks_annotated_type(lks_elaborator *e, const lks_annotation *annotation);
/* The value as a tensor of the stated type, if there is one. A new name in the type is bound to that size. */
lks_object lks_check_annotation(lks_elaborator *e, const char *name, const lks_annotation *annotation, lks_object x);

/* branches.c */
void lks_run_time_if(lks_elaborator *e, const lks_statement *s, lks_value *condition);
lks_object lks_run_time_choice(lks_elaborator *e, const lks_expression *choice, lks_value *condition);

/* loops.c */
void lks_run_time_loop(lks_elaborator *e, const lks_statement *s);

/* variables.c */
lks_object lks_declare_variable(lks_elaborator *e, const lks_statement *s);
lks_object lks_variable_named(lks_elaborator *e, const char *name);
/* The variable that `x` is, or was read from; else -1. */
int lks_variable_of(const lks_elaborator *e, lks_object x);
/* A variable's present value, and anything else as it is. */
lks_object lks_read(lks_elaborator *e, lks_object x);
void lks_store(lks_elaborator *e, int variable, lks_object x);
int lks_param_count(const lks_module *module);
/* Has the step elaborated again if more params are declared. */
void lks_depend_on_params(lks_elaborator *e);

/* initializer.c: a graph of its own that computes `value`, for the variable of this name. */
lks_graph *lks_extract_initializer(lks_elaborator *e, const char *name, lks_value *value);

/* step.c */
void lks_elaborate_step(lks_elaborator *e, const lks_function *function);
/* The graph parameter for this feed, which is added if it is new. */
lks_value *lks_feed_value(lks_elaborator *e, lks_feed feed);
/* The operands that stand for a sparse input in the sparse ops. */
enum { LKS_SPARSE_PARTS = 3 };
void lks_sparse_parts(lks_elaborator *e, int input, lks_value **parts);

#endif
