#include "backends/cuda/writer.h"

#include <inttypes.h>
#include <math.h>

int lks_most_shared_bytes(int capability) {
    if (capability < LKS_TENSOR_CORE_CAPABILITY) return 64 << 10;
    if (capability == 80) return 163 << 10;
    return (capability == 90 || capability == 100 ? 227 : 99) << 10;
}

const char *lks_cuda_size(lks_arena *arena, lks_dim dim) {
    if (!dim.symbol) return lks_format(arena, "%" PRId64, dim.offset);
    return lks_format(arena, "%" PRId64 " * call.%s + %" PRId64, dim.scale, lks_symbol_text(dim.symbol), dim.offset);
}

static void start_part(lks_cuda_writer *w) {
    w->block = (lks_cuda_block){0};
    w->text = (lks_text){.arena = w->arena};
    w->walk = lks_start_walk(w->arena, w->kernel->pool->count);
    w->depth = w->lanes = w->width = 1;
    w->vector_axis = -1;
    w->lane_axes = 0;
    w->wide_state = false;
    w->active = w->lane_on = NULL;
}

lks_cuda_writer lks_cuda_begin(lks_arena *arena, const lks_kernel *kernel, const bool *aligned) {
    lks_cuda_writer w = {.arena = arena,
                         .kernel = kernel,
                         .aligned = aligned,
                         .exprs = lks_kernel_exprs(kernel),
                         .numbers = LKS_NEW(arena, int, kernel->pool->count)};
    const double most =
        fmax(lks_point_count(kernel, lks_axis_set(kernel, true)), lks_point_count(kernel, lks_axis_set(kernel, false)));
    w.counter_type = most <= INT32_MAX ? "u32" : "u64";
    for (int i = 0; i < w.exprs.count; i++) w.numbers[w.exprs.items[i]->id] = i;
    start_part(&w);
    return w;
}

void lks_cuda_end_part(lks_cuda_writer *w, int64_t blocks) {
    LKS_PUSH(w->arena, w->parts.list,
             (lks_cuda_part){.body = w->text.chars, .blocks = blocks > 1 ? (int)blocks : 1, .block = w->block});
    start_part(w);
}

static void write_line(lks_cuda_writer *w, const char *format, va_list args, const char *end) {
    lks_append(&w->text, "%*s", 2 * w->depth, "");
    lks_append_list(&w->text, format, args);
    lks_append(&w->text, "%s\n", end);
}

void lks_cuda_line(lks_cuda_writer *w, const char *format, ...) {
    va_list args;
    va_start(args, format);
    write_line(w, format, args, "");
    va_end(args);
}

void lks_cuda_open(lks_cuda_writer *w, const char *format, ...) {
    va_list args;
    va_start(args, format);
    write_line(w, format, args, " {");
    va_end(args);
    w->depth++;
    lks_enter_scope(&w->walk, NULL);
}

void lks_cuda_close(lks_cuda_writer *w) {
    lks_leave_scope(&w->walk);
    w->depth--;
    lks_cuda_line(w, "}");
}

void lks_cuda_close_lambda(lks_cuda_writer *w) {
    lks_cuda_close(w);
    w->text.length--;
    lks_append(&w->text, ";\n");
}

static const char *steps_of(lks_cuda_writer *w, int axis) {
    const lks_expr extent = w->kernel->axes[axis].extent;
    const int step = axis == w->vector_axis ? w->width : 1;
    if (extent->op == LKS_EXPR_CONSTANT) return TEXT("%" PRId64, extent->number / step);
    return TEXT(step > 1 ? "((%s)%s / %d)" : "(%s)%s", w->counter_type, lks_cuda_value(w, extent), step);
}

const char *lks_cuda_count(lks_cuda_writer *w, uint32_t axes) {
    const char *count = TEXT("(%s)1", w->counter_type);
    for (int i = 0; i < w->kernel->axis_count; i++)
        if (axes & LKS_AXIS_BIT(i)) count = TEXT("%s * %s", count, steps_of(w, i));
    return count;
}

void lks_cuda_bind(lks_cuda_writer *w, uint32_t axes, const char *ordinal) {
    for (int i = w->kernel->axis_count; i-- > 0;) {
        if (!(axes & LKS_AXIS_BIT(i))) continue;
        const char *digit = ordinal, *type = w->kernel->axes[i].capacity < INT32_MAX ? "int" : "i64";
        if (axes & (LKS_AXIS_BIT(i) - 1)) {
            const char *base = steps_of(w, i);
            if (w->kernel->axes[i].size.symbol || w->kernel->axes[i].capacity == 0)
                base = TEXT("at_least_one(%s)", base);
            digit = TEXT("%s %% %s", ordinal, base);
            ordinal = TEXT("%s / %s", ordinal, base);
        }
        if (i == w->vector_axis) digit = TEXT("%s * %d + l %% %d", digit, w->width, w->width);
        if (w->lane_axes & LKS_AXIS_BIT(i))
            lks_cuda_line(w, "%s a%d[%d]; EACH(%d) a%d[l] = %s;", type, i, w->lanes, w->lanes, i, digit);
        else
            lks_cuda_line(w, "const %s a%d = %s;", type, i, digit);
    }
}
