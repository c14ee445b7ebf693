/* A scatter of many items as the launches of scatter.cuh. Its inner points are the items. The outer axes on which
 * their ids depend tell lists apart, which are each sorted by themselves, and the other outer axes are the columns. */
#include "backends/cuda/layout.h"
#include "backends/cuda/sort.h"
#include "support/parts.h"

#include <inttypes.h>
#include <math.h>

enum { SLICE = 16 }; /* the most columns that a block adds up together, as in scatter.cuh */

/* Chosen, not tuned. */
enum {
    FEW_ITEMS = 128, /* which plain loops take sooner than they are sorted */
    RUN = 32,        /* a thread's terms at each level of a tree */
    EXACT_RUN = 128, /* those after which a block takes a segment over */
    OWNING_BLOCKS = 256,
    ENTRIES_PER_OWNER = 64
};

typedef struct {
    lks_cuda_writer *w;
    lks_access access;
    lks_expr value, before, item; /* `before` is NULL if the items replace what is there */
    /* The terms of the offset that differ between items, and so make the id. */
    lks_expr_list terms;
    LKS_LIST(int64_t) factors;
    double least_id, ids;
    uint32_t inner, list_axes, column_axes;
    int vector_axis, lanes;
    int64_t lists, items, columns; /* at the capacity */
    const char *type, *count_type;
} scatter;

static bool find_addition(scatter *s) {
    const lks_expr_list parts = lks_parts_of(s->w->kernel->pool, s->value);
    for (int i = 0; i < parts.count; i++) {
        const lks_expr x = parts.items[i];
        if (x->op == LKS_EXPR_LOAD && x->number == s->access.buffer) s->before = x;
        if (x->op == LKS_EXPR_ADD && (x->args[0] == s->before || x->args[1] == s->before))
            s->item = x->args[x->args[0] == s->before];
    }
    if (!s->before) s->item = s->value;
    return s->item != NULL;
}

static void find_id(scatter *s) {
    const lks_expr offset = s->access.offset;
    const bool linear = offset->op == LKS_EXPR_LINEAR;
    for (int i = 0; i < (linear ? offset->count : 1); i++) {
        const lks_expr term = linear ? offset->args[i] : offset;
        if (!(term->axes & s->inner)) continue;
        LKS_PUSH(s->w->arena, s->terms, term);
        LKS_PUSH(s->w->arena, s->factors, linear ? offset->factors[i] : 1);
        s->list_axes |= term->axes & lks_axis_set(s->w->kernel, false);
    }
    if (s->terms.count == 1) s->factors.items[0] = 1;
    s->ids = 1;
    for (int i = 0; i < s->terms.count; i++) {
        const double factor = (double)s->factors.items[i];
        const double low = factor * (double)s->terms.items[i]->low, high = factor * (double)s->terms.items[i]->high;
        s->least_id += fmin(low, high);
        s->ids += fabs(high - low);
    }
}

static void find_columns(scatter *s) {
    const lks_kernel *kernel = s->w->kernel;
    const lks_thread_layout layout = lks_lay_out_threads(s->w);
    s->column_axes = lks_axis_set(kernel, false) & ~s->list_axes;
    const bool packed = layout.vector_axis >= 0 && s->column_axes & LKS_AXIS_BIT(layout.vector_axis) &&
                        lks_cuda_is_packed(s->w, s->access, layout.vector_axis, layout.width);
    s->vector_axis = packed ? layout.vector_axis : -1;
    s->lanes = packed ? layout.width : 1;
    s->lists = (int64_t)lks_point_count(kernel, s->list_axes);
    s->items = (int64_t)kernel->sum.terms;
    s->columns = (int64_t)lks_point_count(kernel, s->column_axes) / s->lanes;
    s->count_type = (double)s->lists * (double)s->items * (double)s->columns <= INT32_MAX ? "u32" : "u64";
}

