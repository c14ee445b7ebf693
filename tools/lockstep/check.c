/* lockstep check and compile. */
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
    TRY(query_model(s));
    if (s->json) return print_info_json(s->info, s->err);
    printf("%s: ok%s", sanitized(s->args.words[0]).text, s->info->steps ? ": " : ", but it has no step");
    for (const lks_step_info *step = s->info->steps; step; step = step->next)
        printf("%s%s", sanitized(step->name).text, step->next ? ", " : "");
    putchar('\n');
    return LKS_OK;
}

lks_status command_compile(session *s) {
    const char *stage = flag_value(&s->args, "--emit");
    if (!stage && flag_value(&s->args, "--dump-after")) stage = "fused"; /* the last, so that any pass is on the way */
    if (!stage) return fail(s->err, LKS_MISUSE, "the stage is missing: give --emit STAGE, such as --emit fused");
    TRY(check_destinations(s));
    TRY(open_and_bind(s));
    char *text = NULL;
    const bool to_file = flag_value(&s->args, "--output");
    TRY(lks_model_emit(s->model, s->step, stage, s->args.options[TO_EMIT], to_file ? NULL : &text, s->err));
    if (text) printf("%s%s", text, s->json ? "\n" : "");
    lks_free(text);
    return LKS_OK;
}
