/* Finds the distinct kernels among a CPU's launches, so that each is compiled once. Those that differ only in some
 * numbers, as the trips of an unrolled loop do in their offsets, are one kernel too: it reads them from a table. */
#include "backends/plan/plan.h"

#include <string.h>

/* Launches whose kernels are alike but for those numbers. */
typedef struct {
    lks_expr_list numbers; /* the first one's */
    bool *varies;          /* by position among them */
    int code;
} family;

static bool *find_fixed(lks_arena *arena, const lks_kernel *kernel, lks_expr_list exprs) {
    bool *fixed = LKS_NEW(arena, bool, kernel->pool->count);
    /* The loops' code relies on their extents, and a division by a known number is far cheaper. */
    for (int i = 0; i < kernel->axis_count; i++) lks_collect(arena, kernel->axes[i].extent, fixed, &(lks_expr_list){0});
    for (int i = 0; i < exprs.count; i++)
        if (exprs.items[i]->op == LKS_EXPR_DIV || exprs.items[i]->op == LKS_EXPR_REM)
            fixed[exprs.items[i]->args[1]->id] = true;
    return fixed;
}

/* The expressions whose `number` may come from the table. */
static lks_expr_list find_numbers(lks_arena *arena, const lks_kernel *kernel) {
    const lks_expr_list exprs = lks_kernel_exprs(kernel);
    const bool *fixed = find_fixed(arena, kernel, exprs);
    lks_expr_list numbers = {0};
    for (int i = 0; i < exprs.count; i++) {
        const lks_expr x = exprs.items[i];
        if (!fixed[x->id] && (x->op == LKS_EXPR_LINEAR || (x->op == LKS_EXPR_CONSTANT && x->dtype != LKS_BOOL)))
            LKS_PUSH(arena, numbers, x);
    }
    return numbers;
}

static const char *text_with(lks_arena *arena, const lks_instruction *at, lks_expr_list tabled) {
    lks_kernel *kernel = (lks_kernel *)at->kernel;
    kernel->tabled = tabled;
    lks_text text = {.arena = arena};
    lks_print_kernel(&text, kernel);
    lks_print_schedule(&text, at->schedule);
    return text.chars;
}

static family *join_family(lks_arena *arena, lks_map *families, const lks_instruction *at, lks_expr_list numbers) {
    const char *text = text_with(arena, at, numbers);
    family *f = lks_map_get(families, text, strlen(text));
    if (!f) {
        f = lks_duplicate(arena, &(family){numbers, LKS_NEW(arena, bool, numbers.count), -1}, 1, sizeof *f);
        lks_map_put(families, text, strlen(text), f);
    }
    for (int k = 0; k < numbers.count; k++) f->varies[k] |= numbers.items[k]->number != f->numbers.items[k]->number;
    return f;
}

static void add_table(lks_arena *arena, lks_instruction *at, lks_expr_list tabled) {
    int64_t *numbers = LKS_NEW(arena, int64_t, tabled.count);
    for (int k = 0; k < tabled.count; k++) numbers[k] = tabled.items[k]->number;
    const lks_slot slot = {.space = LKS_SPACE_CONSTANT,
                           .data = numbers,
                           .bytes = tabled.count * (int64_t)sizeof *numbers,
                           .read_only = true};
    const lks_live_range range = {.type = lks_insert_axis(lks_scalar_type(LKS_I64), 0, lks_fixed(tabled.count)),
                                  .slot = lks_duplicate(arena, &slot, 1, sizeof slot)};
    LKS_PUSH(arena, at->operands, (lks_live_range *)lks_duplicate(arena, &range, 1, sizeof range));
}

static void give_code(lks_plan *plan, lks_instruction *at, family *f, lks_expr_list numbers) {
    lks_expr_list tabled = {0};
    for (int k = 0; k < numbers.count; k++)
        if (f->varies[k]) LKS_PUSH(plan->arena, tabled, numbers.items[k]);
    if (tabled.count > 0) add_table(plan->arena, at, tabled);
    if (f->code < 0) {
        f->code = plan->codes.count;
        LKS_PUSH(plan->arena, plan->codes, (lks_code){at->schedule, text_with(plan->arena, at, tabled)});
    }
    at->code = f->code;
}

void lks_find_codes(lks_plan *plan) {
    lks_instruction *all = plan->instructions.items;
    lks_map known = {.arena = plan->arena};
    family **families = LKS_NEW(plan->arena, family *, plan->instructions.count);
    lks_expr_list *numbers = LKS_NEW(plan->arena, lks_expr_list, plan->instructions.count);
    for (int i = 0; i < plan->instructions.count; i++) {
        if (!all[i].schedule) continue;
        if (!all[i].inlined) numbers[i] = find_numbers(plan->arena, all[i].kernel);
        families[i] = join_family(plan->arena, &known, &all[i], numbers[i]);
    }
    for (int i = 0; i < plan->instructions.count; i++)
        if (families[i]) give_code(plan, &all[i], families[i], numbers[i]);
}
