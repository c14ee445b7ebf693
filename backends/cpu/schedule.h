/* How a kernel's loops are laid on a CPU's vectors, caches and threads. Every choice comes from a rough count of
 * cycles at the capacity, so the same program always gets the same schedule; any schedule is right for any size. */
#ifndef LKS_BACKENDS_CPU_SCHEDULE_H
#define LKS_BACKENDS_CPU_SCHEDULE_H

#include "backends/kernel/product.h"
#include "executable/cpu.h"

/* A factor's next block, as runs of cache lines `stride` elements apart. There are none if it is not prefetched. */
typedef struct lks_lookahead {
    int64_t runs, lines, stride, runs_per_tile;
} lks_lookahead;

typedef struct lks_stream_access {
    lks_access access;
    bool writes; /* so other cores must give up their copies; where misses are slow, it was slower to ask that */
} lks_stream_access;

/* The instruction that a tile is made of. Using it on all the tile's sums is a step. */
typedef struct lks_multiplier {
    lks_bf16_unit unit; /* none for an FMA */
    lks_dtype dtype;    /* in which it takes the factors */
    int terms;          /* of the depth's last axis, in one step */
    int group;          /* so many of a column's terms must be neighbours */
    int rows;           /* a tile has a multiple of this; above 1, both factors must be packed */
    double (*step_cycles)(const lks_cpu *cpu, int rows, int vectors); /* infinite if the registers are too few */
} lks_multiplier;

/* A copy of a factor in the scratch, as [tile or strip, inner axes..., column or row, group]. The last inner axis
 * counts groups of its terms. */
typedef struct lks_packing {
    int group;                           /* 0 if the factor is read in place */
    int depth_axis;                      /* the inner axis along which packing reads, or -1 for the factor's own */
    int64_t strides[LKS_MAX_AXES], size; /* in terms: along the inner axes, and of a tile or strip */
    int64_t offset;                      /* in bytes */
} lks_packing;

/* Where a tile's loops meet the ends of the order's runs. */
typedef struct lks_tile_runs {
    int axis;       /* -1 if there are none */
    int64_t length; /* in items of the axis, each with all of the later axes */
    bool straddle;  /* a run may go on past the end of that axis's loop */
    bool carried;   /* and so past the end of a block of the depth, while its sums wait in the scratch */
} lks_tile_runs;

/* A product as tiles of `rows` by `vectors` registers. The left factor's elements are broadcast. The right one is
 * read in vectors, one cached panel of tiles and one block of the depth at a time. Packing only copies or widens. */
typedef struct lks_tiling {
    lks_multiplier multiplier;
    const lks_product_operand *left, *right;
    lks_packing packed_left, packed_right;
    lks_lookahead next_left, next_right;
    lks_tile_runs runs;
    int row_axis, column_axis; /* the first is -1 if the left factor has no outer axis of its own */
    uint32_t row_axes;         /* the product's other row axes */
    uint32_t batch_axes;       /* the rest of the outer axes */
    int lanes, rows, vectors, unroll;
    bool uneven; /* some tiles have one row fewer, so that none is computed twice */
    int64_t panel_tiles;
    int packed_strips;                   /* the rows of tiles whose left factor is packed at a time, or 0 */
    LKS_LIST(lks_stream_access) streams; /* what the epilogue reads or writes that is worth prefetching */
    int64_t paced;                       /* if not 0, a tile's prefetches are spread over this many trips of its loop */
    bool fetches_sums;                   /* those of the next strip, from the last block of the depth */
    int64_t kept_strips;                 /* if not 0, only so many go through the blocks of the depth together */
    int64_t kept_stride;                 /* between the rows of a strip's sums */
    bool direct;                         /* the epilogue takes each tile from the registers */
    bool by_rows;                        /* the epilogue's vectors run along the rows */
    int64_t sums_offset, transpose_offset; /* in the scratch, after the packed factors */
    int64_t totals_offset, carried_offset; /* they are laid out as the sums are */
} lks_tiling;

/* Whether each column has its own left factor, as each channel of a depthwise convolution has. That is then read in
 * vectors too, and in place. */
static inline bool lks_is_lanewise(const lks_tiling *t) {
    return t->left->strides[t->column_axis] != 0;
}

/* Whether memory has the right factor's terms in the multiplier's groups already. */
static inline bool lks_lies_in_groups(const lks_kernel *kernel, const lks_tiling *t) {
    const int last = lks_last_axis(kernel->product->depth_axes), group = t->multiplier.group;
    return group > 1 && t->right->strides[last] == 1 && t->right->strides[t->column_axis] == group &&
           lks_extent_divides(&kernel->axes[last], group);
}

