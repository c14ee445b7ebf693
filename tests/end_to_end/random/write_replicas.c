/* Rules for the ops that can tell replicas apart. */
#include "tests/end_to_end/random/writer.h"

/* The axis that `local` or `sharded` would convert, if it is the only one of its kind; else -1. */
static int row_axis(const lks_type *type, lks_symbol symbol) {
    const int axis = lks_find_axis(type, symbol);
    if (axis < 0 || type->dims[axis].offset != 0) return -1;
    const lks_type rest = lks_remove_axis(*type, axis);
    return lks_is_fixed(&rest) ? axis : -1;
}

static term convert_rows(writer *w, term x, int axis) {
    const bool splits = x.type.dims[axis].symbol == LKS_BATCH;
    x.type.dims[axis].symbol = splits ? LKS_LOCAL_BATCH : LKS_BATCH;
    return TERM(x.type, "%s(%s)", splits ? "local" : "sharded", x.text);
}

/* The result is mirrored or sharded, whatever it was computed from. */
static term joined(writer *w, term x) {
    binding *b = bind_term(w, x);
    b->per_replica = false;
    return mention(w, b);
}

static term write_collective(writer *w, term x) {
    const int count = w->trial->on->replicas;
    const lks_type copies = lks_insert_axis(x.type, 0, lks_fixed(count));
    if (one_in(w, 4) && fits(w, &copies)) return joined(w, TERM(copies, "all_gather(%s)", x.text));
    if (one_in(w, 4)) return joined(w, TERM(x.type, "broadcast(%s, %d %% num_replicas())", x.text, draw(w, count)));
    const char *op = x.type.dtype == LKS_BOOL || one_in(w, 3) ? ONE_OF(w, "max", "min") : "sum";
    return joined(
        w, TERM(x.type, "all_reduce(%s, \"%s\")", x.text, lks_is_float(x.type.dtype) && one_in(w, 4) ? "mean" : op));
}

term write_replica_op(writer *w, term x) {
    if (!w->replica_ops) return NO_TERM;
    const int whole = row_axis(&x.type, LKS_BATCH), own = row_axis(&x.type, LKS_LOCAL_BATCH);
    const bool differs = w->mentioned.items[0]->per_replica;
    if (own >= 0 && !w->divergent && one_in(w, 2)) return joined(w, convert_rows(w, x, own));
    if (!w->divergent && (differs || one_in(w, 6))) return write_collective(w, fitted(w, x, fixed_part(x.type)));
    w->per_replica = true;
    if (whole >= 0 && !one_in(w, 4)) return convert_rows(w, x, whole);
    x = as_number(w, x);
    return TERM(x.type, "%s %s %s(replica_id() %% 3)", x.text, ONE_OF(w, "+", "*"), lks_dtype_text(x.type.dtype));
}

/* Replica ops, used so that their number cancels out. Their gradients are thus held to the one-device result too. */
term write_own_work(writer *w, term x) {
    if (w->replica_ops || w->trial->exact || (x.type.dtype != LKS_F32 && x.type.dtype != LKS_F64)) return NO_TERM;
    const int axis = row_axis(&x.type, LKS_BATCH);
    if (axis < 0 && !lks_is_fixed(&x.type)) return NO_TERM;
    x = named(w, x);
    const char *scale = named(w, (term){operand(w, lks_scalar_type(x.type.dtype)), lks_scalar_type(x.type.dtype)}).text;
    if (axis >= 0 && one_in(w, 2)) return TERM(x.type, "sharded(local(%s) * %s)", x.text, scale);
    if (axis >= 0)
        return TERM(lks_remove_axis(x.type, axis), "all_reduce(sum(local(%s) * %s, %d))", x.text, scale, axis);
    /* The other replicas' gradients are 0, but 0 times infinity is not, so their number would show. */
    if (w->wild) return TERM(x.type, "%s * %s", x.text, scale);
    /* Each replica makes another number of trips, and only the first one's count. */
    const char *own = new_name(w, "own"), *t = new_name(w, "t");
    write_line(w, "%s = -%s", own, x.text);
    write_line(w, "for %s in -1..replica_id() { %s = where(%s < 0, %s * %s, %s) }", t, own, t, x.text, scale, own);
    return TERM(x.type, "all_reduce(where(replica_id() == 0, %s, 0))", own);
}
