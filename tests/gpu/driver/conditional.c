/* Conditional nodes and the handles through which kernels steer them. */
#include "tests/gpu/driver/driver.h"

/* A loop lets go of the lock this often, so that an endless one can be timed out. */
enum { TRIPS_AT_A_TIME = 1000 };

/* A handle is the address of this. */
typedef struct sim_condition {
    sim_object object;
    struct sim_condition *next;
    CUgraph graph;
    CUcontext context;
    unsigned initial, value;
    bool has_initial, is_set, has_node;
} sim_condition;

typedef struct {
    sim_condition *condition;
    CUgraphConditionalNodeType type;
    CUgraph running;
} conditional;

static CUgraph root_of(CUgraph graph) {
    return graph->parent ? root_of(graph->parent) : graph;
}

static sim_condition *find_condition(CUgraph graph, CUgraphConditionalHandle handle) {
    sim_condition *condition = root_of(graph)->conditions;
    while (condition && (uintptr_t)condition != handle) condition = condition->next;
    return condition;
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *handle, CUgraph graph, CUcontext context,
                                        unsigned initial, unsigned flags) {
    ENTER(NULL);
    REQUIRE_LIVE(graph, "graph", CUDA_ERROR_INVALID_VALUE);
    REQUIRE_VALUE(sim_is_active(context), "the context is null or released");
    REQUIRE_VALUE(flags <= CU_GRAPH_COND_ASSIGN_DEFAULT, "unknown flags %#x", flags);
    sim_condition *condition = sim_create("conditional handle", NULL, sizeof *condition);
    *condition =
        (sim_condition){condition->object, root_of(graph)->conditions, graph, context, initial, .has_initial = flags};
    root_of(graph)->conditions = condition;
    *handle = (uintptr_t)condition;
    return CUDA_SUCCESS;
}

/* Once a launch, also for the handles of nested bodies. */
void sim_reset_conditions(CUgraph graph) {
    for (sim_condition *condition = graph->conditions; condition; condition = condition->next) {
        condition->value = condition->initial;
        condition->is_set = condition->has_initial;
    }
}

bool sim_set_condition(CUgraphConditionalHandle handle, unsigned value) {
    sim_condition *condition = sim_running->graph ? find_condition(sim_running->graph, handle) : NULL;
    if (!condition || condition->context != sim_running->context)
        return sim_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%#llx is no conditional handle of a graph that runs this kernel",
                         (unsigned long long)handle);
    condition->value = value;
    return condition->is_set = true;
}

static CUgraph choose_body(const conditional *node) {
    const unsigned value = node->condition->value, body = node->type == CU_GRAPH_COND_TYPE_SWITCH ? value : !value;
    if (!node->condition->is_set) sim_fault(CUDA_ERROR_LAUNCH_FAILED, "its condition has no default and was never set");
    return !sim_running->context->fault && body < (unsigned)sim_running->body_count ? sim_running->bodies[body] : NULL;
}

static bool run_conditional(void *data) {
    conditional *node = data;
    for (int trip = 0; trip < TRIPS_AT_A_TIME; trip++) {
        if (!node->running) {
            node->running = choose_body(node);
            if (!node->running) return true;
            sim_rewind(node->running);
        }
        if (!sim_advance_graph(node->running)) return false;
        node->running = NULL;
        if (node->type != CU_GRAPH_COND_TYPE_WHILE) return true;
    }
    return false;
}

CUresult sim_new_conditional(sim_work **node, CUgraph graph, CUDA_CONDITIONAL_NODE_PARAMS *parameters) {
    static const char *const names[] = {"if", "while", "switch"};
    static const unsigned most_bodies[] = {2, 1, INT32_MAX};
    const conditional data = {find_condition(graph, parameters->handle), parameters->type, NULL};
    CUgraph owner = graph;
    while (data.condition && owner && owner != data.condition->graph) owner = owner->parent;
    REQUIRE_VALUE(data.condition && owner, "the handle was not created for this graph or one around it");
    REQUIRE_VALUE(!data.condition->has_node, "the handle already has a node");
    REQUIRE_VALUE(parameters->ctx == data.condition->context, "the node's context is not that of its handle");
    REQUIRE_VALUE(data.type <= CU_GRAPH_COND_TYPE_SWITCH, "unknown type of conditional node");
    REQUIRE_VALUE(parameters->size && parameters->size <= most_bodies[data.type], "%s nodes can't have %u bodies",
                  names[data.type], parameters->size);
    const sim_job job = {
        .kind = "conditional", .name = names[data.type], .run = run_conditional, .data = &data, .bytes = sizeof data};
    *node = sim_new_work(job, parameters->ctx, -1);
    (*node)->bodies = parameters->phGraph_out = sim_zeroed(parameters->size * sizeof(CUgraph));
    while ((unsigned)(*node)->body_count < parameters->size)
        (*node)->bodies[(*node)->body_count++] = sim_new_graph(graph);
    data.condition->has_node = true;
    return CUDA_SUCCESS;
}

CUresult sim_check_conditionals(CUgraph graph, CUcontext body_context) {
    for (const sim_condition *condition = graph->conditions; condition; condition = condition->next)
        REQUIRE_VALUE(condition->has_node, "a conditional handle has no node");
    for (int i = 0; i < graph->nodes.count; i++) {
        const sim_work *node = graph->nodes.at[i];
        REQUIRE(!body_context || !node->job.unfit_for_body, CUDA_ERROR_NOT_SUPPORTED,
                "the body of a conditional node holds %s", node->job.unfit_for_body);
        REQUIRE_VALUE(!body_context || node->context == body_context,
                      "the body of a conditional node spans two contexts");
        for (int j = 0; j < node->body_count; j++) TRY(sim_check_conditionals(node->bodies[j], node->context));
    }
    return CUDA_SUCCESS;
}
