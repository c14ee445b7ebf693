/* Winograd's algorithm for convolutions of 3 by 3. The image is cut into tiles, and each tile and each filter is
 * transformed to its values at a few points. There the convolution is one matrix product for each point, and a last
 * transform gives the result. Tiles of 4 by 4 take 36 multiplications for the direct form's 144.
 *
 * A transform mixes a whole tile, so it would spread an infinity or a NaN, and it may overflow where the direct form
 * does not. Either way the result is not finite, and such elements are computed again, directly. */
#include "ir/loop.h"
#include "ir/rewrite.h"
#include "passes/analysis/frozen.h"
#include "passes/analysis/placement.h"
#include "passes/lower/expand.h"
#include "passes/lower/sum_rows.h"
#include "passes/lower/winograd_cost.h"
#include "passes/lower/winograd_matrices.h"
#include "support/parts.h"

#include <math.h>

enum { TAPS = LKS_WINOGRAD_TAPS };
enum { CHANNELS = 2, FILTERS = 3 }; /* the axes of a filter */

/* For caches of about 1 MiB for each core and a few more in common. None of these changes a result. */
enum {
    CACHED_BYTES = 4 << 20, /* of transformed filters, or of an image's transformed tiles */
    KEPT_BYTES = 12 << 20,  /* of frozen ones, which are transformed once; more would cost much memory for little */
    BLOCK_CHANNELS = 64,
    BAND_TILES = 32, /* enough uses of each transformed weight */
    LEAST_BAND_TILES = 16
};

static lks_value *transform(lks_builder *b, const lks_small_matrix *m, lks_value *x, lks_axes axes) {
    const int count = m->rows * m->columns;
    float *data = LKS_NEW(b->arena, float, count);
    for (int i = 0; i < count; i++) data[i] = (float)m->at[i / m->columns][i % m->columns];
    const lks_type type = {LKS_F32, 2, {lks_fixed(m->rows), lks_fixed(m->columns)}};
    return lks_emit(b, LKS_OP_TRANSFORM, x, NULL, NULL, &(lks_attrs){.type = type, .axes = axes, .data = data});
}

/* What goes through the transforms and the product at once: all images, a band of one, or a block of the filters.
 * Those give the same bits. In exact mode a filter's gradient may go by images, which is another sum. */
typedef enum { WHOLE, IN_BANDS, IN_BLOCKS, BY_IMAGES } division;

/* One of the three convolutions, on its way into the new graph. */
typedef struct {
    lks_builder *b;
    const lks_pass_options *options;
    lks_winograd_matrices algorithm;
    const lks_node *old;
    lks_op op;
    lks_attrs attrs;
    lks_value *operands[2];
    lks_axes order; /* in which a filter's gradient is wanted */
    int threads;    /* that share it */
    division division;
    const lks_row_part *part; /* of the images, if it goes by those */
} problem;

static double transformed_bytes(const problem *p, int64_t tiles) {
    return (double)tiles * p->algorithm.points * p->algorithm.points * sizeof(float);
}

static int64_t tiles_along(const problem *p, const lks_type *image, int axis) {
    return lks_divide_up(image->dims[axis].offset, p->algorithm.side);
}

/* Axes `first` and `first + 1` as one. */
static lks_value *merge_axes(lks_builder *b, lks_value *x, int first) {
    const lks_dim both = lks_fixed(x->type.dims[first].offset * x->type.dims[first + 1].offset);
    return lks_reshape(b, x, lks_with_dim(lks_remove_axis(x->type, first), first, both));
}

static lks_value *slice_at(lks_builder *b, lks_value *x, int axis, lks_value *start, int64_t size) {
    return lks_emit(b, LKS_OP_DYNAMIC_SLICE, x, start, NULL, &(lks_attrs){.axis = axis, .size = lks_fixed(size)});
}

/* Gives [image, tile, point, channel]. The image is padded to whole tiles. */
static lks_value *transform_tiles(const problem *p, const lks_small_matrix *m, lks_value *image) {
    lks_builder *b = p->b;
    for (int i = 2; i-- > 0;) image = lks_unfold_axis(b, image, 1 + i, m->columns, p->algorithm.side, 1);
    lks_value *points = transform(b, m, lks_transpose(b, image, LKS_AXES(0, 1, 3, 2, 4, 5)), LKS_AXES(3, 4));
    return merge_axes(b, merge_axes(b, points, 3), 1);
}

