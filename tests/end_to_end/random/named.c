#include "tests/end_to_end/random/named.h"

#include "frontend/frontend.h"
#include "passes/passes.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_arena *arena;
    const char *program;
    const lks_module *plain;
    int64_t size;
    const lks_step *step;
} attempt;

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '.';
}

static const char *with_name(const attempt *a) {
    lks_text text = {.arena = a->arena};
    for (const char *at = a->program; *at;) {
        char *end = (char *)at + 1;
        const bool is_number = isdigit((unsigned char)*at) && (at == a->program || !is_in_word(at[-1]));
        const bool is_size = is_number && strtoll(at, &end, 10) == a->size && !is_in_word(*end);
        lks_append(&text, "%.*s", is_size ? 1 : (int)(end - at), is_size ? "T" : at);
        at = end;
    }
    return text.chars;
}

static void elaborate(void *context) {
    attempt *a = context;
    const char *text = with_name(a);
    const lks_dim_binding dim = {"T", a->size, 1, INT32_MAX};
    const lks_frontend_options options = {
        .replicas = a->plain->replicas, .exact = a->plain->exact, .dims = &dim, .dim_count = 1};
    const lks_step *step = lks_read_module(a->arena, "trial.mir", text, strlen(text), &options)->steps.items[0];
    lks_run_passes(step, LKS_STAGE_IR, &(lks_pass_options){.precision = LKS_F32, .last_pass = "unflatten"});
    a->step = step;
}

static int64_t largest_size_below(const lks_step *source, int64_t bound) {
    int64_t largest = 0;
    for (const lks_input *input = source->inputs.items; input < source->inputs.items + source->inputs.count; input++)
        for (int axis = 0; axis < input->type.rank; axis++) {
            const int64_t size = input->type.dims[axis].offset;
            if (size < bound && size > largest) largest = size;
        }
    return largest;
}

/* A size that many axes have would fill the machine's memory with much room. */
static int fitting_room(const lks_step *source, int64_t size, int room) {
    enum { MOST_GROWTH = 100000 };
    for (const lks_input *input = source->inputs.items; input < source->inputs.items + source->inputs.count; input++) {
        int axes = 0;
        for (int axis = 0; axis < input->type.rank; axis++) axes += lks_dim_is(input->type.dims[axis], size);
        while (pow((double)(size + room) / (double)size, axes) > MOST_GROWTH) room /= 2;
    }
    return room;
}

named_step name_a_size(const char *program, const lks_step *source, int room) {
    const lks_module *module = source->graph->module;
    for (int64_t size = INT64_MAX; (size = largest_size_below(source, size)) > 1;) {
        attempt a = {module->arena, program, module, .size = size};
        if (lks_guard(module->arena, NULL, elaborate, &a) != LKS_OK) continue;
        const int64_t most = a.step->graph->module->named.items->most;
        const int64_t capacity = size + fitting_room(source, size, room);
        if (most > size) return (named_step){a.step, {{size}}, {{capacity < most ? capacity : most}}};
    }
    return (named_step){0};
}
