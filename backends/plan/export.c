/* From a plan to a device program, which refers to no graph and no kernel. */
#include "backends/plan/plan.h"

#include <string.h>

typedef struct {
    lks_arena *arena;
    lks_map allocations; /* by the slot's address */
    lks_map types;       /* by their text: there are few, and each is large */
} exporter;

static const lks_allocation *allocation_of(exporter *e, const lks_slot *slot) {
    if (!slot) return NULL;
    lks_allocation *made = lks_map_get(&e->allocations, (const void *)&slot, sizeof(lks_slot *));
    if (made) return made;
    made = LKS_NEW(e->arena, lks_allocation, 1);
    lks_map_put(&e->allocations, (const void *)&slot, sizeof(lks_slot *), made);
    *made = (lks_allocation){.space = slot->space,
                             .index = slot->index,
                             .data = slot->data,
                             .offset = slot->offset,
                             .bytes = slot->bytes,
                             .replica_stride = slot->replica_stride,
                             .row_stride = slot->row_stride,
                             .whole = allocation_of(e, slot->whole),
                             .window = allocation_of(e, slot->window),
                             .within_group = slot->within_group};
    return made;
}

static lks_operand operand_of(exporter *e, const lks_live_range *range) {
    const char *text = lks_type_text(e->arena, &range->type);
    if (!lks_map_get(&e->types, text, strlen(text))) lks_map_put(&e->types, text, strlen(text), (void *)&range->type);
    return (lks_operand){lks_map_get(&e->types, text, strlen(text)), allocation_of(e, range->slot)};
}

static const int32_t *constant_bound(const lks_value *bound) {
    const void *known = NULL;
    if (lks_made_by(bound, LKS_OP_FUSION)) bound = bound->node->blocks[0]->yields.items[bound->position];
    return lks_is_splat(bound, &known) ? known : NULL;
}

static lks_command command_of(exporter *e, const lks_instruction *at) {
    lks_command command = {.action = at->action,
                           .written = at->written,
                           .first_argument = at->first_argument,
                           .partner = at->partner,
                           .threads = at->threads,
                           .sums = at->action == LKS_DO_EXCHANGE && at->node->op == LKS_OP_ALL_REDUCE,
                           .awaited_later = at->awaited_later,
                           .descends = at->action == LKS_DO_SORT && at->node->attrs.flag};
    if (at->action == LKS_DO_SORT && at->node->op == LKS_OP_PARTIAL_ARGSORT)
        command.first_rank = at->node->attrs.start.offset;
    for (int i = 0; i < at->operands.count; i++)
        LKS_PUSH(e->arena, command.operands, operand_of(e, at->operands.items[i]));
    for (int i = 0; at->action == LKS_DO_FOR && i < LKS_COUNT(command.bounds); i++)
        command.bounds[i] = constant_bound(at->node->operands[i]);
    const lks_node *checked = at->kernel ? at->kernel->check : at->action == LKS_DO_WHILE ? at->node : NULL;
    if (checked) command.check = lks_duplicate(e->arena, (lks_check[]){lks_check_of(checked)}, 1, sizeof(lks_check));
    if (at->action == LKS_DO_CONVOLVE)
        command.convolution =
            lks_duplicate(e->arena, (lks_convolution[]){lks_convolution_of(at->node)}, 1, sizeof(lks_convolution));
    if (at->node && !at->kernel) command.where = at->node->where;
    return command;
}

static bool is_transferred(const lks_slot *slot) {
    return slot->used &&
           (slot->space == LKS_SPACE_CONSTANT || slot->space == LKS_SPACE_FEED || slot->space == LKS_SPACE_OUTPUT);
}

lks_device_program lks_export_plan(const lks_plan *plan) {
    exporter e = {.arena = plan->arena, .allocations.arena = plan->arena, .types.arena = plan->arena};
    lks_device_program program = {.replicas = plan->replicas,
                                  .all_replicas = plan->all_replicas,
                                  .exact = plan->exact,
                                  .threads = plan->options.threads,
                                  .capacity = plan->capacity,
                                  .profile = plan->options.profile,
                                  .own_rows = plan->options.own_rows,
                                  .launches = LKS_SAME_ITEMS(plan->launches),
                                  .argument_count = plan->argument_count,
                                  .collectives = plan->collectives,
                                  .kernel_launches = plan->launches.count,
                                  .private_bytes = plan->private_bytes,
                                  .shared_bytes = plan->shared_bytes,
                                  .trip_bytes = plan->trip_bytes,
                                  .counter_bytes = plan->counter_bytes,
                                  .scratch_bytes = plan->scratch_bytes};
    for (int i = 0; i < plan->instructions.count; i++)
        LKS_PUSH(e.arena, program.commands, command_of(&e, &plan->instructions.items[i]));
    for (int i = 0; plan->options.kind == LKS_DEVICE_GPU && i < plan->slots.count; i++) {
        const lks_slot *slot = plan->slots.items[i];
        if (is_transferred(slot))
            LKS_PUSH(e.arena, program.transfers, operand_of(&e, slot->ranges.items[slot->ranges.count - 1]));
    }
    return program;
}
