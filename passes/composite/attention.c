#include "passes/composite/attention.h"

#include "ir/composite.h"

#include <math.h>
#include <string.h>

enum {
    TENSOR_CORE_CAPABILITY = 80,
    MOST_DEPTH = 256,      /* a thread holds half as many sums */
    MOST_OLDER_DEPTH = 192 /* for 64 KB of shared memory */
};

#define ROLE(name) {#name, #name "_column", #name "_step"}
const lks_attention_names lks_attention_roles[] = {
    ROLE(q),     ROLE(k),    ROLE(v),    ROLE(y),     ROLE(dy),  ROLE(dq),   ROLE(dk),    ROLE(dv),
    ROLE(stats), ROLE(mask), ROLE(bias), ROLE(dbias), ROLE(key), ROLE(tick), ROLE(scale), ROLE(dropout)};

bool lks_tiles_attention(const lks_target *target, lks_dtype dtype, int64_t depth, int64_t value_depth) {
    /* All workers run one graph, and none knows the devices of another unless they are alike. */
    if (!target->has_gpu || target->groups.count == 0 || (target->mixed && target->has_workers)) return false;
    for (int i = 0; i < target->groups.count; i++) {
        const lks_group_target *group = &target->groups.items[i];
        const bool is_older = group->capability < TENSOR_CORE_CAPABILITY;
        const int most = is_older ? MOST_OLDER_DEPTH : MOST_DEPTH;
        if (group->kind != LKS_DEVICE_GPU || depth > most || value_depth > most) return false;
        if (dtype != LKS_F32 && (is_older || !lks_is_half(dtype))) return false;
    }
    return depth > 0 && value_depth > 0;
}

/* 0 if it is absent, or is no count. */
static int64_t count_of(const lks_node *node, const char *name) {
    const lks_argument *argument = lks_composite_argument(node, name);
    return argument && argument->number > 0 && argument->number <= INT32_MAX ? (int64_t)argument->number : 0;
}

bool lks_takes_attention(const lks_target *target, const lks_node *composite) {
    if (strcmp(composite->attrs.composite->function, LKS_TILED_ATTENTION) != 0) return false;
    const lks_value *q = lks_composite_operand(composite, "q");
    return q &&
           lks_tiles_attention(target, q->type.dtype, count_of(composite, "depth"), count_of(composite, "value_depth"));
}

typedef struct {
    lks_arena *arena;
    const lks_node *node;
    const lks_sizes *capacity;
    lks_attention attention;
} reader;

/* A printed stage may have been edited. */
static void require(const reader *r, bool holds, const char *what) {
    if (!holds) lks_raise_at(r->arena, r->node->where, "`%s` does not fit this \"" LKS_TILED_ATTENTION "\"", what);
}

static const lks_type *find_buffer(reader *r, lks_attention_role role) {
    const lks_node *node = r->node;
    const char *name = lks_attention_roles[role].name;
    const lks_values *params = &node->attrs.composite->body->body->params;
    int *buffer = &r->attention.views[role].buffer;
    for (int i = 0; i < params->count; i++) {
        if (strcmp(params->items[i]->name, name) != 0) continue;
        *buffer = node->result_count + i;
        return &node->operands[i]->type;
    }
    *buffer = role < LKS_ATTENTION_KEY && lks_composite_argument(node, name) ? (int)count_of(node, name) : -1;
    require(r, *buffer < node->result_count, name);
    return *buffer < 0 ? NULL : &node->results[*buffer]->type;
}

static int64_t stride_of(const reader *r, const lks_type *type, int axis) {
    int64_t stride = 1;
    for (int i = axis + 1; i < type->rank; i++) stride *= lks_dim_size(type->dims[i], r->capacity);
    return stride;
}

static void read_whole(reader *r, lks_attention_role role, const lks_type *type, const lks_dim dims[4]) {
    lks_attention_view *view = &r->attention.views[role];
    int64_t *const strides[] = {&view->batch, &view->head, &view->row, &view->column};
    const int broadcasts = role == LKS_ATTENTION_DBIAS ? 2 : role >= LKS_ATTENTION_MASK ? 4 : 0;
    require(r, type->rank == 4, lks_attention_roles[role].name);
    for (int i = 0; i < 4; i++) {
        const bool is_shared = i < broadcasts && lks_dim_is(type->dims[i], 1);
        require(r, is_shared || lks_dim_equal(type->dims[i], dims[i]), lks_attention_roles[role].name);
        *strides[i] = is_shared ? 0 : stride_of(r, type, i);
    }
}

