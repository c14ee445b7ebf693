/* TCP with deadlines, which are in the seconds of lks_seconds. No socket blocks or raises SIGPIPE. */
#ifndef LKS_RUNTIME_WORKERS_GLOO_SOCKET_H
#define LKS_RUNTIME_WORKERS_GLOO_SOCKET_H

#include "runtime/workers/engine.h"

#include <poll.h>

enum { LKS_NUMERIC_HOST_BYTES = 64 };

/* These three try until the deadline, since a cluster's names and processes appear in their own time. */
lks_status lks_listen_at(const lks_endpoint *endpoint, double deadline, int *socket, lks_error *err);
lks_status lks_connect_to(const lks_endpoint *endpoint, double deadline, int *socket, lks_error *err);
/* The address of this machine that the endpoint's host stands for. */
lks_status lks_find_own_address(const lks_endpoint *endpoint, double deadline, char address[LKS_NUMERIC_HOST_BYTES],
                                lks_error *err);

/* Whether any is ready by the deadline. */
bool lks_poll_until(struct pollfd *sockets, int count, double deadline);
/* All the bytes, or else what has become of the peer. */
lks_presence lks_send(int socket, const void *bytes, size_t count, double deadline);
lks_presence lks_receive(int socket, void *bytes, size_t count, double deadline);
/* Sets it to -1, which it may be already. */
void lks_hang_up(int *socket);

#endif