static void use_lanes(const scatter *s, bool wide) {
    lks_cuda_writer *w = s->w;
    w->vector_axis = wide ? s->vector_axis : -1;
    w->width = w->lanes = wide ? s->lanes : 1;
    w->lane_axes = w->vector_axis < 0 ? 0 : LKS_AXIS_BIT(w->vector_axis);
}

static const char *id_text(const scatter *s) {
    lks_cuda_writer *w = s->w;
    const char *id = TEXT("%" PRId64 "LL", -(int64_t)s->least_id);
    for (int i = 0; i < s->terms.count; i++)
        id = TEXT("%s + %" PRId64 "LL * %s", id, s->factors.items[i], lks_cuda_value(w, s->terms.items[i]));
    return TEXT("(u32)(%s)", id);
}

static void bind_outer(const scatter *s) {
    use_lanes(s, true);
    lks_cuda_bind(s->w, s->list_axes, "list");
    lks_cuda_bind(s->w, s->column_axes, "column");
}

static const char *outer_parameters(const scatter *s) {
    return lks_format(s->w->arena, "%s list, %s column", s->count_type, s->count_type);
}

static void define_place(const scatter *s, const char *parameters) {
    lks_cuda_writer *w = s->w;
    lks_cuda_open(w, "const auto place = [&](%s, u64 item)", parameters);
    bind_outer(s);
    if (s->terms.count == 1)
        lks_cuda_define(w, s->terms.items[0], TEXT("sorting::key_of(item) + %" PRId64 "LL", (int64_t)s->least_id));
    else
        lks_cuda_bind(w, s->inner, "sorting::place_of(item)");
    const char *address = lks_cuda_address(w, s->access);
    if (s->lanes > 1) lks_cuda_line(w, "const int l = 0;");
    lks_cuda_line(w, "return %s;", address);
    lks_cuda_close_lambda(w);
}

static void end_term(const scatter *s) {
    lks_cuda_line(s->w, "EACH(%d) to[l] = %s;", s->lanes, lks_cuda_value(s->w, s->item));
    lks_cuda_close_lambda(s->w);
}

static void define_term(const scatter *s) {
    lks_cuda_open(s->w, "const auto term = [&](%s, u32 i, %s *to)", outer_parameters(s), s->type);
    bind_outer(s);
    lks_cuda_bind(s->w, s->inner, "i");
    end_term(s);
}

static void define_add(const scatter *s) {
    lks_cuda_writer *w = s->w;
    use_lanes(s, false);
    lks_cuda_open(w, "const auto add = [](%s total, %s next) -> %s", s->type, s->type, s->type);
    lks_remember(&w->walk, s->before, "total");
    lks_remember(&w->walk, s->item, "next");
    lks_cuda_line(w, "return %s;", lks_cuda_value(w, s->value));
    lks_cuda_close_lambda(w);
}

/* In a scope of its own, since the lambdas that follow may give an extent's expression another meaning. */
static void define_count(const scatter *s, const char *name, uint32_t axes) {
    lks_cuda_writer *w = s->w;
    use_lanes(s, true);
    lks_cuda_open(w, "const auto %s = [&]", name);
    lks_cuda_line(w, "return %s;", lks_cuda_count(w, axes));
    lks_cuda_close_lambda(w);
}

static const char *take_text(lks_cuda_writer *w) {
    const char *text = w->text.chars;
    w->text = (lks_text){.arena = w->arena};
    return text;
}

static void sort_items(const scatter *s) {
    lks_cuda_writer *w = s->w;
    lks_cuda_rows rows = {.count = s->lists, .length = s->items, .keep = s->items};
    define_count(s, "count_lists", s->list_axes);
    define_count(s, "count_items", s->inner);
    lks_cuda_line(w, "const u64 rows = count_lists();");
    lks_cuda_line(w, "const u32 length = count_items();");
    rows.sizes = take_text(w);
    use_lanes(s, false);
    lks_cuda_open(w, "const auto get = [&](%s list, u32 i)", s->count_type);
    lks_cuda_bind(w, s->list_axes, "list");
    lks_cuda_bind(w, s->inner, "i");
    lks_cuda_line(w, "return sorting::item_of(%s, i);", id_text(s));
    lks_cuda_close_lambda(w);
    rows.get = take_text(w);
    lks_cuda_sort_rows(w->arena, &rows, &w->parts);
}

