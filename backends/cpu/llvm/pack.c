/* Copies a factor to the scratch, in the multiplier's type and order. Both factors are laid out alike: the items of a
 * tile are its columns, and those of a strip its rows. Items past the end hold anything, as their sums are never used,
 * but the terms that fill the last step are zeros. */
#include "backends/cpu/llvm/product.h"

#include "support/parts.h"

typedef struct {
    const lks_product_operand *factor;
    const lks_packing *packing;
    int axis;
    int64_t width; /* the items of a tile or strip */
} side;

static side right_side(const product *p) {
    return (side){p->t->right, &p->t->packed_right, p->t->column_axis, p->columns};
}

static side left_side(const product *p) {
    return (side){p->t->left, &p->t->packed_left, p->t->row_axis, p->t->rows};
}

static int64_t item_stride(const side *s) {
    return s->axis < 0 ? 0 : s->factor->strides[s->axis];
}

static bool fills(const product *p, int axis, int64_t unit) {
    return axis < 0 ? unit == 1 : lks_extent_divides(&p->w->kernel->axes[axis], unit);
}

/* How many from `start` are below `end`. */
static lks_ll count_before(const product *p, lks_ll start, lks_ll end) {
    return lks_ll_sub(p->w, end, lks_ll_min(p->w, start, end));
}

/* Where the first item has the loops' current depth, in the side's tile or strip number `position`. */
static lks_ll packed_address(const product *p, const side *s, lks_ll position) {
    lks_writer *w = p->w;
    lks_ll offset = lks_ll_scale(w, position, s->packing->size);
    for (int i = 0; i < p->depth_count; i++) {
        const int axis = p->depth_axes[i];
        lks_ll counter = i == 0 ? lks_ll_sub(w, w->counters[axis], p->depth_begin) : w->counters[axis];
        if (axis == last_depth_axis(p) && s->packing->group > p->t->multiplier.terms) {
            lks_ll in_group = LLVMBuildAnd(w->b, counter, number(p, s->packing->group - 1), "");
            offset = lks_ll_add(w, offset, in_group);
            counter = lks_ll_sub(w, counter, in_group);
        }
        offset = lks_ll_add(w, offset, lks_ll_scale(w, counter, s->packing->strides[axis]));
    }
    return lks_ll_advance(w, p->term, scratch_at(p, s->packing->offset), offset);
}

lks_ll lks_packed_right(const product *p, lks_ll tile) {
    const side s = right_side(p);
    return packed_address(p, &s, lks_ll_sub(p->w, tile, p->first_tile));
}

lks_ll lks_packed_left(const product *p, lks_ll strip) {
    const side s = left_side(p);
    return packed_address(p, &s, lks_ll_sub(p->w, strip, p->first_strip));
}

/* The first `count` lanes, or all for NULL; and then zeros. */
static lks_ll load_first(lks_writer *w, LLVMTypeRef type, lks_ll address, lks_ll count) {
    if (!count) return lks_ll_load(w, type, address, NULL);
    const int width = (int)LLVMGetVectorSize(type);
    if (w->schedule->cpu->cheap_masks) return lks_ll_load(w, type, address, lks_ll_first_lanes(w, count, width));
    lks_ll loaded = lks_ll_variable(w, type);
    LLVMBasicBlockRef other = lks_begin_if(w, lks_ll_less(w, count, lks_ll_index(w, width)));
    LLVMBuildStore(w->b, lks_ll_load(w, type, address, lks_ll_first_lanes(w, count, width)), loaded);
    other = lks_begin_else(w, other);
    LLVMBuildStore(w->b, lks_ll_load(w, type, address, NULL), loaded);
    lks_end_if(w, other);
    return LLVMBuildLoad2(w->b, type, loaded, "");
}

lks_ll lks_load_factor(const product *p, const lks_product_operand *factor, lks_ll address, int64_t stride, int width,
                       lks_ll count) {
    lks_writer *w = p->w;
    LLVMTypeRef element = lks_ll_type(w, factor->dtype);
    if (stride != 1) address = lks_ll_advance(w, element, address, lks_ll_ramp(w, w->i64, 0, stride, width));
    lks_ll loaded = load_first(w, lks_ll_vector(element, width), address, count);
    return lks_emit_cast(w, loaded, factor->dtype, p->t->multiplier.dtype);
}