static void read_heads(reader *r, lks_attention_role role, const lks_type *type) {
    const lks_attention *a = &r->attention;
    const bool of_keys = lks_is_of_keys(role);
    const int64_t heads = of_keys ? a->groups : a->heads, depth = lks_depth_of(a, role);
    const lks_dim tokens = of_keys ? a->keys : a->queries;
    const lks_argument *column = lks_composite_argument(r->node, lks_attention_roles[role].column),
                       *step = lks_composite_argument(r->node, lks_attention_roles[role].step);
    require(r, type->dtype == a->dtype, lks_attention_roles[role].name);
    if (!column || !step) {
        read_whole(r, role, type, (lks_dim[]){a->batch, lks_fixed(heads), tokens, lks_fixed(depth)});
        return;
    }
    lks_attention_view *view = &r->attention.views[role];
    *view = (lks_attention_view){view->buffer,          count_of(r->node, column->name),
                                 stride_of(r, type, 0), count_of(r->node, step->name),
                                 stride_of(r, type, 1), 1};
    require(r,
            type->rank > 2 && lks_dim_equal(type->dims[0], a->batch) && lks_dim_equal(type->dims[1], tokens) &&
                view->offset + (heads - 1) * view->head + depth <= view->row,
            lks_attention_roles[role].name);
}

static void read_others(reader *r, lks_attention_role role, const lks_type *type) {
    const lks_attention *a = &r->attention;
    const lks_dtype dtype = role == LKS_ATTENTION_MASK                                ? LKS_BOOL
                            : role == LKS_ATTENTION_KEY || role == LKS_ATTENTION_TICK ? LKS_I64
                                                                                      : LKS_F32;
    const lks_dim columns = role == LKS_ATTENTION_STATS ? lks_fixed(a->plain ? 1 : 2) : a->keys;
    require(r, type->dtype == dtype || (role == LKS_ATTENTION_BIAS && type->dtype == a->dtype),
            lks_attention_roles[role].name);
    if (role < LKS_ATTENTION_KEY)
        read_whole(r, role, type, (lks_dim[]){a->batch, lks_fixed(a->heads), a->queries, columns});
    else
        require(r, type->rank == 0, lks_attention_roles[role].name);
}

lks_attention lks_attention_of(lks_arena *arena, const lks_node *composite, const lks_sizes *capacity) {
    reader r = {arena, composite, capacity,
                .attention = {.heads = count_of(composite, "heads"),
                              .groups = count_of(composite, "groups"),
                              .depth = count_of(composite, "depth"),
                              .value_depth = count_of(composite, "value_depth"),
                              .causal = count_of(composite, "causal"),
                              .guarded = count_of(composite, "guarded")}};
    lks_attention *a = &r.attention;
    const lks_type *types[LKS_ATTENTION_ROLES];
    for (int role = 0; role < LKS_ATTENTION_ROLES; role++) types[role] = find_buffer(&r, role);
    for (int role = 0; role <= LKS_ATTENTION_Y; role++)
        require(&r, types[role] != NULL, lks_attention_roles[role].name);
    require(&r, a->groups > 0 && a->heads >= a->groups && a->heads % a->groups == 0, "heads");
    require(&r, types[LKS_ATTENTION_STATS] || !types[LKS_ATTENTION_DY], "stats");
    require(&r, !types[LKS_ATTENTION_KEY] == !types[LKS_ATTENTION_TICK], "tick");
    require(&r, types[LKS_ATTENTION_BIAS] || !types[LKS_ATTENTION_DBIAS], "dbias");
    const lks_argument *scale = lks_composite_argument(composite, "scale");
    const lks_argument *dropout = lks_composite_argument(composite, "dropout");
    a->scale = scale ? scale->number : 1 / sqrt((double)a->depth);
    a->dropout = dropout ? dropout->number : 0;
    a->dtype = types[LKS_ATTENTION_Q]->dtype;
    a->batch = types[LKS_ATTENTION_Q]->dims[0];
    a->queries = types[LKS_ATTENTION_Q]->dims[lks_composite_argument(composite, "q_column") ? 1 : 2];
    a->keys = types[LKS_ATTENTION_K]->dims[lks_composite_argument(composite, "k_column") ? 1 : 2];
    a->plain = lks_is_half(a->dtype) && !a->guarded && !types[LKS_ATTENTION_MASK] && !types[LKS_ATTENTION_BIAS] &&
               !types[LKS_ATTENTION_KEY];
    for (int role = 0; role < LKS_ATTENTION_ROLES; role++)
        if (types[role]) (role < LKS_ATTENTION_STATS ? read_heads : read_others)(&r, role, types[role]);
    return r.attention;
}
