#include "executable/program.h"

#include "executable/attention.h"

static void serialize_allocation(lks_serializer *s, const lks_allocation **pointer) {
    lks_allocation *allocation = LKS_SERIALIZE_POINTER(s, *pointer);
    if (!allocation) return;
    LKS_SERIALIZE(s, allocation->space);
    LKS_SERIALIZE(s, allocation->index);
    LKS_SERIALIZE(s, allocation->offset);
    LKS_SERIALIZE(s, allocation->bytes);
    LKS_SERIALIZE(s, allocation->replica_stride);
    LKS_SERIALIZE(s, allocation->row_stride);
    LKS_SERIALIZE(s, allocation->within_group);
    lks_serialize_bytes(s, &allocation->data, (size_t)allocation->bytes);
    serialize_allocation(s, &allocation->whole);
    serialize_allocation(s, &allocation->window);
}

static void serialize_operand(lks_serializer *s, lks_operand *operand) {
    lks_type *type = LKS_SERIALIZE_POINTER(s, operand->type);
    if (type) lks_serialize_type(s, type);
    serialize_allocation(s, &operand->allocation);
}

void lks_serialize_check(lks_serializer *s, lks_check *check) {
    LKS_SERIALIZE(s, check->is_loop);
    LKS_SERIALIZE(s, check->kind);
    lks_serialize_dim(s, &check->size);
    lks_serialize_location(s, &check->where);
}

void lks_serialize_convolution(lks_serializer *s, lks_convolution *convolution) {
    LKS_SERIALIZE(s, convolution->kind);
    LKS_SERIALIZE(s, convolution->window.groups);
    lks_serialize_type(s, &convolution->x);
    lks_serialize_type(s, &convolution->w);
    lks_serialize_type(s, &convolution->y);
    for (int axis = 0; axis < 2; axis++) {
        LKS_SERIALIZE(s, convolution->window.stride[axis]);
        LKS_SERIALIZE(s, convolution->window.dilation[axis]);
        LKS_SERIALIZE(s, convolution->window.before[axis]);
    }
}

static void serialize_matrix(lks_serializer *s, lks_matrix *matrix) {
    LKS_SERIALIZE(s, matrix->buffer);
    LKS_SERIALIZE(s, matrix->offset);
    LKS_SERIALIZE(s, matrix->leading);
    LKS_SERIALIZE(s, matrix->batch_stride);
    LKS_SERIALIZE(s, matrix->round_stride);
    LKS_SERIALIZE(s, matrix->transposed);
}

static void serialize_gemm(lks_serializer *s, lks_gemm *gemm) {
    LKS_SERIALIZE(s, gemm->dtype);
    LKS_SERIALIZE(s, gemm->batch_axes);
    LKS_SERIALIZE(s, gemm->capacity);
    LKS_SERIALIZE(s, gemm->result_dtype);
    LKS_SERIALIZE(s, gemm->addend);
    LKS_SERIALIZE(s, gemm->is_bias);
    serialize_matrix(s, &gemm->a);
    serialize_matrix(s, &gemm->b);
    serialize_matrix(s, &gemm->c);
    lks_serialize_dim(s, &gemm->m);
    lks_serialize_dim(s, &gemm->n);
    lks_serialize_dim(s, &gemm->k);
    lks_serialize_dim(s, &gemm->rounds);
    for (int i = 0; i < gemm->batch_axes && i < LKS_MOST_BATCH_AXES; i++) lks_serialize_dim(s, &gemm->batches[i]);
}

/* What cuDNN is told. */
static void serialize_attention(lks_serializer *s, lks_attention *attention) {
    LKS_SERIALIZE(s, attention->dtype);
    lks_serialize_dim(s, &attention->batch);
    lks_serialize_dim(s, &attention->queries);
    lks_serialize_dim(s, &attention->keys);
    LKS_SERIALIZE(s, attention->heads);
    LKS_SERIALIZE(s, attention->groups);
    LKS_SERIALIZE(s, attention->depth);
    LKS_SERIALIZE(s, attention->value_depth);
    lks_serialize_double(s, &attention->scale);
    LKS_SERIALIZE(s, attention->causal);
    LKS_SERIALIZE(s, attention->workspace_bytes);
    for (lks_attention_view *view = attention->views; view < attention->views + LKS_ATTENTION_ROLES; view++) {
        LKS_SERIALIZE(s, view->buffer);
        LKS_SERIALIZE(s, view->offset);
        LKS_SERIALIZE(s, view->batch);
        LKS_SERIALIZE(s, view->head);
        LKS_SERIALIZE(s, view->row);
        LKS_SERIALIZE(s, view->column);
    }
}

static void serialize_cuda_launch(lks_serializer *s, lks_cuda_launch *launch) {
    LKS_SERIALIZE(s, launch->kernel);
    LKS_SERIALIZE(s, launch->blocks);
    LKS_SERIALIZE(s, launch->threads);
    LKS_SERIALIZE(s, launch->shared_bytes);
}

