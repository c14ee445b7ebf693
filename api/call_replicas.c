/* Calling a step with a set of inputs and outputs for each replica: their rows are put end to end, and the results are
 * cut up again. */
#include "model/inputs/inputs.h"
#include "model/workers/workers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_model *model;
    lks_entry *entry;
    lks_program *program;
    int replicas;
    int64_t *first_rows;
    lks_rows rows;
    lks_data inputs, results;
} joint_call;

static lks_status add_input(joint_call *j, const lks_port *port, const lks_item *item, lks_error *err) {
    if (!port->want.has_rows)
        return lks_data_item(&j->inputs, item->name) ? LKS_OK : lks_data_show(&j->inputs, &item->array, NULL, err);
    for (int i = 0; i < lks_array_shard_count(&item->array); i++) {
        const lks_array *rows = lks_array_shard(&item->array, i);
        if (rows->rank > 0 && rows->shape[0] == 0) continue;
        lks_item *before = lks_data_item(&j->inputs, item->name);
        if (before && !lks_array_can_follow(&before->array, rows))
            return lks_fail(err, LKS_INVALID, "the input '%s' is %s, which can't follow the %s of the replicas before",
                            item->name, lks_array_describe(rows).text, lks_array_describe(&before->array).text);
        LKS_TRY(before ? lks_item_append(before, rows, NULL, err) : lks_data_show(&j->inputs, rows, NULL, err));
    }
    return LKS_OK;
}

static lks_status add_replica(joint_call *j, const lks_data *own, int64_t *rows, lks_error *err) {
    const char *counted = NULL;
    for (int i = 0; own && i < own->count; i++) LKS_TRY(lks_check_known(j->model, j->entry, own->items[i]->name, err));
    for (const lks_port *port = j->entry->ports; port < j->entry->ports + j->entry->port_count; port++) {
        const char *name = port->want.form.name;
        const lks_item *item = lks_data_item(own, name);
        if (item) LKS_TRY(add_input(j, port, item, err));
        if (!port->want.has_rows) continue;
        const int64_t count = !item ? 0 : item->array.rank > 0 ? item->array.shape[0] : 1;
        if (counted && count != *rows)
            return lks_fail(err, LKS_INVALID, "the input '%s' has %" PRId64 " rows, but '%s' has %" PRId64, counted,
                            *rows, name, count);
        counted = name;
        *rows = count;
    }
    return LKS_OK;
}

static lks_status join_inputs(joint_call *j, const lks_data *const *inputs, lks_error *err) {
    for (int replica = 0; replica < j->replicas; replica++) {
        int64_t own = 0;
        const lks_status status = add_replica(j, inputs[replica], &own, err);
        if (status != LKS_OK) lks_add_context(err, "replica %d", replica);
        LKS_TRY(status);
        j->first_rows[replica + 1] = j->first_rows[replica] + own;
    }
    const lks_item **items = j->entry->given;
    lks_pick_inputs(j->entry, &j->inputs, items);
    LKS_TRY(lks_check_present(j->entry, items, err));
    LKS_TRY(lks_bind_inputs(j->model, j->entry, items, &j->program, &j->rows.count, err));
    LKS_TRY(lks_check_inputs(j->model, j->program, items, err));
    LKS_TRY(lks_compare_call(j->model, j->program, items, err));
    LKS_TRY(lks_compare_shares(j->model, j->first_rows, err));
    /* A lone device may split its rows among its threads. */
    if (j->rows.count != LKS_UNBOUND && j->replicas > 1) j->rows.shares = j->first_rows;
    if (j->rows.count == LKS_UNBOUND) j->rows.count = 1;
    return lks_program_prepare(j->model, j->program, lks_capacity_for_rows(j->model, j->rows), err);
}

/* A replica's part of a result: `runs` runs of `bytes`, which are `stride` apart from `start` on. */
typedef struct {
    lks_array form;
    size_t runs, bytes, start, stride;
} part;

