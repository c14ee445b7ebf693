#include "tests/end_to_end/random/writer.h"

#include <inttypes.h>

enum { MOST_AXES = 8 }; /* as the language has it */

int draw(writer *w, int64_t bound) {
    return (int)(scramble((uint64_t)w->trial->seed, w->draws++) % (uint64_t)bound);
}

bool one_in(writer *w, int odds) {
    return draw(w, odds) == 0;
}

lks_dtype draw_dtype(writer *w) {
    static const lks_dtype common[] = {LKS_BOOL, LKS_U8, LKS_I32, LKS_I32, LKS_I64, LKS_F32, LKS_F64};
    if (one_in(w, 2)) return w->real;
    return one_in(w, 12) ? (lks_dtype)(LKS_F16 + draw(w, 2)) : common[draw(w, LKS_COUNT(common))];
}

/* Small, or on or beside a multiple of some vector's or tile's width. */
static int64_t new_size(writer *w) {
    static const int edges[] = {8, 12, 16, 16, 24, 32, 32, 48, 64, 96, 128, 192, 256, 512, 1024};
    if (one_in(w, w->longest > 100 ? 4 : 2)) return one_in(w, 150) ? 0 : 1 + draw(w, 6);
    for (;;) {
        const int64_t size = edges[draw(w, LKS_COUNT(edges))] + (one_in(w, 3) ? 0 : draw(w, 5) - 2);
        if (size <= w->longest) return size;
    }
}

/* Sizes recur, since it is equal sizes that let the compiler mistake one axis for another. */
int64_t draw_size(writer *w) {
    int64_t *size = &w->sizes[draw(w, LKS_COUNT(w->sizes))];
    if (*size == 0 || one_in(w, 2)) *size = new_size(w);
    return *size;
}

lks_dim draw_dim(writer *w) {
    return one_in(w, 5) ? lks_symbolic(LKS_BATCH) : lks_fixed(draw_size(w));
}

lks_type draw_type(writer *w, lks_dtype dtype, bool with_batch) {
    static const int ranks[] = {0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5};
    for (;;) {
        lks_type type = {.dtype = dtype, .rank = ranks[draw(w, LKS_COUNT(ranks))]};
        const bool deep = one_in(w, 100);
        if (deep) type.rank = MOST_AXES - draw(w, 3);
        for (int i = 0; i < type.rank; i++) type.dims[i] = lks_fixed(deep ? 1 + draw(w, 3) : draw_size(w));
        if (with_batch && type.rank > 0) type.dims[0] = lks_symbolic(LKS_BATCH);
        /* Where there is room for large values, most are large. */
        if (fits(w, &type) && (largest_count(w, &type) * 40 >= w->most_elements || one_in(w, 4))) return type;
    }
}

int64_t largest_count(const writer *w, const lks_type *type) {
    const int64_t rows = trial_capacity(w->trial, w->trial->on);
    return lks_element_count(type, &(lks_sizes){.of = {[LKS_BATCH] = rows, [LKS_LOCAL_BATCH] = rows}});
}

lks_type fixed_part(lks_type type) {
    for (int i = type.rank; i-- > 0;)
        if (type.dims[i].symbol) type = lks_remove_axis(type, i);
    return type;
}

bool fits(const writer *w, const lks_type *type) {
    return type->rank >= 0 && type->rank <= MOST_AXES && largest_count(w, type) <= w->most_elements;
}

bool may_be_empty(lks_dim dim) {
    return lks_dim_size(dim, &(lks_sizes){.of[LKS_BATCH] = 1}) == 0;
}

const char *size_text(writer *w, lks_dim dim) {
    return dim.symbol ? TEXT("(%s)", lks_dim_text(w->arena, dim)) : TEXT("%" PRId64, dim.offset);
}

const char *shape_text(writer *w, const lks_type *type) {
    const char *text = "";
    for (int i = 0; i < type->rank; i++)
        text = TEXT("%s%s%s", text, i ? ", " : "", lks_dim_text(w->arena, type->dims[i]));
    return TEXT("[%s]", text);
}

const char *axes_text(writer *w, lks_axes axes) {
    lks_type as_sizes = {.rank = axes.count};
    for (int i = 0; i < axes.count; i++) as_sizes.dims[i] = lks_fixed(axes.at[i]);
    return shape_text(w, &as_sizes);
}

const char *new_name(writer *w, const char *prefix) {
    return TEXT("%s%d", prefix, w->names++);
}

void write_line(writer *w, const char *format, ...) {
    va_list args;
    va_start(args, format);
    lks_append(&w->body, "%*s", 2 + 2 * w->depth, "");
    lks_append_list(&w->body, format, args);
    lks_append(&w->body, "\n");
    va_end(args);
}

bool is_per_replica(const writer *w) {
    for (int i = 0; i < w->mentioned.count; i++)
        if (w->mentioned.items[i]->per_replica) return true;
    return w->per_replica;
}

binding end_statement(writer *w) {
    binding origin = {.per_replica = is_per_replica(w)};
    for (int i = 0; i < w->mentioned.count; i++) {
        binding *source = w->mentioned.items[i];
        source->used = true;
        origin.sources |= source->sources | source->bit;
    }
    w->mentioned.count = 0;
    w->per_replica = false;
    return origin;
}

binding *introduce(writer *w, binding b) {
    b.bit = UINT64_C(1) << w->names % 64;
    b.depth = w->depth;
    binding *kept = lks_duplicate(w->arena, &b, 1, sizeof b);
    LKS_PUSH(w->arena, w->reach, kept);
    return kept;
}

binding *bind_term(writer *w, term x) {
    binding b = end_statement(w);
    b.name = (term){new_name(w, "v"), x.type};
    write_line(w, "%s: %s = %s", b.name.text, lks_type_text(w->arena, &x.type), x.text);
    return introduce(w, b);
}

term mention(writer *w, binding *b) {
    LKS_PUSH(w->arena, w->mentioned, b);
    return b->name;
}

term named(writer *w, term x) {
    return mention(w, bind_term(w, x));
}
