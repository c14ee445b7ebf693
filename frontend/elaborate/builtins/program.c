/* What a program can ask about itself at compile time. */
#include "frontend/elaborate/builtins/builtins.h"

#include <math.h>

LKS_BUILTIN(shape) {
    const lks_type type = lks_object_type(e, args[0]);
    lks_object sizes[LKS_MAX_RANK];
    for (int i = 0; i < type.rank; i++) sizes[i] = lks_of_size(type.dims[i]);
    return lks_of_list(e, sizes, type.rank);
}

LKS_BUILTIN(dtype) {
    return lks_of_dtype(args[0].kind == LKS_KIND_SPARSE ? lks_object_type(e, args[0]).dtype
                                                        : lks_to_tensor(e, args[0])->type.dtype);
}

LKS_BUILTIN(len) {
    if (lks_has_items(args[0])) return lks_of_integer(args[0].list.count);
    if (args[0].kind == LKS_KIND_STRING) return lks_of_integer(lks_characters(e, args[0].text).count);
    const lks_type type = lks_object_type(e, args[0]);
    if (type.rank == 0) lks_reject(e, "a scalar has no length; for the number of axes, write len(shape(x))");
    return lks_of_size(type.dims[0]);
}

static bool is_known_for_one_size(lks_elaborator *e, lks_object x) {
    for (int i = 0; x.kind == LKS_KIND_LIST && i < x.list.count; i++)
        if (!is_known_for_one_size(e, x.list.items[i])) return false;
    if (x.kind == LKS_KIND_QUANTITY) lks_specialise_for(e, x);
    return x.kind == LKS_KIND_LIST || lks_is_comparable(x) || lks_is_known(x);
}

LKS_BUILTIN(is_known) {
    if (lks_has_items(args[0])) lks_spend(e, args[0].list.total);
    return lks_of_bool(is_known_for_one_size(e, args[0]));
}

LKS_BUILTIN(integer) {
    const lks_object x = args[0];
    if (x.kind == LKS_KIND_INTEGER) return x;
    if (x.kind == LKS_KIND_BOOL) return lks_of_integer(x.truth);
    if (x.kind != LKS_KIND_FLOAT)
        lks_reject(e, "int takes a compile-time number, not %s; cast with i32(x)", lks_describe(e, x));
    if (!(fabs(x.number) < 0x1p63)) lks_reject(e, "%s does not fit in i64", lks_describe(e, x));
    return lks_of_integer((int64_t)x.number);
}

LKS_BUILTIN(name) {
    const int variable = lks_variable_of(e, args[0]);
    if (variable < 0) lks_reject(e, "only a variable has a full name, and this is %s", lks_describe(e, args[0]));
    return lks_of_string(e, e->module->variables.items[variable].name);
}

LKS_BUILTIN(variable) {
    return lks_variable_named(e, lks_to_string(e, args[0], "a variable's name"));
}

LKS_BUILTIN(assertion) {
    const char *message = args[1].kind == LKS_KIND_STRING ? args[1].text : lks_to_string(e, args[1], "`message`");
    if (!lks_to_bool(e, args[0], "an assertion is checked at compile time, so it")) lks_reject(e, "%s", message);
    return lks_none();
}

const lks_builtin lks_program_builtins[] = {
    {"shape", "x", .apply = shape},
    {"dtype", "x", .apply = dtype},
    {"len", "x", .apply = len},
    {"is_known", "x", .apply = is_known},
    {"int", "x", .apply = integer},
    {"name", "p", .apply = name},
    {"variable", "full_name", .apply = variable},
    {"assert", "condition, message=\"this assertion does not hold\"", .apply = assertion},
    {0},
};