static void serialize_task(lks_serializer *s, lks_cuda_task *task) {
    LKS_SERIALIZE(s, task->instructions);
    LKS_SERIALIZE(s, task->buffers);
    LKS_SERIALIZE(s, task->awaits);
    LKS_SERIALIZE(s, task->awaits_large);
    LKS_SERIALIZE_LIST(s, task->launches, serialize_cuda_launch);
    lks_gemm *gemm = LKS_SERIALIZE_POINTER(s, task->gemm);
    if (gemm) serialize_gemm(s, gemm);
    lks_attention *attention = LKS_SERIALIZE_POINTER(s, task->attention);
    if (attention) serialize_attention(s, attention);
}

static void serialize_command(lks_serializer *s, lks_command *command) {
    LKS_SERIALIZE(s, command->action);
    LKS_SERIALIZE(s, command->written);
    LKS_SERIALIZE(s, command->first_argument);
    LKS_SERIALIZE(s, command->partner);
    LKS_SERIALIZE(s, command->threads.count);
    LKS_SERIALIZE(s, command->threads.whole_group);
    LKS_SERIALIZE(s, command->sums);
    LKS_SERIALIZE(s, command->awaited_later);
    LKS_SERIALIZE(s, command->descends);
    LKS_SERIALIZE(s, command->first_rank);
    LKS_SERIALIZE_LIST(s, command->operands, serialize_operand);
    for (int i = 0; i < LKS_COUNT(command->bounds); i++)
        lks_serialize_bytes(s, (const void **)&command->bounds[i], sizeof(int32_t));
    lks_check *check = LKS_SERIALIZE_POINTER(s, command->check);
    if (check) lks_serialize_check(s, check);
    lks_convolution *convolution = LKS_SERIALIZE_POINTER(s, command->convolution);
    if (convolution) lks_serialize_convolution(s, convolution);
    serialize_task(s, &command->task);
    lks_serialize_location(s, &command->where);
}

static void serialize_launch(lks_serializer *s, lks_launch *launch) {
    LKS_SERIALIZE(s, launch->instruction);
    lks_serialize_text(s, &launch->ops);
    lks_serialize_text(s, &launch->kind);
    lks_serialize_text(s, &launch->shape);
    LKS_SERIALIZE(s, launch->dtype);
    lks_serialize_location(s, &launch->where);
    lks_serialize_double(s, &launch->flops);
    lks_serialize_double(s, &launch->bytes);
}

static void serialize_object(lks_serializer *s, const lks_code_object **pointer) {
    lks_code_object *object = LKS_SERIALIZE_POINTER(s, *pointer);
    if (!object) return;
    LKS_SERIALIZE(s, object->first_kernel);
    LKS_SERIALIZE(s, object->end_kernel);
    LKS_SERIALIZE(s, object->size);
    lks_serialize_bytes(s, &object->bytes, object->size);
}

void lks_serialize_device_program(lks_serializer *s, lks_device_program *program) {
    lks_serialize_text(s, &program->group);
    LKS_SERIALIZE(s, program->replicas);
    LKS_SERIALIZE(s, program->all_replicas);
    LKS_SERIALIZE(s, program->exact);
    LKS_SERIALIZE(s, program->threads);
    for (int symbol = 0; symbol < LKS_SYMBOL_COUNT; symbol++) LKS_SERIALIZE(s, program->capacity.of[symbol]);
    LKS_SERIALIZE(s, program->profile);
    LKS_SERIALIZE(s, program->own_rows);
    LKS_SERIALIZE_LIST(s, program->commands, serialize_command);
    LKS_SERIALIZE_LIST(s, program->launches, serialize_launch);
    LKS_SERIALIZE_LIST(s, program->objects, serialize_object);
    LKS_SERIALIZE(s, program->argument_count);
    LKS_SERIALIZE(s, program->collectives);
    LKS_SERIALIZE(s, program->kernel_launches);
    LKS_SERIALIZE(s, program->private_bytes);
    LKS_SERIALIZE(s, program->shared_bytes);
    LKS_SERIALIZE(s, program->trip_bytes);
    LKS_SERIALIZE(s, program->counter_bytes);
    LKS_SERIALIZE(s, program->scratch_bytes);
    LKS_SERIALIZE(s, program->kernel_count);
    LKS_SERIALIZE(s, program->widening_kernel);
    LKS_SERIALIZE(s, program->memory.counters);
    LKS_SERIALIZE(s, program->memory.scratch);
    LKS_SERIALIZE(s, program->memory.random);
    LKS_SERIALIZE(s, program->memory.first_output);
    LKS_SERIALIZE(s, program->memory.bytes);
    LKS_SERIALIZE_LIST(s, program->transfers, serialize_operand);
}
