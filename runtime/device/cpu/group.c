#include "runtime/device/cpu/group.h"

#include "runtime/device/cpu/instance.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_device_group group;
    lks_thread_pool *pool;
    lks_workspace workspace;
} cpus;

static void close_group(lks_device_group *group) {
    lks_pool_close(((cpus *)group)->pool);
    lks_workspace_release(&((cpus *)group)->workspace);
    free(group);
}

static lks_status allocate(lks_device_group *group, size_t bytes, void **address, lks_error *err) {
    (void)group;
    *address = aligned_alloc(LKS_LINE_BYTES, (bytes / LKS_LINE_BYTES + 1) * LKS_LINE_BYTES);
    return *address ? LKS_OK
                    : lks_fail(err, LKS_NO_MEMORY, "out of memory: a variable needs %.1f MB", (double)bytes / 1e6);
}

static void release(lks_device_group *group, void *address) {
    (void)group;
    free(address);
}

static lks_status copy(lks_device_group *group, void *to, const void *from, size_t bytes, lks_error *err) {
    (void)group, (void)err;
    if (bytes > 0) memcpy(to, from, bytes);
    return LKS_OK;
}

static lks_status load(lks_device_group *group, const lks_executable *executable, const lks_device_program *program,
                       lks_loaded **out, lks_error *err) {
    return lks_instance_open(group, &((cpus *)group)->workspace, executable, program, out, err);
}

static lks_status call(lks_device_group *group, lks_loaded *loaded, const lks_call *what, lks_failure *failure,
                       lks_error *err) {
    cpus *own = (cpus *)group;
    if (own->pool && lks_pool_is_lost(own->pool)) {
        lks_pool_close(own->pool);
        own->pool = NULL;
    }
    lks_status status =
        own->pool ? LKS_OK
                  : lks_pool_open_among(1 + group->neighbours, group->replicas, group->target.threads, &own->pool, err);
    if (status == LKS_OK) status = lks_instance_run((lks_instance *)loaded, own->pool, what, failure, err);
    if (status != LKS_OK && group->communicator) group->communicator->abandon(group->communicator, group);
    return status;
}

static const lks_device_group_kind cpu_kind = {.close = close_group,
                                               .allocate = allocate,
                                               .release = release,
                                               .write = copy,
                                               .read = copy,
                                               .load = load,
                                               .unload = lks_instance_close,
                                               .call = call};

lks_status lks_open_cpu_group(lks_group_target target, lks_device_group **out, lks_error *err) {
    cpus *own = calloc(1, sizeof *own);
    if (!own) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    own->group = (lks_device_group){.kind = &cpu_kind, .target = target, .replicas = target.replicas};
    *out = &own->group;
    return LKS_OK;
}
