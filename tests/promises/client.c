/* An application that was built against the headers in include/, and runs with today's library. */
#include <lockstep.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

static lks_error err;

static void must(lks_status status) {
    if (status == LKS_OK) return;
    fprintf(stderr, "status %d: %s\n", status, err.message);
    exit(1);
}

static lks_data *new_data(void) {
    lks_data *data = NULL;
    must(lks_data_new(&data, &err));
    return data;
}

static void show(const lks_data *data) {
    for (int i = 0; lks_data_at(data, i); i++) {
        const lks_tensor *tensor = lks_data_at(data, i);
        int64_t count = 1;
        for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
        printf("%s, rank %d:", tensor->name, tensor->rank);
        for (int64_t at = 0; at < count; at++)
            if (tensor->strings)
                printf(" %s", tensor->strings[at]);
            else
                printf(" %g", lks_tensor_number(tensor, at));
        putchar('\n');
    }
}

static int observe(void *context, const lks_event *event) {
    (void)context;
    if (event->kind == LKS_EVENT_NOTE) return 0;
    printf("event %d: epoch %d of %d, step %d of %d, %d done, %d rows\n", event->kind, (int)event->epoch,
           (int)event->epochs, (int)event->step, (int)event->steps, (int)event->steps_done, (int)event->rows);
    show(event->kind == LKS_EVENT_STEP ? event->metrics : event->history);
    return 0;
}

static const lks_tensor x = {"x", LKS_F32, 2, {3, 2}, .values = (const float[]){1, 2, 2, 1, 0, 3}},
                        y = {"y", LKS_I32, 1, {3}, .values = (const int32_t[]){1, 0, 1}};

static int supply(void *context, int64_t epoch, int64_t step, lks_data *batch) {
    (void)context, (void)epoch;
    return step <= 2 && lks_data_put(batch, &x, NULL) == LKS_OK && lks_data_put(batch, &y, NULL) == LKS_OK;
}

static void call_steps(lks_model *model, const lks_data *rows) {
    float loss = 0;
    lks_data *inputs = new_data(), *labels = new_data(), *results = new_data();
    must(lks_data_put(inputs, &x, &err));
    must(lks_model_prepare(model, "predict", inputs, OPTIONS("batch=8"), &err));
    must(lks_model_call(model, "predict", inputs, labels, &err));
    must(lks_model_label(model, labels, "label", NULL, &err));
    show(labels);
    must(lks_data_put(results, &(lks_tensor){"loss", LKS_F32, .values = &loss}, &err));
    must(lks_model_call(model, NULL, rows, results, &err));
    printf("loss in place: %g\n", loss);
    must(lks_model_call_replicas(model, "predict", 2, (const lks_data *[]){NULL, inputs}, (lks_data *[]){NULL, labels},
                                 &err));
    show(labels);
    lks_model_cancel(model);
    printf("cancelled: %d\n", lks_model_call(model, NULL, rows, NULL, NULL));
    lks_model_uncancel(model);
    printf("no such step: %d\n", lks_model_call(model, "absent", rows, NULL, &err));
    printf("its error: %d %d\n", err.status, strstr(err.message, "absent") != NULL);
    lks_data_free(inputs), lks_data_free(labels), lks_data_free(results);
}

static void run_loops(lks_model *model, const lks_data *rows) {
    lks_data *metrics = new_data(), *labels = new_data();
    lks_model_observe(model, observe, NULL);
    must(lks_model_train(model, rows, rows, OPTIONS("epochs=1", "batch=4", "shuffle=false"), NULL, &err));
    must(lks_model_train_from(model, supply, NULL, NULL, NULL, NULL, &err));
    must(lks_model_evaluate(model, rows, NULL, metrics, &err));
    must(lks_model_predict(model, rows, OPTIONS("batch=4"), labels, &err));
    show(metrics), show(labels);
    lks_data_free(metrics), lks_data_free(labels);
}

static void use_other_layouts(void) {
    lks_model *model = NULL;
    lks_data *inputs = new_data(), *outputs = new_data();
    const int64_t offsets[] = {0, 2, 3};
    must(lks_model_open_text("step s(a: ragged str[batch, 2], b: sparse f64[batch, 3]) {\n"
                             "  ids = hash_bucket(a, 100); dense = to_dense(b); return ids, dense }",
                             NULL, OPTIONS("mode=interpreted"), &model, &err));
    must(lks_data_put(
        inputs, &(lks_tensor){"a", .rank = 2, .shape = {2, 2}, .strings = OPTIONS("p", "q", "r"), .offsets = offsets},
        &err));
    must(lks_data_put(
        inputs,
        &(lks_tensor){"b", LKS_F64, 2, {2, 3}, (const double[]){1, 2, 3}, NULL, offsets, (const int32_t[]){0, 2, 1}},
        &err));
    must(lks_model_call(model, NULL, inputs, outputs, &err));
    show(outputs);
    lks_data_free(inputs), lks_data_free(outputs);
    lks_model_close(model);
}

int main(void) {
    lks_model *model = NULL;
    lks_data *rows = new_data();
    const lks_data *variables = NULL;
    char *json = NULL;
    must(lks_model_open("model.mir", OPTIONS("replicas=2", "seed=1"), &model, &err));
    must(lks_model_load(model, "weights.safetensors", NULL, &err));
    must(lks_data_read(rows, "rows.csv", model, NULL, NULL, &err));
    call_steps(model, rows);
    run_loops(model, rows);
    must(lks_model_get(model, &variables, &err));
    printf("adam.t: %g\n", lks_tensor_number(lks_data_find(variables, "adam.t"), 0));
    must(lks_model_save(model, "saved.safetensors", OPTIONS("random-state"), &err));
    must(lks_model_describe(model, NULL, &json, &err));
    printf("described: %d, worker %d\n", strstr(json, "\"hidden.w\"") != NULL, lks_model_worker(model, NULL));
    lks_free(json);
    lks_data_free(rows);
    lks_model_close(model);
    use_other_layouts();
    return 0;
}