/* Gives [point, channel of the tiles, channel of the result]. The input's gradient is a convolution too, by the filter
 * turned round. A block is used only once, so it keeps its order in memory: a product's packing changes that faster. */
static lks_value *transform_filters(const problem *p) {
    lks_builder *b = p->b;
    lks_value *w = p->operands[1];
    const bool backward = p->op == LKS_OP_CONV_INPUT,
               filters_first = p->division == IN_BLOCKS ? lks_has_filters_first(w) : backward;
    if (filters_first) w = lks_move_axis(b, w, FILTERS, CHANNELS);
    for (int i = 0; i < 2 && backward; i++) w = lks_slice(b, w, i, lks_fixed(TAPS - 1), lks_fixed(TAPS), -1);
    /* Without a spare row, the points' matrices would often lie a power of two apart, and crowd the same cache sets. */
    const lks_dim rows = w->type.dims[2];
    w = transform(b, &p->algorithm.from_w, lks_place_on_axis(b, w, 2, 0, rows.offset + 1, 1), LKS_AXES(0, 1));
    w = lks_slice(b, merge_axes(b, w, 0), 1, lks_fixed(0), rows, 1);
    return filters_first == backward ? w : lks_move_axis(b, w, 2, 1);
}

/* For so many tiles down and across, which take `overlap` more pixels than their results have. */
static lks_value *pad_to_tiles(const problem *p, lks_value *image, const int64_t *before, const int64_t *tiles,
                               int overlap) {
    for (int i = 0; i < 2; i++)
        image = lks_place_on_axis(p->b, image, 1 + i, before[i], tiles[i] * p->algorithm.side + overlap, 1);
    return image;
}

static lks_value *multiply(lks_builder *b, lks_value *x, lks_axes x_labels, lks_value *y, lks_axes y_labels, int rank) {
    return lks_emit(b, LKS_OP_DOT, x, y, NULL,
                    &(lks_attrs){.axes = x_labels, .other_axes = y_labels, .rank = rank, .flag = true});
}

/* Gives [image, tile row, row, tile column, column, channel]. */
static lks_value *convolve_tiles(const problem *p, lks_value *padded, lks_value *filters) {
    enum { IMAGE, TILE, POINT, TO, FROM };
    lks_builder *b = p->b;
    const lks_winograd_matrices *a = &p->algorithm;
    lks_value *points = multiply(b, transform_tiles(p, &a->from_x, padded), LKS_AXES(IMAGE, TILE, POINT, FROM), filters,
                                 LKS_AXES(POINT, FROM, TO), TO + 1);
    const int64_t down = (padded->type.dims[1].offset - (TAPS - 1)) / a->side;
    points = lks_split_axis(b, lks_split_axis(b, points, POINT, a->points), TILE, down);
    return transform(b, &a->to_y, lks_transpose(b, points, LKS_AXES(0, 1, 3, 2, 4, 5)), LKS_AXES(2, 4));
}

/* Each trip is to put its part of `whole` in place. A mixed target's workers must meet to agree on a repair, which the
 * trips of a parallel loop can't. */
static lks_for begin_parts(const problem *p, lks_dim count, lks_type whole) {
    lks_builder *b = p->b;
    lks_value *empty = lks_empty(b, whole);
    return lks_begin_for(b, lks_integer(b, LKS_I32, 0), lks_size(b, count, LKS_I32),
                         (lks_attrs){.flag = !p->options->target.mixed}, (lks_values){.items = &empty, .count = 1});
}

static lks_value *end_parts(lks_builder *b, lks_for *loop, lks_value *part, int axis, lks_value *start) {
    loop->carried.items[0] =
        lks_emit(b, LKS_OP_UPDATE, loop->carried.items[0], part, start, &(lks_attrs){.axis = axis});
    return lks_end_for(b, loop).items[0];
}