/* What a tile of a skinny product does for so many `rows`. */
typedef enum lks_skinny_form {
    LKS_SKINNY_TERMS,  /* adds `streams` terms to each vector of the band's sums */
    LKS_SKINNY_DOTS,   /* takes `streams` dot products, whose lanes are those of the sum's order */
    LKS_SKINNY_SQUARES /* transposes `streams` vectors of columns, a square at a time, for an order without lanes */
} lks_skinny_form;

/* A product of a few rows, a band of its columns at a time. */
typedef struct lks_skinny {
    const lks_product *product; /* whose left factor has the few rows */
    lks_skinny_form form;
    int column_axis, depth_axis;
    int lanes, rows, streams;
    int64_t band;
    int64_t ahead;                                 /* the right factor is prefetched so many streams on */
    int64_t stretches_offset, totals_offset;       /* in the scratch, after the sums */
    int64_t tail_offset, left_offset, left_stride; /* for squares: copies of the columns' last terms, and of the rows */
} lks_skinny;

/* A costly f32 that one sweep leaves in the scratch, a row at a time, for the later ones. */
typedef struct lks_stash {
    lks_expr value;
    int sweep;
    int64_t offset;
} lks_stash;

typedef struct lks_schedule {
    const lks_kernel *kernel;
    const lks_cpu *cpu;
    double cycles; /* on one thread */
    lks_thread_set threads;
    lks_sum_order order;    /* what follows agrees with it */
    int vector_axis, width; /* -1 and 1 for scalar code; for a tiling, those of its epilogue */
    bool peels_tail;        /* only the last vector has a mask, in a second copy of the loop's body */
    int split_axis;         /* what the threads divide, or -1 */
    bool stealable;         /* a share is divided further, into LKS_PIECES that other threads may take */
    int band;               /* if not 0, the sweep takes this much of the vector axis at each inner point */
    lks_tiling *tiling;     /* NULL for plain loops */
    lks_skinny *skinny;     /* or this takes their place */
    LKS_LIST(lks_stash) stashes;
    int64_t scratch_bytes; /* for each thread */
} lks_schedule;

enum { LKS_MAX_VECTOR_BYTES = 512 }; /* of the widest access: 64 lanes of 8 bytes */

/* For one thread. */
lks_schedule lks_schedule_kernel(const lks_kernel *kernel, const lks_cpu *cpu);
/* Shares the work among as many of the `available` threads as it is worth, and at least `least` if it divides. */
void lks_share_work(lks_schedule *schedule, lks_thread_set available, int least);
/* After that, where other threads may be idle while it runs. */
void lks_allow_stealing(lks_schedule *schedule);
/* With the kernel's text, all that decides its code. */
void lks_print_schedule(lks_text *text, const lks_schedule *schedule);

/* For tiling.c: the cycles that `exprs` and the stores take for one vector along `axis`, and the width worth taking. */
double lks_vector_cost(const lks_schedule *schedule, lks_expr_list exprs, int axis);
int lks_unroll_for(double cost);

/* For tiling.c, and a product whose factors are in memory. */
lks_multiplier lks_choose_multiplier(const lks_kernel *kernel, const lks_cpu *cpu);
/* For schedule.c: fills in a tiling if the kernel is a product that has one. Then blocks it for the threads. */
void lks_choose_tiles(lks_schedule *schedule);
void lks_choose_blocks(lks_schedule *schedule);
/* The same two for a product of a few rows. The first gives whether it is one. */
bool lks_choose_skinny(lks_schedule *schedule);
void lks_choose_skinny_bands(lks_schedule *schedule);
/* For tiling.c: the most terms in a block of the depth, if the rows are so few that tiles should stream the matrix; or
 * 0. */
int64_t lks_streamed_depth(const lks_kernel *kernel, uint32_t row_axes, int column_axis, lks_dtype matrix);
/* For schedule.c, once the work is shared. */
void lks_choose_stashes(lks_schedule *schedule);
/* For tiling.c: the bytes of the second-level cache that a panel may take, if so many `rows` use it. */
int64_t lks_panel_budget(const lks_schedule *schedule, double rows);
/* For tiling.c. `depth` is a block's. */
void lks_choose_prefetches(lks_schedule *schedule, int64_t depth, double strips);

#endif