static void begin_part(const scatter *s) {
    define_count(s, "count_lists", s->list_axes);
    define_count(s, "count_items", s->inner);
    define_count(s, "count_columns", s->column_axes);
    lks_cuda_line(s->w,
                  "const scattering::Lists<%s> all = {(u64 *)call.scratch, %" PRId64
                  ", (u32)count_items(), (%s)count_lists(), (%s)count_columns()};",
                  s->count_type, s->items, s->count_type, s->count_type);
    define_place(s, outer_parameters(s));
    if (s->before) define_add(s);
}

static void end_part(const scatter *s, int64_t threads) {
    lks_cuda_end_part(s->w, (int64_t)fmin(LKS_MOST_BLOCKS, ceil((double)threads / LKS_BLOCK_THREADS)));
}

static void set_last(const scatter *s) {
    begin_part(s);
    define_term(s);
    lks_cuda_line(s->w, "scattering::set_last<%s, %d>(block, blocks, all, place, term);", s->type, s->lanes);
    end_part(s, s->lists * s->items * s->columns);
}

static void add_first_level(const scatter *s, int run, const char *sums) {
    begin_part(s);
    define_term(s);
    lks_cuda_line(s->w, "scattering::add_runs<%s, %d>(block, blocks, all, %d, 0, %s, place, term, add);", s->type,
                  s->lanes, run, sums);
    end_part(s, s->lists * s->items * s->columns);
}

static int slice_of(const scatter *s) {
    return lks_power_of_2((double)s->columns, SLICE);
}

static void add_in_order(const scatter *s) {
    add_first_level(s, EXACT_RUN, lks_format(s->w->arena, "(%s *)0", s->type));
    begin_part(s);
    define_term(s);
    lks_cuda_line(s->w, "scattering::finish_segments<%s, %d, %d>(block, blocks, all, %d, place, term, add);", s->type,
                  s->lanes, slice_of(s), EXACT_RUN);
    end_part(s, s->lists * lks_divide_up(s->items, EXACT_RUN) * lks_divide_up(s->columns, SLICE) * LKS_BLOCK_THREADS);
}

static int64_t aligned_bytes(int64_t bytes) {
    return lks_divide_up(bytes, LKS_ACCESS_BYTES) * LKS_ACCESS_BYTES;
}

/* The levels take turns at two arrays of sums, which follow the sorted items. The upper ones are one kernel. */
static void add_by_tree(const scatter *s) {
    lks_cuda_writer *w = s->w;
    const int64_t runs = lks_divide_up(s->items, RUN),
                  start = aligned_bytes(s->lists * s->items * (int64_t)sizeof(uint64_t));
    const int64_t bytes =
        aligned_bytes(s->lists * runs * s->columns * s->lanes * (int64_t)lks_dtype_bytes(s->value->dtype));
    const int first_launch = w->parts.list.count;
    add_first_level(s, RUN, TEXT("(%s *)(call.scratch + %" PRId64 ")", s->type, start));
    for (int64_t terms = runs; terms > 1; terms = lks_divide_up(terms, RUN)) {
        begin_part(s);
        lks_cuda_line(w, "const int level = call.launch - %d;", first_launch);
        lks_cuda_line(w,
                      "const auto sums = [&](int of) { return (%s *)(call.scratch + %" PRId64 " + of %% 2 * %" PRId64
                      "LL); };",
                      s->type, start, bytes);
        lks_cuda_open(w, "const auto term = [&](%s, u32 i, %s *to)", outer_parameters(s), s->type);
        lks_cuda_line(
            w, "load<%d>(to, sums(level - 1) + (((u64)list * %" PRId64 " + i) * all.columns + column) * %d, true);",
            s->lanes, runs, s->lanes);
        lks_cuda_close_lambda(w);
        lks_cuda_line(w, "scattering::add_runs<%s, %d>(block, blocks, all, %d, level, sums(level), place, term, add);",
                      s->type, s->lanes, RUN);
        end_part(s, s->lists * terms * s->columns);
    }
    const int64_t sorting = w->parts.scratch_bytes;
    if (sorting < start + 2 * bytes) w->parts.scratch_bytes = start + 2 * bytes;
    w->parts.cost.extra_bytes += 2 * (double)(bytes - (w->parts.scratch_bytes - sorting));
}