/* As convolve_tiles, a `band` of rows of tiles at a time, on one thread. The result has an image for each band. */
static lks_value *convolve_bands(const problem *p, lks_value *padded, lks_value *filters, const int64_t *tiles,
                                 int64_t band) {
    lks_builder *b = p->b;
    const int64_t bands = tiles[0] / band, side = p->algorithm.side;
    const lks_dim *dims = p->attrs.type.dims;
    lks_type whole = {
        LKS_F32, 6, {{0}, lks_fixed(band), lks_fixed(side), lks_fixed(tiles[1]), lks_fixed(side), dims[3]}};
    lks_dim_multiply(dims[0], lks_fixed(bands), &whole.dims[0]);
    lks_for loop = begin_parts(p, whole.dims[0], whole);
    lks_value *image = slice_at(b, padded, 0, lks_with_number(b, LKS_OP_FLOOR_DIV, loop.counter, (double)bands), 1);
    lks_value *top = lks_with_number(b, LKS_OP_MUL, lks_with_number(b, LKS_OP_MOD, loop.counter, (double)bands),
                                     (double)(band * side));
    return end_parts(b, &loop, convolve_tiles(p, slice_at(b, image, 1, top, band * side + TAPS - 1), filters), 0,
                     loop.counter);
}

static lks_value *convolve_directly(lks_builder *b, const void *like, lks_value *x, lks_value *y) {
    const lks_node *conv = like;
    return lks_emit(b, conv->op, lks_widen(b, x), lks_widen(b, y), NULL, &conv->attrs);
}

/* `fast` where it is finite, and elsewhere the direct form, whose result has that `shape`. */
static lks_value *repair(const problem *p, lks_value *fast, lks_type shape) {
    lks_builder *b = p->b;
    lks_value *spoilt = lks_unary(b, LKS_OP_NOT, lks_unary(b, LKS_OP_ISFINITE, fast));
    lks_value *any = lks_reduce(b, LKS_OP_MAX, spoilt, lks_axis_range(0, fast->type.rank));
    lks_block *repaired = lks_begin_block(b);
    const lks_node like = {.op = p->op, .attrs = {.type = shape, .window = p->attrs.window}};
    lks_value *direct = p->part ? lks_add_rows(p->part, shape, convolve_directly, &like)
                                : convolve_directly(b, &like, p->operands[0], p->operands[1]);
    direct = lks_transpose(b, direct, p->order);
    lks_yield(b, lks_where(b, lks_unary(b, LKS_OP_ISFINITE, fast), fast, lks_reshape(b, direct, fast->type)));
    lks_end_block(b);
    lks_block *unchanged = lks_begin_block(b);
    lks_yield(b, fast);
    lks_end_block(b);
    return lks_reshape(b, lks_emit_control(b, LKS_OP_IF, &any, 1, repaired, unchanged)->results[0], direct->type);
}

static lks_value *solve_for_image(const problem *p) {
    lks_builder *b = p->b;
    int64_t before[2], tiles[2];
    for (int i = 0; i < 2; i++) {
        tiles[i] = tiles_along(p, &p->attrs.type, 1 + i);
        before[i] = p->op == LKS_OP_CONV ? p->attrs.window.before[i] : TAPS - 1 - p->attrs.window.before[i];
    }
    const int64_t band = p->division == IN_BANDS ? lks_even_part(tiles[0], BAND_TILES / tiles[1], 1) : 0;
    if (band) tiles[0] = lks_divide_up(tiles[0], band) * band;
    lks_value *padded = pad_to_tiles(p, p->operands[0], before, tiles, TAPS - 1);
    lks_value *filters = transform_filters(p);
    lks_type whole_tiles = lks_with_dtype(p->attrs.type, LKS_F32);
    for (int i = 0; i < 2; i++) whole_tiles.dims[1 + i] = lks_fixed(tiles[i] * p->algorithm.side);
    lks_value *image = repair(
        p, band ? convolve_bands(p, padded, filters, tiles, band) : convolve_tiles(p, padded, filters), whole_tiles);
    for (int i = 0; i < 2; i++) image = lks_slice(b, image, 1 + i, lks_fixed(0), p->attrs.type.dims[1 + i], 1);
    return image;
}

/* Which of a filter's axes its gradient's products have for rows. */
static int row_axis(const problem *p) {
    return lks_axes_find(&p->order, CHANNELS) < lks_axes_find(&p->order, FILTERS) ? CHANNELS : FILTERS;
}

