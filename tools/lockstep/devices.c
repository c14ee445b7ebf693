/* lockstep devices. */
#include "print.h"
#include "session.h"

#include <stdio.h>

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