static part find_part(const joint_call *j, int output, int replica) {
    const lks_result *result = &j->program->prepared->executable.results.items[output];
    const lks_type resolved = lks_result_type(j->program, output), *type = &resolved;
    const lks_sizes sizes = lks_batch_sizes(j->rows.count);
    part p = {.form = lks_array_of_type(j->program->signature->outputs.items[output], type, &sizes), .runs = 1};
    const int axis = result->stacked ? 0 : result->row_axis;
    p.bytes = lks_dtype_bytes(type->dtype);
    for (int a = 0; a < type->rank; a++)
        if (a != axis) *(a < axis ? &p.runs : &p.bytes) *= (size_t)p.form.shape[a];
    if (axis < 0) return p;
    p.stride = p.bytes * (size_t)p.form.shape[axis];
    if (result->stacked) {
        p.start = p.bytes * (size_t)replica;
        memmove(p.form.shape, p.form.shape + 1, (size_t)--p.form.rank * sizeof *p.form.shape);
        p.form.shape[p.form.rank] = 0;
    } else {
        p.form.shape[axis] = type->dims[axis].scale * (j->first_rows[replica + 1] - j->first_rows[replica]);
        p.start = p.bytes * (size_t)(type->dims[axis].scale * j->first_rows[replica]);
        p.bytes *= (size_t)p.form.shape[axis];
    }
    return p;
}

/* Its rows or its copy, which follow each other among the texts. */
static lks_status share_texts(const joint_call *j, const part *p, lks_data *outputs, bool called, lks_error *err) {
    if (!called) return lks_data_check_text_room(outputs, p->form.name, err);
    lks_array texts = lks_texts_of(p->form);
    const size_t row_bytes = (size_t)p->form.shape[texts.rank] * sizeof(int32_t);
    texts.values =
        (const void *)(lks_data_find(&j->results, texts.name)->strings + (row_bytes ? p->start / row_bytes : 0));
    return lks_data_copy_texts(outputs, &texts, err);
}

/* Before the call this only finds the room, so that nothing can fail once the variables have changed. */
static lks_status share_results(const joint_call *j, lks_data *const *outputs, bool called, lks_error *err) {
    for (int replica = 0; outputs && replica < j->replicas; replica++) {
        for (int i = 0; outputs[replica] && i < j->program->signature->outputs.count; i++) {
            const part p = find_part(j, i, replica);
            if (lks_text_output_at(j->program->signature, i)) {
                LKS_TRY(share_texts(j, &p, outputs[replica], called, err));
                continue;
            }
            void *to = NULL;
            LKS_TRY(lks_data_reserve(outputs[replica], &p.form, &to, err));
            for (size_t run = 0; called && run < p.runs; run++)
                memcpy((char *)to + run * p.bytes, (char *)j->program->outputs[i] + p.start + run * p.stride, p.bytes);
        }
    }
    return LKS_OK;
}

static lks_status call(joint_call *j, const lks_data *const *inputs, lks_data *const *outputs, lks_error *err) {
    for (int i = 0; outputs && i < j->replicas; i++)
        for (int k = 0; outputs[i] && k < j->replicas; k++)
            if (outputs[i] == inputs[k] || (k < i && outputs[i] == outputs[k]))
                return lks_fail(err, LKS_MISUSE, "the outputs of replica %d need a set of their own", i);
    LKS_TRY(join_inputs(j, inputs, err));
    LKS_TRY(share_results(j, outputs, false, err));
    LKS_TRY(lks_program_run(j->model, j->program, j->entry->given, j->rows, &j->results, err));
    return share_results(j, outputs, true, err);
}

lks_status lks_model_call_replicas(lks_model *model, const char *step, int replicas, const lks_data *const *inputs,
                                   lks_data *const *outputs, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(inputs, err);
    if (replicas != model->settings.frontend.replicas)
        return lks_fail(err, LKS_MISUSE, "there are inputs for %d replicas, but the model has %d", replicas,
                        model->settings.frontend.replicas);
    joint_call j = {.model = model, .replicas = replicas};
    LKS_TRY(lks_find_entry(model, step, &j.entry, err));
    j.first_rows = calloc((size_t)replicas + 1, sizeof *j.first_rows);
    const lks_status status = j.first_rows ? call(&j, inputs, outputs, err) : lks_no_memory(err);
    lks_data_release(&j.inputs);
    lks_data_release(&j.results);
    free(j.first_rows);
    return status;
}
