#include "runtime/workers/gloo/socket.h"

#include "runtime/waiting.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CONNECT_SECONDS = 5, LONGEST_POLL_SECONDS = 3600 };

bool lks_poll_until(struct pollfd *sockets, int count, double deadline) {
    for (;;) {
        const double left = fmin(LONGEST_POLL_SECONDS, fmax(0, deadline - lks_seconds()));
        if (poll(sockets, (nfds_t)count, (int)ceil(1000 * left)) > 0) return true;
        if (left == 0) return false;
    }
}

static lks_presence transfer(int socket, short direction, char *bytes, size_t count, double deadline) {
    while (count > 0) {
        if (!lks_poll_until(&(struct pollfd){.fd = socket, .events = direction}, 1, deadline)) return LKS_SILENT;
        const ssize_t done =
            direction == POLLIN ? recv(socket, bytes, count, 0) : send(socket, bytes, count, MSG_NOSIGNAL);
        if (done < 0 && (errno == EAGAIN || errno == EINTR)) continue;
        if (done <= 0) return LKS_GONE;
        bytes += done;
        count -= (size_t)done;
    }
    return LKS_HERE;
}

lks_presence lks_send(int socket, const void *bytes, size_t count, double deadline) {
    return transfer(socket, POLLOUT, (char *)bytes, count, deadline);
}

lks_presence lks_receive(int socket, void *bytes, size_t count, double deadline) {
    return transfer(socket, POLLIN, bytes, count, deadline);
}

void lks_hang_up(int *socket) {
    if (*socket >= 0) close(*socket);
    *socket = -1;
}

/* Gives 0, or an errno. */
typedef int attempt(int socket, const struct addrinfo *address, double deadline);

static int try_binding(int socket, const struct addrinfo *address, double deadline) {
    (void)deadline;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return bind(socket, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
}

static int try_listening(int socket, const struct addrinfo *address, double deadline) {
    const int problem = try_binding(socket, address, deadline);
    return problem || listen(socket, SOMAXCONN) == 0 ? problem : errno;
}

static int try_connecting(int socket, const struct addrinfo *address, double deadline) {
    if (connect(socket, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS) return errno;
    if (!lks_poll_until(&(struct pollfd){.fd = socket, .events = POLLOUT}, 1,
                        fmin(deadline, lks_seconds() + CONNECT_SECONDS)))
        return ETIMEDOUT;
    int problem = 0;
    struct sockaddr_storage own = {0};
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof problem});
    getsockname(socket, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    if (problem || memcmp(&own, address->ai_addr, address->ai_addrlen) != 0) return problem;
    /* Nothing listens yet, and the system gave this socket the very port, so it reached itself. */
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    return ECONNREFUSED;
}

/* Gives NULL, or why none of the host's addresses would do. */
static const char *try_each(const char *host, const char *port, attempt *use, double deadline, int *out, int *problem) {
    struct addrinfo *found = NULL;
    const int unknown =
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &found);
    *problem = EHOSTUNREACH;
    if (unknown) return gai_strerror(unknown);
    for (const struct addrinfo *address = found; address && *problem && *problem != EADDRINUSE;
         address = address->ai_next) {
        *out = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        *problem = *out < 0 ? errno : use(*out, address, deadline);
        if (*problem) lks_hang_up(out);
    }
    freeaddrinfo(found);
    return *problem ? strerror(*problem) : NULL;
}

static const char *keep_trying(const char *host, const char *port, attempt *use, double deadline, int *out) {
    for (const double start = lks_seconds();;) {
        int problem = 0;
        const char *reason = try_each(host, port, use, deadline, out, &problem);
        const double now = lks_seconds();
        if (!reason || problem == EADDRINUSE || problem == EACCES || now >= deadline) return reason;
        lks_poll_until(NULL, 0, fmin(deadline, now + fmin(1, 0.005 + (now - start) / 10)));
    }
}

lks_status lks_listen_at(const lks_endpoint *endpoint, double deadline, int *socket, lks_error *err) {
    const char *reason = keep_trying(endpoint->host, endpoint->port, try_listening, deadline, socket);
    if (!reason) return LKS_OK;
    return lks_fail(err, LKS_UNAVAILABLE, "can't listen at %s:%s, which TF_CONFIG gives this task: %s", endpoint->host,
                    endpoint->port, reason);
}

lks_status lks_connect_to(const lks_endpoint *endpoint, double deadline, int *socket, lks_error *err) {
    const char *reason = keep_trying(endpoint->host, endpoint->port, try_connecting, deadline, socket);
    if (!reason) return LKS_OK;
    return lks_fail(err, LKS_UNAVAILABLE, "can't reach worker 0 (%s:%s): %s; if it is only late, raise --timeout",
                    endpoint->host, endpoint->port, reason);
}

lks_status lks_find_own_address(const lks_endpoint *endpoint, double deadline, char address[LKS_NUMERIC_HOST_BYTES],
                                lks_error *err) {
    int socket = -1;
    const char *reason = keep_trying(endpoint->host, "0", try_binding, deadline, &socket);
    if (reason)
        return lks_fail(err, LKS_UNAVAILABLE, "TF_CONFIG puts this task on %s, which is no address of this machine: %s",
                        endpoint->host, reason);
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof own;
    if (socket >= 0) getsockname(socket, (struct sockaddr *)&own, &size);
    lks_hang_up(&socket);
    if (getnameinfo((struct sockaddr *)&own, size, address, LKS_NUMERIC_HOST_BYTES, NULL, 0, NI_NUMERICHOST) == 0)
        return LKS_OK;
    return lks_fail(err, LKS_UNAVAILABLE, "can't find the address of %s", endpoint->host);
}
