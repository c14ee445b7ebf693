/* Descriptions as JSON. A builder here gives NULL when memory runs out, and Jansson passes that on. */
#include "data/json.h"
#include "api/info/info.h"
#include "model/weights/snapshot.h"

#include <stdlib.h>
#include <string.h>

static json_t *append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0) return array;
    json_decref(array);
    return NULL;
}

static json_t *set(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

/* The array of `convert(item)` for each item of a linked list. */
#define ARRAY_OF(convert, list)                                                     \
    __extension__({                                                                 \
        json_t *array_ = json_array();                                              \
        for (const __typeof__(*(list)) *item_ = (list); item_; item_ = item_->next) \
            array_ = append(array_, convert(item_));                                \
        array_;                                                                     \
    })

/* NULL gives null. A path or a name need not be UTF-8, but JSON must be. */
static json_t *text_json(const char *text) {
    json_t *string = text ? json_string(text) : json_null();
    char *ascii = string || !text ? NULL : strdup(text);
    if (!ascii) return string;
    for (char *at = ascii; *at; at++)
        if ((unsigned char)*at > 127) *at = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}

static json_t *texts_json(const char *const *texts) {
    json_t *array = json_array();
    for (; *texts; texts++) array = append(array, text_json(*texts));
    return array;
}

static json_t *integer_if(bool present, int64_t number) {
    return present ? json_integer(number) : json_null();
}

static const char *dtype_text(const lks_tensor_info *tensor) {
    return tensor->is_text ? "str" : lks_dtype_text(tensor->dtype);
}

static json_t *shape_json(const lks_tensor_info *tensor) {
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->rank; axis++)
        shape = append(shape, integer_if(tensor->shape[axis] >= 0, tensor->shape[axis]));
    return shape;
}

/* ---- The machine and the job ---- */

static json_t *gpu_json(const lks_gpu_info *gpu) {
    return json_pack("{so ss sI}", "name", text_json(gpu->name), "arch", gpu->arch, "bytes", (json_int_t)gpu->bytes);
}

static json_t *back_end_json(const lks_back_end_info *back_end) {
    return json_pack("{ss sb so}", "name", back_end->name, "available", back_end->available, "detail",
                     text_json(back_end->detail));
}

static json_t *machine_json(const lks_machine_info *machine) {
    return json_pack("{ss si so so so}", "version", lks_version(), "cores", machine->cores, "devices",
                     texts_json(machine->devices), "gpus", ARRAY_OF(gpu_json, machine->gpus), "back_ends",
                     ARRAY_OF(back_end_json, machine->back_ends));
}

static json_t *job_json(const lks_job_info *job) {
    return json_pack("{ss? si si sb so}", "engine", job->engine, "worker", job->worker, "workers", job->workers,
                     "evaluator", job->evaluator, "hosts", texts_json(job->hosts));
}

/* ---- Files ---- */

static json_t *stored_tensor_json(const lks_tensor_info *tensor) {
    return json_pack("{so ss so ss ss*}", "name", text_json(tensor->name), "dtype", dtype_text(tensor), "shape",
                     shape_json(tensor), "type", tensor->type, "device", tensor->device);
}

/* A checkpoint's record of its training is JSON already, and is given whole. */
static json_t *file_json(const lks_file_info *file) {
    json_t *metadata = json_object(), *training = NULL;
    bool parsed = true;
    for (const lks_metadata_info *entry = file->metadata; entry; entry = entry->next) {
        metadata = set(metadata, entry->key, json_string(entry->value));
        if (!training && strcmp(entry->key, LKS_TRAINING_KEY) == 0)
            parsed &= lks_parse_json((lks_span){entry->value, strlen(entry->value)}, 0, &training, NULL);
    }
    return json_pack("{so so so*}", "tensors", parsed ? ARRAY_OF(stored_tensor_json, file->tensors) : NULL, "metadata",
                     metadata, "training", training);
}

/* ---- Models ---- */

static json_t *variable_json(const lks_tensor_info *variable) {
    return json_pack("{so ss so sb sI sI}", "name", text_json(variable->name), "dtype", dtype_text(variable), "shape",
                     shape_json(variable), "trained", variable->trained, "elements", (json_int_t)variable->elements,
                     "bytes", (json_int_t)variable->bytes);
}

static json_t *input_json(const lks_tensor_info *input) {
    return json_pack("{so so ss so sb}", "name", text_json(input->name), "type", text_json(input->type), "dtype",
                     dtype_text(input), "shape", shape_json(input), "optional", input->optional);
}

static json_t *layer_json(const lks_layer_info *layer) {
    return json_pack("{so ss? so ss? sI sI sf sI sI}", "name", text_json(layer->name), "function", layer->function,
                     "line", integer_if(layer->line > 0, layer->line), "output", layer->output, "parameters",
                     (json_int_t)layer->parameters, "state", (json_int_t)layer->state, "flops", layer->flops,
                     "variable_bytes", (json_int_t)layer->variable_bytes, "output_bytes",
                     (json_int_t)layer->output_bytes);
}

