/* A tile sums one run of the depth in its registers, and then adds that to the sums that it keeps in the scratch. A
 * long product adds those to its totals of f64 after every stretch, or if it has none adds each run to the totals. */
#include "backends/cpu/llvm/product.h"

/* A tile's place in the scratch. */
typedef struct {
    lks_ll corner;
    lks_dtype dtype;
} area;

static area kept_sums(const product *p, const tile_state *tile) {
    return (area){tile->kept, p->w->kernel->product->dtype};
}

static area totals(const product *p, const tile_state *tile) {
    return (area){totals_for(p, tile->kept), p->w->kernel->product->total_dtype};
}

/* Where the registers wait between blocks of the depth. The corner is NULL if every block ends a run. */
static area waiting_sums(const product *p, const tile_state *tile) {
    area waiting = kept_sums(p, tile);
    if (p->t->runs.axis >= 0) waiting.corner = p->t->runs.carried ? carried_for(p, tile->kept) : NULL;
    return waiting;
}

static LLVMTypeRef vector_in(const product *p, area a) {
    return lks_ll_vector(lks_ll_type(p->w, a.dtype), p->t->lanes);
}

static lks_ll read_vector(const product *p, area a, int i) {
    return lks_ll_load(p->w, vector_in(p, a), kept_vector(p, lks_ll_type(p->w, a.dtype), a.corner, i), NULL);
}

static void write_vector(const product *p, area a, int i, lks_ll value) {
    lks_ll_store(p->w, value, kept_vector(p, lks_ll_type(p->w, a.dtype), a.corner, i), NULL);
}

static lks_ll vector_plus(const product *p, area a, int i, lks_ll added) {
    lks_ll args[] = {read_vector(p, a, i), LLVMBuildFPCast(p->w->b, added, vector_in(p, a), "")};
    return lks_emit_arithmetic(p->w, LKS_EXPR_ADD, a.dtype, args);
}

static void clear(const product *p, const tile_state *tile, area a) {
    for (int i = 0; i < tile->count; i++) write_vector(p, a, i, LLVMConstNull(vector_in(p, a)));
}

void lks_resume_tile(const product *p, const tile_state *tile) {
    lks_writer *w = p->w;
    const area waiting = waiting_sums(p, tile);
    lks_clear_sums(p, tile);
    LLVMBasicBlockRef begun = lks_begin_if(w, LLVMBuildIsNull(w->b, p->depth_begin, ""));
    if (p->t->runs.axis >= 0) clear(p, tile, totals(p, tile));
    if (p->order->stretch) clear(p, tile, kept_sums(p, tile));
    begun = lks_begin_else(w, begun);
    for (int i = 0; i < tile->count && p->order->depth_block && waiting.corner; i++)
        LLVMBuildStore(w->b, read_vector(p, waiting, i), tile->sums[i]);
    lks_end_if(w, begun);
}

void lks_pause_tile(const product *p, const tile_state *tile) {
    const area waiting = waiting_sums(p, tile);
    for (int i = 0; i < tile->count && p->order->depth_block && waiting.corner; i++)
        write_vector(p, waiting, i, LLVMBuildLoad2(p->w->b, p->vector, tile->sums[i], ""));
}

void lks_total_tile(const product *p, const tile_state *tile) {
    const area kept = kept_sums(p, tile), all = totals(p, tile);
    for (int i = 0; i < tile->count && p->t->runs.axis >= 0; i++) {
        lks_ll total = p->order->stretch ? vector_plus(p, all, i, read_vector(p, kept, i)) : read_vector(p, all, i);
        LLVMBuildStore(p->w->b, LLVMBuildFPCast(p->w->b, total, p->vector, ""), tile->sums[i]);
    }
}

tile_run lks_begin_runs(const product *p, const tile_state *tile, int level) {
    lks_writer *w = p->w;
    const lks_tile_runs *runs = &p->t->runs;
    tile_run run = {.passed = number(p, 0), .all = extent(p, p->depth_axes[0])};
    for (int i = 0; i < level; i++) {
        lks_ll items = extent(p, p->depth_axes[i + 1]);
        run.passed = LLVMBuildNSWMul(w->b, lks_ll_add(w, run.passed, w->counters[p->depth_axes[i]]), items, "");
        run.all = LLVMBuildNSWMul(w->b, run.all, items, "");
    }
    lks_ll begin = depth_begin(p, runs->axis), end = depth_end(p, runs->axis), length = number(p, runs->length);
    /* The counter is where the run began, which may be before the loop does. */
    lks_ll taken = runs->straddle ? LLVMBuildURem(w->b, lks_ll_add(w, run.passed, begin), length, "") : number(p, 0);
    run.loop = lks_begin_loop(w, lks_ll_sub(w, begin, taken), end, runs->length);
    run.begin = run.loop.counter;
    if (runs->straddle)
        run.begin = pick(p, lks_ll_less(w, run.begin, begin), begin, run.begin);
    else
        lks_clear_sums(p, tile);
    run.end = lks_ll_min(w, lks_ll_add(w, run.loop.counter, length), end);
    return run;
}

/* It is rare, so it is a loop. */
static void end_stretch(const product *p, const tile_state *tile) {
    lks_writer *w = p->w;
    const lks_ll_loop row = lks_begin_loop(w, number(p, 0), number(p, tile->rows), 1);
    const tile_state one = {
        .kept = lks_ll_advance(w, p->element, tile->kept, lks_ll_scale(w, row.counter, p->t->kept_stride)),
        .count = p->t->vectors};
    const area kept = kept_sums(p, &one), all = totals(p, &one);
    for (int i = 0; i < one.count; i++) write_vector(p, all, i, vector_plus(p, all, i, read_vector(p, kept, i)));
    clear(p, &one, kept);
    lks_end_loop(w, &row);
}

/* `reached` counts the items of the runs so far. */
static void end_run(const product *p, const tile_state *tile, lks_ll reached) {
    lks_writer *w = p->w;
    const area to = p->order->stretch ? kept_sums(p, tile) : totals(p, tile);
    lks_settle_sums(p, tile);
    for (int i = 0; i < tile->count; i++)
        write_vector(p, to, i, vector_plus(p, to, i, LLVMBuildLoad2(w->b, p->vector, tile->sums[i], "")));
    if (!p->order->stretch) return;
    lks_ll items = number(p, p->order->stretch / p->order->runs.length * p->t->runs.length);
    LLVMBasicBlockRef within = lks_begin_if(w, LLVMBuildIsNull(w->b, LLVMBuildURem(w->b, reached, items, ""), ""));
    end_stretch(p, tile);
    lks_end_if(w, within);
}

void lks_end_runs(const product *p, const tile_state *tile, const tile_run *run) {
    lks_writer *w = p->w;
    lks_ll reached = lks_ll_add(w, run->passed, lks_ll_add(w, run->loop.counter, number(p, p->t->runs.length)));
    if (p->t->runs.straddle) {
        lks_ll here = lks_ll_add(w, run->passed, run->end);
        LLVMBasicBlockRef goes_on =
            lks_begin_if(w, LLVMBuildICmp(w->b, LLVMIntEQ, here, lks_ll_min(w, reached, run->all), ""));
        end_run(p, tile, reached);
        lks_clear_sums(p, tile);
        lks_end_if(w, goes_on);
    } else {
        end_run(p, tile, reached);
    }
    lks_end_loop(w, &run->loop);
}
