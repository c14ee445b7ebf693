/* Rules for tables so much longer than their lookups that only the touched rows are read or updated. */
#include "tests/end_to_end/random/writer.h"

enum { ELEMENTS = 10000, MOST_IDS = 40 };

static const char *rate(writer *w) {
    return w->wild && one_in(w, 3) ? ONE_OF(w, "inf", "nan", "0.0") : ONE_OF(w, "0.1", "f32(batch % 3) / 8");
}

static void write_optimizer(writer *w, const char *set) {
    static const char *const optimizers[][2] = {{"sgd", ""},
                                                {"sgd", ", 0.9"},
                                                {"adagrad", ""},
                                                {"adagrad", ", eps=0"},
                                                {"lazy_adam", ", eps=0.01"},
                                                {"lazy_adam", ", eps=0.01, weight_decay=0.1"}};
    const char *const *optimizer = optimizers[draw(w, LKS_COUNT(optimizers))];
    if (one_in(w, 3)) set = TEXT("optim.clip_by_global_norm(%s, 0.5)", set);
    const char *call =
        TEXT("optim.%s(%s, %s%s, name=\"%s\")", optimizer[0], set, rate(w), optimizer[1], new_name(w, "optimizer"));
    write_line(w, "%s", one_in(w, 3) ? TEXT("if %s { %s }", condition(w), call) : call);
    end_statement(w);
}

term write_one_hot_product(writer *w, term x) {
    x = as_float(w, x);
    const int classes = 256 + draw(w, 9);
    const lks_type table = {x.type.dtype, 2, {lks_fixed(classes), lks_fixed(2 + draw(w, 3))}};
    const lks_type ids = {LKS_I32, 1, {lks_fixed(64 + draw(w, 9))}};
    const char *hot =
        TEXT("one_hot(%s - 2, %d, %s)", indices(w, ids, lks_fixed(classes + 4)), classes, lks_dtype_text(x.type.dtype));
    return TERM(lks_with_dim(table, 0, ids.dims[0]), "%s @ (%s + %s)", hot, weights(w, table),
                fitted(w, x, table).text);
}

term write_table_training(writer *w, term x) {
    if (w->depth > 0 || w->mentioned.items[0]->per_replica) return NO_TERM;
    const bool was_mirrored_only = w->mirrored_only;
    w->mirrored_only = true;
    x = as_float(w, x);
    const int width = 1 + draw(w, one_in(w, 2) ? 3 : 20);
    const char *table = new_name(w, "table"), *dtype = lks_dtype_text(x.type.dtype), *total = "0";
    lks_append(&w->variables, "param %s = %s(uniform([%d, %d]) - 0.5)\n", table, dtype, 2 * ELEMENTS / width, width);
    const term scale = named(w, fitted(w, x, lks_scalar_type(x.type.dtype)));
    for (int lookups = 1 + draw(w, 3); lookups > 0; lookups--) {
        lks_type ids = {LKS_I32, 1 + draw(w, 2), {lks_symbolic(LKS_BATCH), lks_fixed(1 + draw(w, 3))}};
        if (one_in(w, 4)) ids.dims[0] = lks_fixed(1 + draw(w, 5));
        const char *spread = TEXT("%s * %d", indices(w, ids, lks_fixed(1 + draw(w, MOST_IDS))), 1 + draw(w, 20));
        total = TEXT("%s + mean(sin(take(%s, %s) + %s))", total, table, spread, scale.text);
    }
    const term loss = named(w, (term){total, scale.type});
    write_optimizer(w, TEXT("grads(%s, only=\"%s\")", loss.text, table));
    w->mirrored_only = was_mirrored_only;
    return mention(w, w->reach.items[w->reach.count - 1]);
}
