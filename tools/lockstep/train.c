/* lockstep train, evaluate and predict. */
#include "print.h"
#include "progress.h"
#include "session.h"
#include "signals.h"

#include <math.h>
#include <stdio.h>

/* printf shows the sign of a NaN, which means nothing. */
static double metric_at(const lks_tensor *metric, int64_t at) {
    const double value = lks_tensor_number(metric, at);
    return isnan(value) ? fabs(value) : value;
}

static lks_status prepare_loop(session *s) {
    if (!flag_value(&s->args, "--data")) return fail(s->err, LKS_MISUSE, "the rows are missing: give --data FILE");
    TRY(check_destinations(s));
    TRY(open_model(s, NULL));
    TRY(read_inputs(s));
    return load_weights(s);
}

static void print_last_epoch(const lks_data *history) {
    for (int i = 0; lks_data_at(history, i); i++) {
        const lks_tensor *metric = lks_data_at(history, i);
        if (metric->shape[0] > 0)
            printf("%s = %.6g\n", plain(metric->name).text, metric_at(metric, metric->shape[0] - 1));
    }
}

static int watch_training(void *context, const lks_event *event) {
    return show_progress(context, event) || stop_was_asked();
}

static void note_interruption(const session *s) {
    const char *folder = flag_value(&s->args, "--checkpoint"), *weights = flag_value(&s->args, "--save");
    if (folder)
        note("interrupted; the run is saved in %s, and the same command resumes it", folder);
    else if (weights)
        note("interrupted; the variables so far are in %s. With --checkpoint DIR, a run can be resumed", weights);
    else
        note("interrupted, with nothing saved. With --checkpoint DIR, a run can be resumed");
}

/* mpirun kills the rest of an interrupted job as soon as one worker has ended, so none ends before the first has saved.
 */
static void wait_for_first_worker(const session *s) {
    char done = 1;
    fflush(stdout);
    (void)lks_model_broadcast(s->model, &done, sizeof done, NULL); /* the work is done, whoever is gone */
}

lks_status command_train(session *s) {
    TRY(prepare_loop(s));
    TRY(read_files(s, "--validation-data", "evaluate", s->validation));
    const lks_data *validation = flag_value(&s->args, "--validation-data") ? s->validation : NULL;
    progress p = start_progress();
    if (!s->is_evaluator) defer_stop_signals();
    lks_model_observe(s->model, watch_training, &p);
    const lks_status status =
        lks_model_train(s->model, s->inputs, validation, s->args.options[TO_LOOP], s->results, s->err);
    lks_model_observe(s->model, show_notes, NULL);
    clear_progress(&p);
    TRY(status);
    const lks_tensor *loss = lks_data_find(s->results, "loss");
    if (loss && loss->shape[0] > 0 && !isfinite(lks_tensor_number(loss, loss->shape[0] - 1)))
        note("the loss is not finite: look for NaN in the data, or lower the learning rate");
    TRY(save_weights(s));
    if (stop_was_asked()) note_interruption(s);
    if (s->json) {
        fputs("{\"history\": ", stdout);
        print_tensors_json(s->results);
        puts("}");
    } else {
        print_last_epoch(s->results);
    }
    wait_for_first_worker(s);
    return LKS_OK;
}

static void note_missing_weights(const session *s) {
    if (!flag_value(&s->args, "--weights")) note("no --weights were given, so the variables had their initial values");
}

lks_status command_evaluate(session *s) {
    if (!s->step) s->step = "evaluate";
    TRY(prepare_loop(s));
    TRY(lks_model_evaluate(s->model, s->inputs, s->args.options[TO_LOOP], s->results, s->err));
    note_missing_weights(s);
    TRY(save_weights(s));
    if (s->json) {
        print_tensors_json(s->results);
        putchar('\n');
        return LKS_OK;
    }
    for (int i = 0; lks_data_at(s->results, i); i++)
        printf("%s = %.6g\n", plain(lks_data_at(s->results, i)->name).text, metric_at(lks_data_at(s->results, i), 0));
    return LKS_OK;
}

lks_status command_predict(session *s) {
    static const char *const as_table[] = {"output=/dev/stdout", "output-format=csv", NULL};
    const bool prints = !flag_value(&s->args, "--output");
    if (!s->step) s->step = "predict";
    TRY(prepare_loop(s));
    const char **options = join_options(s->args.options[TO_LOOP], prints && !s->json ? as_table : NULL);
    if (!options) return no_memory(s->err);
    const lks_status status =
        lks_model_predict(s->model, s->inputs, options, prints && s->json ? s->results : NULL, s->err);
    free((void *)options);
    TRY(status);
    note_missing_weights(s);
    if (s->json) {
        print_tensors_json(s->results);
        putchar('\n');
    }
    return save_weights(s);
}
