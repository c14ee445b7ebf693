/* A fused step as one flat program, with a place for every tensor. It is for one group: a GPU, or CPU devices that
 * share memory, all of whose threads run it. */
#ifndef LKS_BACKENDS_PLAN_PLAN_H
#define LKS_BACKENDS_PLAN_PLAN_H

#include "backends/cpu/schedule.h"
#include "executable/extent.h"
#include "executable/program.h"
#include "executable/target.h"

typedef struct lks_live_range lks_live_range;

/* Memory that holds one range after another. */
typedef struct lks_slot {
    lks_space space;
    int index;        /* of a feed, variable or output */
    const void *data; /* of a constant */
    int64_t offset, bytes;
    /* A replica finds its own part this much further on, for each replica and for each row before it. */
    int64_t replica_stride, row_stride;
    struct lks_slot *whole;        /* if it is a replica's window on a gathered tensor; that one has the offset */
    const struct lks_slot *window; /* if it is a gathered tensor */
    bool within_group;             /* a window on the parts of this group alone */
    bool carried;                  /* by a parallel loop */
    bool read_only, used;
    LKS_LIST(lks_live_range *) ranges;
} lks_slot;

/* A tensor from its one definition to its last use. Instructions of one point act as if all at once. */
struct lks_live_range {
    lks_type type;
    lks_slot *slot;
    const lks_value *value; /* may be NULL */
    int born, dies;
    int hole_begin, hole_end; /* between these it is dead: the branch that runs instead of the one that needs it */
    const struct lks_region *region;
    const lks_kernel *kernel; /* that computes it, as result number `result`; or NULL */
    int result;
    const lks_live_range *source; /* what it is a copy of, or NULL */
    bool undefined, divergent;
};

typedef enum lks_wait { LKS_WAIT_NONE, LKS_WAIT_DEVICE, LKS_WAIT_GROUP } lks_wait;

typedef struct lks_instruction {
    lks_action action;
    lks_wait wait; /* the barrier before it */
    lks_thread_set threads;
    LKS_LIST(lks_live_range *) operands;
    int written;        /* the first operands */
    int first_argument; /* where its ranges' addresses are in a thread's table */
    int partner;        /* of a FOR, WHILE or IF: its ELSE or END; of an ELSE: its END */
    int code;           /* of a launch: its number among the plan's distinct kernels */
    bool awaited_later; /* an exchange may go on until the next AWAIT */
    bool alone;         /* of a loop: only a device's first thread runs it */
    bool parallel;      /* of a FOR: its `threads` claim its trips */
    int in_parallel;    /* it is in such a loop, of so many threads; each runs it as if it were the only one */
    bool inlined;       /* it is in a loop whose scalars stay in registers */
    const lks_kernel *kernel;
    const lks_schedule *schedule; /* on a CPU */
    const lks_node *node;
} lks_instruction;

typedef struct lks_code {
    const lks_schedule *schedule;
    const char *text;
} lks_code;

typedef struct lks_plan_options {
    lks_device_kind kind;
    lks_cpu cpu;
    int64_t capacity, trips;
    lks_named_sizes named;
    int replicas; /* of the module's, those in this group */
    int threads;  /* in each CPU device */
    bool profile;
    bool own_rows;  /* the feeds may lack the rows of other groups */
    bool lone_rank; /* as the target says */
} lks_plan_options;

typedef struct lks_plan {
    lks_arena *arena;
    lks_plan_options options;
    lks_sizes capacity;
    int replicas, all_replicas;
    LKS_LIST(lks_instruction) instructions;
    LKS_LIST(lks_code) codes;
    LKS_LIST(lks_launch) launches;
    LKS_LIST(lks_slot *) slots;
    int argument_count, collectives;
    bool inlines, exact;
    int last_check; /* the point after which the call can't fail */
    int64_t private_bytes, shared_bytes, trip_bytes, counter_bytes, scratch_bytes;
} lks_plan;

/* `graph` is fused. Raises on `arena`, which owns the plan. */
lks_plan *lks_make_plan(lks_arena *arena, const lks_graph *graph, const lks_plan_options *options);

/* All that decides the code of the function that runs the instructions. With `places`, where each tensor lies too. */
void lks_print_plan(lks_text *text, const lks_plan *plan, bool places);

/* All that the runtime needs of it, but for the code and what only a GPU has. */
lks_device_program lks_export_plan(const lks_plan *plan);

bool lks_slots_overlap(const lks_slot *a, const lks_slot *b);
/* Whether one writes memory that the other touches. */
bool lks_instructions_conflict(const lks_instruction *earlier, const lks_instruction *later);

/* The steps of lks_make_plan, in order. */
void lks_flatten(lks_plan *plan, const lks_graph *graph);
void lks_coalesce(lks_plan *plan);
void lks_place_slots(lks_plan *plan);
void lks_insert_awaits(lks_plan *plan);
void lks_settle_parallel_loops(lks_plan *plan);
void lks_find_small_loops(lks_plan *plan);
void lks_insert_barriers(lks_plan *plan);
void lks_describe_launches(lks_plan *plan);
void lks_find_codes(lks_plan *plan);

#endif