/* Gives [point, row, column]. */
static lks_value *correlate_tiles(lks_builder *b, const void *context, lks_value *x, lks_value *y) {
    enum { POINT, ROW, COLUMN, IMAGE, TILE };
    const problem *p = context;
    const lks_winograd_matrices *a = &p->algorithm;
    const int64_t tiles[] = {tiles_along(p, &y->type, 1), tiles_along(p, &y->type, 2)};
    x = transform_tiles(p, &a->from_x, pad_to_tiles(p, x, p->attrs.window.before, tiles, TAPS - 1));
    y = transform_tiles(p, &a->from_y, pad_to_tiles(p, y, (int64_t[2]){0}, tiles, 0));
    const int channel = row_axis(p) == CHANNELS ? ROW : COLUMN, filter = ROW + COLUMN - channel;
    return multiply(b, x, LKS_AXES(IMAGE, TILE, POINT, channel), y, LKS_AXES(IMAGE, TILE, POINT, filter), COLUMN + 1);
}

/* Gives the filter, in the order that is wanted. */
static lks_value *filter_from(const problem *p, lks_value *points) {
    lks_builder *b = p->b;
    points = lks_move_axis(b, lks_split_axis(b, points, 0, p->algorithm.points), CHANNELS, row_axis(p));
    const int down = lks_axes_find(&p->order, 0), across = lks_axes_find(&p->order, 1);
    return transform(b, &p->algorithm.to_w, lks_transpose(b, points, p->order),
                     down < across ? LKS_AXES(down, across) : LKS_AXES(across, down));
}

/* Each part is repaired by itself, so that no replica needs another's images for that. */
static lks_value *solve_for_part(const lks_row_part *part, const void *context) {
    problem p = *(const problem *)context;
    const lks_dim *dims = p.attrs.type.dims, points = lks_fixed((int64_t)p.algorithm.points * p.algorithm.points);
    const lks_type type = {LKS_F32, 3, {points, dims[row_axis(&p)], dims[CHANNELS + FILTERS - row_axis(&p)]}};
    p.part = part;
    return repair(&p, filter_from(&p, lks_add_rows(part, type, correlate_tiles, &p)),
                  lks_with_dtype(p.attrs.type, LKS_F32));
}

static lks_value *solve_for_weights(const problem *p) {
    const lks_type shape = lks_with_dtype(p->attrs.type, LKS_F32);
    if (p->division != BY_IMAGES)
        return repair(p, filter_from(p, correlate_tiles(p->b, p, p->operands[0], p->operands[1])), shape);
    const lks_row_sum sum = {{p->operands[0], p->operands[1]},
                             .type = lks_pick_axes(&shape, p->order),
                             .of_part = solve_for_part,
                             .context = p};
    return lks_sum_rows(p->b, p->old, &sum, p->options);
}

static lks_value *solve(const problem *p) {
    lks_value *result = p->op == LKS_OP_CONV_WEIGHT ? solve_for_weights(p) : solve_for_image(p);
    return lks_cast(p->b, result, p->attrs.type.dtype);
}

/* A block of the result's channels at a time, on one thread, so that its transformed filters stay in the cache. What
 * the blocks have in common leaves the loop when that is simplified. */
static lks_value *solve_in_blocks(const problem *p) {
    lks_builder *b = p->b;
    const int64_t channels = p->attrs.type.dims[3].offset;
    lks_type whole = p->attrs.type;
    for (int i = 0; i < whole.rank; i++) whole.dims[i] = p->attrs.type.dims[p->order.at[i]];
    lks_for loop = begin_parts(p, lks_fixed(channels / BLOCK_CHANNELS), whole);
    lks_value *first = lks_with_number(b, LKS_OP_MUL, loop.counter, BLOCK_CHANNELS);
    problem block = *p;
    block.operands[1] =
        slice_at(b, p->operands[1], p->op == LKS_OP_CONV_INPUT ? CHANNELS : FILTERS, first, BLOCK_CHANNELS);
    block.attrs.type.dims[3] = lks_fixed(BLOCK_CHANNELS);
    return end_parts(b, &loop, solve(&block), lks_axes_find(&p->order, 3), first);
}

