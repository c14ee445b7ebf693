/* The commands that run nothing: check, compile, summary and devices. */
#include "print.h"
#include "session.h"

#include <stdio.h>
#include <string.h>

/* Named dimensions are bound by --input as they would be in a run. */
static lks_status open_and_bind(session *s) {
    int64_t batch = 0;
    TRY(flag_count(&s->args, "--batch", &batch, s->err));
    TRY(open_model(s, NULL));
    TRY(read_inputs(s));
    return s->step ? lks_model_prepare(s->model, s->step, NULL, (const char *[]){"compile=false", NULL}, s->err)
                   : LKS_OK;
}

lks_status command_check(session *s) {
    TRY(open_and_bind(s));
    TRY(lks_model_check(s->model, s->err));
    TRY(describe_model(s));
    if (s->json) {
        print_json(s->description);
        return LKS_OK;
    }
    const json_t *steps = json_object_get(s->description, "steps");
    printf("%s: ok%s", s->args.words[0], json_array_size(steps) == 0 ? ", but it has no step" : "");
    for (size_t i = 0; i < json_array_size(steps); i++)
        printf("%s%s", i ? ", " : ": ", text_at(json_array_get(steps, i), "name"));
    putchar('\n');
    return LKS_OK;
}

lks_status command_compile(session *s) {
    const char *stage = flag_value(&s->args, "--emit");
    if (!stage) return fail(s->err, LKS_MISUSE, "the stage is missing: give --emit STAGE, such as --emit fused");
    TRY(check_destinations(s));
    TRY(open_and_bind(s));
    char *text = NULL;
    const bool to_file = flag_value(&s->args, "--output");
    TRY(lks_model_emit(s->model, s->step, stage, s->args.options[TO_EMIT], to_file ? NULL : &text, s->err));
    if (text) fputs(text, stdout);
    lks_free(text);
    return LKS_OK;
}

static void print_variable(const json_t *variable, int name_width) {
    const json_t *shape = json_object_get(variable, "shape");
    printf("%-*s  %-6s ", name_width, text_at(variable, "name"),
           json_is_true(json_object_get(variable, "trained")) ? "param" : "state");
    int width = printf("%s", text_at(variable, "dtype"));
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        width += printf("%s%.0f%s", axis ? ", " : "[", json_number_value(json_array_get(shape, axis)),
                        axis + 1 == json_array_size(shape) ? "]" : "");
    printf("%*s %13s\n", width < 24 ? 24 - width : 0, "", with_commas((int64_t)number_at(variable, "elements")).text);
}

static void print_variables(const json_t *variables) {
    int name_width = (int)strlen("variable");
    double elements[2] = {0}, bytes[2] = {0}; /* by whether they are trained */
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const json_t *variable = json_array_get(variables, i);
        const int width = (int)strlen(text_at(variable, "name"));
        const bool trained = json_is_true(json_object_get(variable, "trained"));
        if (width > name_width) name_width = width;
        elements[trained] += number_at(variable, "elements");
        bytes[trained] += number_at(variable, "bytes");
    }
    if (json_array_size(variables) > 0)
        printf("%-*s  %-6s %-24s %13s\n", name_width, "variable", "kind", "type", "elements");
    for (size_t i = 0; i < json_array_size(variables); i++) print_variable(json_array_get(variables, i), name_width);
    printf("%sparameters: %s (%s); state: %s (%s)\n", json_array_size(variables) > 0 ? "\n" : "",
           with_commas((int64_t)elements[true]).text, in_bytes(bytes[true]).text,
           with_commas((int64_t)elements[false]).text, in_bytes(bytes[false]).text);
}

static void print_step(const json_t *step) {
    const json_t *inputs = json_object_get(step, "inputs"), *outputs = json_object_get(step, "outputs");
    printf("\nstep %s(", text_at(step, "name"));
    for (size_t i = 0; i < json_array_size(inputs); i++)
        printf("%s%s: %s", i ? ", " : "", text_at(json_array_get(inputs, i), "name"),
               text_at(json_array_get(inputs, i), "type"));
    putchar(')');
    for (size_t i = 0; i < json_array_size(outputs); i++)
        printf("%s%s", i ? ", " : " returns ", json_string_value(json_array_get(outputs, i)));
    printf("\n  ");
    if (number_at(step, "capacity") > 0) printf("at batch %.0f: ", number_at(step, "capacity"));
    printf("%s", in_units(number_at(step, "flops"), "FLOP").text);
    if (json_object_get(step, "kernels"))
        printf(", %s of working memory; kernels: %.0f, collectives: %.0f",
               in_bytes(number_at(step, "arena_bytes")).text, number_at(step, "kernels"),
               number_at(step, "collectives"));
    putchar('\n');
}

lks_status command_summary(session *s) {
    TRY(open_and_bind(s));
    TRY(describe_model(s));
    const json_t *steps = json_object_get(s->description, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const char *name = text_at(json_array_get(steps, i), "name");
        if (!s->step || strcmp(s->step, name) == 0)
            TRY(lks_model_prepare(s->model, name, NULL, s->args.options[TO_SIZE], s->err));
    }
    TRY(describe_model(s));
    if (s->json) {
        print_json(s->description);
        return LKS_OK;
    }
    print_variables(json_object_get(s->description, "variables"));
    steps = json_object_get(s->description, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (json_object_get(json_array_get(steps, i), "flops")) print_step(json_array_get(steps, i));
    return LKS_OK;
}

lks_status command_devices(session *s) {
    TRY(describe_machine(s));
    if (s->json) {
        print_json(s->description);
        return LKS_OK;
    }
    const json_t *devices = json_object_get(s->description, "devices");
    const json_t *back_ends = json_object_get(s->description, "back_ends");
    printf("devices:");
    for (size_t i = 0; i < json_array_size(devices); i++) printf(" %s", json_string_value(json_array_get(devices, i)));
    printf("\n  usable cores: %.0f, shared among as many CPU devices as you ask for\n",
           number_at(s->description, "cores"));
    const json_t *gpus = json_object_get(s->description, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        printf("  gpu:%zu is %s, %s, %s\n", i, text_at(json_array_get(gpus, i), "name"),
               text_at(json_array_get(gpus, i), "arch"), in_bytes(number_at(json_array_get(gpus, i), "bytes")).text);
    puts("back ends:");
    for (size_t i = 0; i < json_array_size(back_ends); i++) {
        const json_t *back_end = json_array_get(back_ends, i);
        printf("  %-12s %s%s\n", text_at(back_end, "name"),
               json_is_true(json_object_get(back_end, "available")) ? "" : "missing: ", text_at(back_end, "detail"));
    }
    return LKS_OK;
}