lks_ll lks_interleave(lks_writer *w, lks_ll *vectors, int count) {
    for (; count > 1; count /= 2) {
        const int width = lks_ll_width(vectors[0]);
        lks_ll *picks = LKS_NEW(w->arena, lks_ll, 2LL * width);
        for (int i = 0; i < 2 * width; i++) picks[i] = LLVMConstInt(w->i32, (unsigned)(i / 2 + i % 2 * width), false);
        lks_ll order = LLVMConstVector(picks, 2U * (unsigned)width);
        for (int i = 0; i < count / 2; i++)
            vectors[i] = LLVMBuildShuffleVector(w->b, vectors[i], vectors[i + count / 2], order, "");
    }
    return vectors[0];
}

/* A square of registers, by swapping ever larger blocks. */
void lks_transpose_square(lks_writer *w, lks_ll *rows, int lanes) {
    lks_ll *picks = LKS_NEW(w->arena, lks_ll, lanes);
    for (int block = 1; block < lanes; block *= 2) {
        lks_ll orders[2];
        for (int k = 0; k < 2; k++) {
            for (int i = 0; i < lanes; i++)
                picks[i] = LLVMConstInt(w->i32, (unsigned)((i & block ? lanes + i - block : i) + k * block), false);
            orders[k] = LLVMConstVector(picks, (unsigned)lanes);
        }
        for (int i = 0; i < lanes; i++) {
            if (i & block) continue;
            lks_ll upper = rows[i], lower = rows[i + block];
            rows[i] = LLVMBuildShuffleVector(w->b, upper, lower, orders[0], "");
            rows[i + block] = LLVMBuildShuffleVector(w->b, upper, lower, orders[1], "");
        }
    }
}

/* A group of terms for `width` items from `item` on. */
static lks_ll read_group(const product *p, const side *s, lks_ll item, int width) {
    lks_writer *w = p->w;
    const int last = last_depth_axis(p), group = s->packing->group;
    const bool ragged = !fills(p, s->axis, s->width) || s->width % width != 0;
    lks_ll count = ragged ? count_before(p, item, extent(p, s->axis)) : NULL;
    lks_ll corner = in_factor(p, s->factor, factor_address(p, s->factor), lks_ll_scale(w, item, item_stride(s)));
    lks_ll *vectors = LKS_NEW(w->arena, lks_ll, group);
    for (int i = 0; i < group; i++) {
        lks_ll wanted = count;
        if (!fills(p, last, p->t->multiplier.terms)) {
            lks_ll exists = lks_ll_less(w, lks_ll_add(w, w->counters[last], number(p, i)), depth_end(p, last));
            wanted = pick(p, exists, count ? count : number(p, width), number(p, 0));
        }
        lks_ll from = in_factor(p, s->factor, corner, number(p, i * s->factor->strides[last]));
        vectors[i] = lks_load_factor(p, s->factor, from, item_stride(s), width, wanted);
    }
    return lks_interleave(w, vectors, group);
}

/* Reads vectors of items. Where one runs over the end of a strip, the next group replaces that part. */
static void pack_straight(const product *p, const side *s, lks_ll first, lks_ll end) {
    lks_writer *w = p->w;
    const int last = last_depth_axis(p), group = s->packing->group, terms = p->t->multiplier.terms;
    const int width = lks_power_of_2(s->width < 2 ? 2 : (double)s->width, p->t->lanes);
    lks_ll_loop loops[LKS_MAX_AXES];
    for (int i = 0; i + 1 < p->depth_count; i++) loops[i] = begin_depth(p, p->depth_axes[i], 1);
    lks_ll filled = lks_ll_scale(w, lks_ll_divide_up(w, depth_end(p, last), terms), terms);
    loops[p->depth_count - 1] = lks_begin_loop(w, depth_begin(p, last), filled, group);
    lks_bind_axis(w, last, loops[p->depth_count - 1].counter);
    const lks_ll_loop part = lks_begin_loop(w, first, end, 1);
    lks_ll packed = packed_address(p, s, lks_ll_sub(w, part.counter, first));
    for (int64_t i = 0; i < s->width; i += width) {
        lks_ll item = lks_ll_add(w, lks_ll_scale(w, part.counter, s->width), number(p, i));
        lks_ll_store(w, read_group(p, s, item, width), after_terms(p, packed, i * group), NULL);
    }
    lks_end_loop(w, &part);
    for (int i = p->depth_count; i-- > 0;) lks_end_loop(w, &loops[i]);
}