/* Filters go in blocks if they are too many for the cache, or if threads can divide them and they outnumber the tiles.
 */
static division choose_division(const problem *p, const lks_node *conv, bool is_frozen) {
    const lks_conv_types types = lks_types_of_conv(conv);
    const int64_t image_tiles = tiles_along(p, types.y, 1) * tiles_along(p, types.y, 2);
    const int64_t filters = types.w->dims[CHANNELS].offset * types.w->dims[FILTERS].offset;
    if (conv->op == LKS_OP_CONV_WEIGHT && lks_sums_by_rows(p->options, types.y->dims[0], image_tiles,
                                                           filters * p->algorithm.points * p->algorithm.points))
        return BY_IMAGES;
    if (p->options->target.has_gpu) return WHOLE;
    const lks_sizes sizes = lks_tuning_sizes(p->b->graph, p->options);
    const int64_t channels = p->attrs.type.dims[3].offset, images = lks_dim_size(types.y->dims[0], &sizes);
    const int64_t tiles = tiles_along(p, &p->attrs.type, 1) * tiles_along(p, &p->attrs.type, 2);
    const double filter_bytes = transformed_bytes(p, filters);
    if (filter_bytes > CACHED_BYTES || (p->threads > 1 && images * image_tiles < channels)) {
        const bool divides = channels % BLOCK_CHANNELS == 0 && channels / BLOCK_CHANNELS >= p->threads;
        return divides && !(is_frozen && filter_bytes <= KEPT_BYTES) ? IN_BLOCKS : WHOLE;
    }
    if (p->op == LKS_OP_CONV_WEIGHT || tiles < LEAST_BAND_TILES || types.y->dims[0].offset < 0) return WHOLE;
    /* A lone thread leaves small images to `slice_rows`, which takes them through other kernels as well. */
    const bool fits = transformed_bytes(p, tiles * (types.x->dims[3].offset + types.y->dims[3].offset)) <= CACHED_BYTES;
    return fits && p->threads == 1 ? WHOLE : IN_BANDS;
}

typedef struct {
    const lks_pass_options *options;
    const lks_constancy *constancy;
} context;

/* A filter's gradient that is transposed is made once more, in that order. The other goes if nothing uses it. */
static bool visit(lks_rewriter *r, const lks_node *node) {
    const context *c = r->context;
    const lks_pass_options *options = c->options;
    const bool transposes = node->op == LKS_OP_TRANSPOSE && lks_made_by(node->operands[0], LKS_OP_CONV_WEIGHT);
    const lks_node *conv = transposes ? node->operands[0]->node : node;
    const int side = lks_winograd_side(options, conv);
    if (!side) return false;
    const bool is_local = lks_find_axis(&conv->operands[0]->type, LKS_LOCAL_BATCH) >= 0;
    problem p = {.b = &r->b,
                 .options = options,
                 .algorithm = lks_winograd_matrices_for(side),
                 .old = conv,
                 .op = conv->op,
                 .attrs = conv->attrs,
                 .operands = {lks_mapped(r, conv->operands[0]), lks_mapped(r, conv->operands[1])},
                 .order = transposes ? node->attrs.axes : lks_axis_range(0, 4),
                 .threads =
                     (int)fmax(1, (double)options->target.cpu_threads / (is_local ? r->b.graph->module->replicas : 1))};
    p.division =
        choose_division(&p, conv, conv->op != LKS_OP_CONV_WEIGHT && c->constancy[conv->operands[1]->id] != LKS_VARYING);
    lks_bind(r, node->results[0], p.division == IN_BLOCKS ? solve_in_blocks(&p) : solve(&p));
    return true;
}

static bool gains(const lks_node *node, const void *options) {
    return lks_winograd_side(options, node) > 0;
}

lks_graph *lks_pass_winograd(const lks_graph *graph, const lks_pass_options *options) {
    if (!lks_any_node(graph->body, gains, options)) return (lks_graph *)graph;
    if (options->keeps_bits) lks_infer_placements(graph, LKS_STAGE_REPLICATED);
    lks_graph *result = lks_rewrite(graph, visit, &(context){options, lks_find_constancy(graph, NULL)});
    return options->keeps_bits ? lks_pass_remove_dead(result, options) : result;
}
