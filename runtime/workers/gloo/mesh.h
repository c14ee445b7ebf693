/* Gloo, in C. Its threads inherit the signal mask of the one that opens the mesh, and any call may raise SIGPIPE. */
#ifndef LKS_RUNTIME_WORKERS_GLOO_MESH_H
#define LKS_RUNTIME_WORKERS_GLOO_MESH_H

#include "runtime/workers/engine.h"

#include <stdint.h>

typedef struct lks_mesh lks_mesh;

/* Where one worker waits for one other. */
typedef struct lks_mesh_address {
    uint32_t size;
    char bytes[252];
} lks_mesh_address;

/* Fills in an address on `host` for each other worker. Close `*out` even if this fails. */
lks_status lks_mesh_open(const lks_link_options *options, const char *host, lks_mesh_address *addresses, lks_mesh **out,
                         lks_error *err);
/* `addresses` has what each other worker filled in for this one. */
lks_status lks_mesh_connect(lks_mesh *mesh, const lks_mesh_address *addresses, lks_error *err);
void lks_mesh_close(lks_mesh *mesh);

/* As lks_engine has them. */
lks_status lks_mesh_sum(lks_mesh *mesh, lks_lane lane, void *data, lks_dtype dtype, size_t count, lks_error *err);
lks_status lks_mesh_gather(lks_mesh *mesh, void *data, const size_t *starts, lks_error *err);
lks_status lks_mesh_broadcast(lks_mesh *mesh, void *data, size_t bytes, lks_error *err);
void lks_mesh_interrupt(lks_mesh *mesh);

#endif
