/* The commands that run nothing: check, compile and devices. */
#include "print.h"
#include "session.h"

#include <stdio.h>

lks_status open_and_bind(session *s) {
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
    printf("%s: ok%s", plain(s->args.words[0]).text, json_array_size(steps) == 0 ? ", but it has no step" : "");
    for (size_t i = 0; i < json_array_size(steps); i++)
        printf("%s%s", i ? ", " : ": ", plain_at(json_array_get(steps, i), "name").text);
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
