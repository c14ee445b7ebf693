/* A kernel as text: what `--emit kernels` shows, and the key of its code in the cache. */
#include "backends/kernel/index.h"
#include "backends/kernel/kernel.h"
#include "backends/kernel/walk.h"

#include <inttypes.h>

typedef struct {
    lks_walk walk;
    const lks_kernel *kernel;
    lks_text *text;
    int count;
} printer;

static const char *name_of(printer *p, lks_expr x);

static const void *print_expr(void *context, lks_expr x, void *landing) {
    (void)landing;
    printer *p = context;
    lks_text *text = p->text;
    for (int i = 0; i < x->count; i++) name_of(p, x->args[i]);
    const char *name = lks_format(text->arena, "e%d", p->count++);
    lks_append(text, "  %s: %s = %s", name, lks_dtype_text(x->dtype), lks_primitives[x->op].text);
    const int place = lks_place_in_table(p->kernel, x);
    if (place >= 0)
        lks_append(text, " table[%d]", place);
    else if (x->op == LKS_EXPR_CONSTANT && x->dtype >= LKS_F32)
        lks_append(text, " %a", lks_real_of(x));
    else if (x->op == LKS_EXPR_CALL)
        lks_append(text, " %s", lks_function_text(p->kernel->pool, (lks_math_function)x->number));
    else if ((!lks_is_computed(x) && x->op != LKS_EXPR_INDEX) || x->op == LKS_EXPR_ESTIMATE)
        lks_append(text, " %" PRId64, x->number);
    if (x->axes & LKS_RUNNING_BIT && (x->count == 0 || x->op == LKS_EXPR_LOAD)) lks_append(text, " running");
    if (lks_is_division(x) && !lks_divides_in_32_bits(x)) lks_append(text, " wide");
    for (int i = 0; i < x->count; i++) {
        if (x->factors) lks_append(text, " + %" PRId64 " *", x->factors[i]);
        lks_append(text, " %s", name_of(p, x->args[i]));
    }
    lks_append(text, "\n");
    return name;
}

static const char *name_of(printer *p, lks_expr x) {
    return lks_walk_to(&p->walk, x, print_expr, p);
}

void lks_print_kernel(lks_text *text, const lks_kernel *kernel) {
    printer p = {.walk = lks_start_walk(text->arena, kernel->pool->count), .kernel = kernel, .text = text};
    const lks_expr_list exprs = lks_kernel_exprs(kernel);
    for (int i = 0; i < exprs.count; i++) name_of(&p, exprs.items[i]);
    for (int i = 0; i < kernel->axis_count; i++)
        lks_append(text, "  axis %d: %s, extent %s\n", i, kernel->axes[i].inner ? "inner" : "outer",
                   name_of(&p, kernel->axes[i].extent));
    for (int i = 0; i < kernel->accumulators.count; i++) {
        const lks_accumulator *a = &kernel->accumulators.items[i];
        lks_append(text, "  sweep %d: accumulator %d starts %s, takes %s, merges %s\n", a->sweep, i,
                   name_of(&p, a->start), name_of(&p, a->item), name_of(&p, a->merge));
    }
    for (int i = 0; i < kernel->stores.count; i++) {
        const lks_kernel_store *store = &kernel->stores.items[i];
        if (store->sweep < kernel->sweep_count)
            lks_append(text, "  sweep %d:", store->sweep);
        else
            lks_append(text, "  last:");
        lks_append(text, " buffer %d at %s = %s\n", store->buffer, name_of(&p, store->offset),
                   name_of(&p, store->value));
    }
    if (kernel->pool->exact) lks_append(text, "  exact\n");
    if (kernel->tabled.count > 0) lks_append(text, "  the table is buffer %d\n", kernel->buffers.count);
    if (kernel->check)
        lks_append(text, "  fails if %s, with %s\n", name_of(&p, kernel->fails), name_of(&p, kernel->culprit));
}
