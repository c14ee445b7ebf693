#include "ir/loop.h"

lks_for lks_begin_for(lks_builder *b, lks_value *begin, lks_value *end, lks_attrs attrs, lks_values starts) {
    lks_for loop = {.attrs = attrs};
    LKS_PUSH(b->arena, loop.operands, begin);
    LKS_PUSH(b->arena, loop.operands, end);
    lks_begin_block(b);
    loop.counter = lks_param(b, lks_scalar_type(LKS_I32));
    for (int i = 0; i < starts.count; i++) {
        LKS_PUSH(b->arena, loop.operands, starts.items[i]);
        LKS_PUSH(b->arena, loop.carried, lks_param(b, starts.items[i]->type));
    }
    return loop;
}

lks_values lks_end_for(lks_builder *b, const lks_for *loop) {
    lks_block *body = b->block;
    for (int i = 0; i < loop->carried.count; i++) lks_yield(b, loop->carried.items[i]);
    lks_end_block(b);
    const lks_node *made =
        lks_emit_control_like(b, &(lks_node){.op = LKS_OP_FOR, .attrs = loop->attrs}, loop->operands.items,
                              loop->operands.count, (lks_block *[]){body, NULL});
    lks_values results = {0};
    for (int i = 0; i < made->result_count; i++) LKS_PUSH(b->arena, results, made->results[i]);
    return results;
}
