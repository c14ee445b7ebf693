/* lockstep inspect. */
#include "print.h"
#include "session.h"

#include <stdio.h>
#include <string.h>

static int widest(const json_t *tensors, const char *key) {
    size_t width = 0;
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const size_t length = strlen(text_at(json_array_get(tensors, i), key));
        if (length > width) width = length;
    }
    return (int)width;
}

static void print_file(const json_t *file) {
    const json_t *tensors = json_object_get(file, "tensors"), *training = json_object_get(file, "training");
    json_t *metadata = json_object_get(file, "metadata");
    const int names = widest(tensors, "name"), types = widest(tensors, "type");
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *tensor = json_array_get(tensors, i);
        const char *device = text_at(tensor, "device");
        printf("%-*s  %-*s%s%s\n", names, plain_at(tensor, "name").text, *device ? types : 0, text_at(tensor, "type"),
               *device ? "  " : "", plain(device).text);
    }
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at))
        if (strncmp(json_object_iter_key(at), "lockstep.", strlen("lockstep.")) != 0)
            printf("%s: %s\n", plain(json_object_iter_key(at)).text,
                   plain(json_string_value(json_object_iter_value(at))).text);
    if (training)
        printf("checkpoint of format %s, with sound checksums: steps %.0f, epochs %.0f, seed %s\n",
               plain_at(metadata, "lockstep.checkpoint").text, number_at(training, "steps"),
               number_at(training, "epochs"), plain_at(training, "seed").text);
}

lks_status command_inspect(session *s) {
    TRY(describe_file(s, s->args.words[0]));
    if (s->json)
        print_json(s->description);
    else
        print_file(s->description);
    return LKS_OK;
}