static void bind_entry(const scatter *s, int entries) {
    lks_cuda_bind(s->w, s->inner & ~LKS_AXIS_BIT(entries), "row");
    lks_cuda_line(s->w, "const i64 a%d = entry;", entries);
}

/* An odd number of owners shares out ids that have a stride too. */
static void add_entries(const scatter *s, int entries) {
    lks_cuda_writer *w = s->w;
    const uint32_t row_axes = s->inner & ~LKS_AXIS_BIT(entries);
    const int64_t slices = lks_divide_up(s->columns, SLICE);
    const double useful = fmin(s->ids, (double)s->items / ENTRIES_PER_OWNER);
    const int owners = (int)fmin(useful, OWNING_BLOCKS / fmax(1, (double)slices)) | 1;
    define_count(s, "count_rows", row_axes);
    define_count(s, "count_columns", s->column_axes);
    lks_cuda_open(w, "const auto length = [&](u32 row) -> i64");
    lks_cuda_bind(w, row_axes, "row");
    lks_cuda_line(w, "return %s;", lks_cuda_value(w, w->kernel->axes[entries].extent));
    lks_cuda_close_lambda(w);
    lks_cuda_open(w, "const auto id = [&](u32 row, u32 entry)");
    bind_entry(s, entries);
    lks_cuda_line(w, "return %s;", id_text(s));
    lks_cuda_close_lambda(w);
    define_place(s, "u32 column");
    lks_cuda_open(w, "const auto term = [&](u32 column, u32 row, u32 entry, %s *to)", s->type);
    bind_outer(s);
    bind_entry(s, entries);
    end_term(s);
    define_add(s);
    lks_cuda_line(
        w,
        "scattering::add_entries<%s, %d, %d, %d>(block, count_rows(), count_columns(), length, id, place, term, add);",
        s->type, s->lanes, slice_of(s), owners);
    lks_cuda_end_part(w, owners * slices);
}

bool lks_cuda_scatter(lks_cuda_writer *w) {
    const lks_kernel *kernel = w->kernel;
    if (!kernel->ordered || kernel->accumulators.count > 0 || !kernel->sum.axes) return false;
    const lks_kernel_store *store = &kernel->stores.items[0];
    scatter s = {.w = w,
                 .access = {store->buffer, store->offset},
                 .value = store->value,
                 .inner = kernel->sum.axes,
                 .type = lks_cuda_type(store->value->dtype)};
    find_id(&s);
    if (!find_addition(&s) || s.ids > UINT32_MAX || kernel->sum.terms > INT32_MAX) return false;
    find_columns(&s);
    const int last = lks_last_axis(s.inner);
    if (kernel->axes[last].size.symbol == LKS_ENTRIES) {
        /* The rows of a dense copy share no place, so each is a thread's. */
        if (!s.before || s.terms.count != 1 || s.list_axes || kernel->axes[last].extent->axes & s.column_axes)
            return false;
        add_entries(&s, last);
        return true;
    }
    /* Lists that keep all threads busy need no sorting, unless a tree must bound the error of their sums. */
    const bool busy = s.lists * s.columns >= LKS_BUSY_THREADS && lks_total_type(LKS_F32, kernel->sum.terms) == LKS_F32;
    if (s.items <= FEW_ITEMS || busy) return false;
    sort_items(&s);
    (!s.before ? set_last : kernel->sum.exact && lks_is_float(s.value->dtype) ? add_in_order : add_by_tree)(&s);
    return true;
}