/* Reads a vector along the depth for as many items as it has groups, and transposes the groups. */
static void pack_along_depth(const product *p, const side *s, lks_ll first, lks_ll end) {
    lks_writer *w = p->w;
    const int along = s->packing->depth_axis, group = s->packing->group;
    const int term_bytes = (int)lks_dtype_bytes(p->t->multiplier.dtype);
    const int width = w->schedule->cpu->vector_bytes / term_bytes, items = width / group;
    const lks_ll_loop part = lks_begin_loop(w, first, end, 1);
    const lks_ll_loop item = lks_begin_loop(w, number(p, 0), number(p, s->width), items);
    lks_ll *offsets = LKS_NEW(w->arena, lks_ll, items), *vectors = LKS_NEW(w->arena, lks_ll, items);
    for (int i = 0; i < items; i++) {
        lks_ll at = lks_ll_add(w, lks_ll_add(w, lks_ll_scale(w, part.counter, s->width), item.counter), number(p, i));
        if (!fills(p, s->axis, s->width)) at = lks_ll_min(w, at, lks_ll_sub(w, extent(p, s->axis), number(p, 1)));
        offsets[i] = lks_ll_scale(w, at, item_stride(s));
    }
    lks_ll_loop loops[LKS_MAX_AXES];
    int open = 0;
    for (int i = 0; i < p->depth_count; i++)
        if (p->depth_axes[i] != along) loops[open++] = begin_depth(p, p->depth_axes[i], 1);
    loops[open++] = begin_depth(p, along, width);
    lks_ll count = fills(p, along, width) ? NULL : count_before(p, w->counters[along], depth_end(p, along));
    lks_ll corner = factor_address(p, s->factor);
    LLVMTypeRef groups = lks_ll_vector(LLVMIntTypeInContext(w->context, (unsigned)(8 * group * term_bytes)), items);
    for (int i = 0; i < items; i++) {
        vectors[i] = lks_load_factor(p, s->factor, in_factor(p, s->factor, corner, offsets[i]), 1, width, count);
        if (items > 1 && group > 1) vectors[i] = LLVMBuildBitCast(w->b, vectors[i], groups, "");
    }
    lks_transpose_square(w, vectors, items);
    lks_ll packed = lks_ll_advance(w, p->term, packed_address(p, s, lks_ll_sub(w, part.counter, first)),
                                   lks_ll_scale(w, item.counter, group));
    for (int i = 0; i < items; i++)
        lks_ll_store(w, vectors[i], after_terms(p, packed, s->packing->strides[along] * group * i), NULL);
    while (open-- > 0) lks_end_loop(w, &loops[open]);
    lks_end_loop(w, &item);
    lks_end_loop(w, &part);
}

static void pack(const product *p, side s, lks_ll first, lks_ll end) {
    lks_open_scope(p->w);
    lks_bind_axis(p->w, s.axis, number(p, 0));
    (s.packing->depth_axis < 0 ? pack_straight : pack_along_depth)(p, &s, first, end);
    lks_close_scope(p->w);
}

void lks_pack_right(const product *p) {
    pack(p, right_side(p), p->first_tile, p->end_tile);
}

void lks_pack_left(const product *p, lks_ll row_tile) {
    pack(p, left_side(p), row_tile, lks_ll_add(p->w, row_tile, lks_ll_sub(p->w, p->end_strip, p->first_strip)));
}