static json_t *kernel_json(const lks_kernel_info *kernel) {
    return json_pack("{ss ss ss so sb so so sI sf sf sf}", "ops", kernel->ops, "kind", kernel->kind, "shape",
                     kernel->shape, "layer", text_json(kernel->layer), "backward", kernel->backward, "file",
                     text_json(kernel->file), "line", integer_if(kernel->file, kernel->line), "launches",
                     (json_int_t)kernel->launches, "seconds", kernel->seconds, "flops", kernel->flops, "bytes",
                     kernel->bytes);
}

static json_t *step_json(const lks_step_info *step) {
    json_t *json =
        json_pack("{so so so sI}", "name", text_json(step->name), "inputs", ARRAY_OF(input_json, step->inputs),
                  "outputs", texts_json(step->outputs), "calls", (json_int_t)step->calls);
    if (!step->prepared) return json;
    json = set(json, "capacity", integer_if(step->capacity > 0, step->capacity));
    json = set(json, "flops", json_real(step->flops));
    json = set(json, "layers", ARRAY_OF(layer_json, step->layers));
    if (!step->compiled) return json;
    json = set(json, "kernels", json_integer(step->kernels));
    json = set(json, "collectives", json_integer(step->collectives));
    json = set(json, "arena_bytes", json_integer(step->arena_bytes));
    json = set(json, "from_cache", json_boolean(step->from_cache));
    return step->profiled ? set(json, "profile", ARRAY_OF(kernel_json, step->profile)) : json;
}

static json_t *model_json(const lks_model_info *model) {
    json_t *dims = json_object();
    for (const lks_dim_info *dim = model->dims; dim; dim = dim->next)
        dims = set(dims, dim->name, json_integer(dim->size));
    return json_pack("{si si sb so so so}", "replicas", model->replicas, "threads", model->threads, "exact",
                     model->exact, "dims", dims, "variables", ARRAY_OF(variable_json, model->variables), "steps",
                     ARRAY_OF(step_json, model->steps));
}

static json_t *unbound_input_json(const lks_tensor_info *input) {
    return json_pack("{so ss ss si sb}", "name", text_json(input->name), "layout", input->layout, "dtype",
                     dtype_text(input), "rank", input->rank, "optional", input->optional);
}

static json_t *signature_json(const lks_step_info *step) {
    return json_pack("{so so}", "name", text_json(step->name), "inputs", ARRAY_OF(unbound_input_json, step->inputs));
}

/* ---- The public functions ---- */

static json_t *info_json(const lks_info *info) {
    switch (info->kind) {
    case LKS_INFO_MACHINE: return machine_json(&info->machine);
    case LKS_INFO_JOB: return job_json(&info->job);
    case LKS_INFO_FILE: return file_json(&info->file);
    case LKS_INFO_MODEL: return model_json(&info->model);
    case LKS_INFO_SIGNATURES: return json_pack("{so}", "steps", ARRAY_OF(signature_json, info->model.steps));
    }
    return NULL;
}

static lks_status print(const void *info, size_t style, char **json, lks_error *err) {
    json_t *document = info_json(info);
    *json = lks_dump_json(document, style);
    json_decref(document);
    return *json ? LKS_OK : lks_no_memory(err);
}

lks_status lks_info_json(const void *info, char **json, lks_error *err) {
    LKS_REQUIRE(json, err);
    *json = NULL;
    LKS_REQUIRE(info, err);
    return print(info, JSON_INDENT(2) | JSON_REAL_PRECISION(15), json, err);
}

static lks_status print_and_free(void *info, size_t style, char **json, lks_error *err) {
    const lks_status status = print(info, style, json, err);
    lks_info_free(info);
    return status;
}

lks_status lks_describe_machine(char **json, lks_error *err) {
    LKS_REQUIRE(json, err);
    *json = NULL;
    lks_machine_info *info = NULL;
    LKS_TRY(lks_query_machine(&info, err));
    return print_and_free(info, JSON_INDENT(2), json, err);
}

lks_status lks_describe_job(char **json, lks_error *err) {
    LKS_REQUIRE(json, err);
    *json = NULL;
    lks_job_info *info = NULL;
    LKS_TRY(lks_query_job(&info, err));
    return print_and_free(info, 0, json, err);
}

lks_status lks_describe_file(const char *path, char **json, lks_error *err) {
    LKS_REQUIRE(json, err);
    *json = NULL;
    LKS_REQUIRE(path, err);
    lks_file_info *info = NULL;
    LKS_TRY(lks_query_file(path, &info, err));
    return print_and_free(info, JSON_COMPACT, json, err);
}

lks_status lks_model_describe(lks_model *model, const char *const *options, char **json, lks_error *err) {
    LKS_REQUIRE(json, err);
    *json = NULL;
    LKS_REQUIRE(model, err);
    lks_model_info *info = NULL;
    LKS_TRY(lks_model_query(model, options, &info, err));
    return print_and_free(info, JSON_INDENT(2), json, err);
}
