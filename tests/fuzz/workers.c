/* What a worker reads as it joins. No name is resolved, and the only sockets are local ones that are made here. */
#include "tests/fuzz/targets.h"

#include "runtime/workers/cluster.h"
#include "runtime/workers/gloo/door.h"
#include "runtime/workers/gloo/socket.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* setenv would keep every value for ever. */
bool fuzz_tf_config(lks_span input) {
    static const char name[] = "TF_CONFIG=";
    char *variable = calloc(1, sizeof name + input.size);
    FUZZ_REQUIRE(variable);
    memcpy(stpcpy(variable, name), input.bytes, input.size);
    putenv(variable);
    lks_cluster cluster;
    lks_error err;
    const bool took = fuzz_took(lks_read_cluster(&cluster, &err), &err);
    FUZZ_REQUIRE(!took || (cluster.worker >= 0 && cluster.worker < cluster.workers));
    FUZZ_REQUIRE(!took || cluster.engine != LKS_ENGINE_GLOO || cluster.workers == cluster.endpoint_count);
    for (int i = 0; took && i < cluster.endpoint_count; i++) {
        const long port = strtol(cluster.endpoints[i].port, NULL, 10);
        FUZZ_REQUIRE(*cluster.endpoints[i].host && port > 0 && port <= UINT16_MAX);
    }
    lks_cluster_release(&cluster);
    unsetenv("TF_CONFIG");
    free(variable);
    return took;
}

/* ---- The handshake ---- */

enum { WORKERS = 3, MOST_STRANGERS = 80, LONGEST_MESSAGE = 1024 };

static const char token[] = "sesame";

/* The linker sends the door's two ways to get a socket here, where one lies ready. */
static int prepared = -1;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(lks_listen_at) __wrap_lks_listen_at, __wrap_lks_connect_to;

lks_status __wrap_lks_listen_at(const lks_endpoint *endpoint, double deadline, int *socket, lks_error *err) {
    (void)endpoint;
    (void)deadline;
    *socket = prepared;
    prepared = -1;
    return *socket >= 0 ? LKS_OK : lks_fail(err, LKS_UNAVAILABLE, "nothing answers a second time");
}

lks_status __wrap_lks_connect_to(const lks_endpoint *endpoint, double deadline, int *socket, lks_error *err) {
    return __wrap_lks_listen_at(endpoint, deadline, socket, err);
}
/* NOLINTEND(bugprone-reserved-identifier) */

typedef struct {
    char bytes[LONGEST_MESSAGE];
    size_t size;
} message;

static void say(int line, lks_span bytes) {
    const size_t size = bytes.size < LONGEST_MESSAGE ? bytes.size : LONGEST_MESSAGE;
    FUZZ_REQUIRE(send(line, bytes.bytes, size, 0) == (ssize_t)size);
}

static message hear(int line) {
    message heard = {0};
    const ssize_t count = recv(line, heard.bytes, sizeof heard.bytes, MSG_DONTWAIT);
    heard.size = count > 0 ? (size_t)count : 0;
    return heard;
}

static lks_status assemble(int worker, lks_error *err) {
    static const lks_endpoint endpoints[WORKERS] = {{"first", "1"}, {"second", "2"}, {"third", "3"}};
    const lks_link_options options = {worker, WORKERS, endpoints, token, .patience = 60};
    int lines[WORKERS] = {-1, -1, -1};
    const lks_status status = lks_assemble(&options, lines, err);
    for (int i = 0; i < WORKERS; i++) lks_hang_up(&lines[i]);
    return status;
}

/* A worker knocks and gets `answer`. Gives whether it thinks that it is in, and what it said. */
static bool knock(int worker, lks_span answer, message *hello) {
    int ends[2];
    lks_error err;
    FUZZ_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    say(ends[0], answer);
    shutdown(ends[0], SHUT_WR);
    prepared = ends[1];
    const bool took = fuzz_took(assemble(worker, &err), &err);
    for (const char *at = err.message; !took && *at; at++) FUZZ_REQUIRE((unsigned char)*at >= ' ');
    *hello = hear(ends[0]);
    close(ends[0]);
    return took;
}

static int visit(lks_span said) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;
    const int line = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    FUZZ_REQUIRE(line >= 0 && getsockname(prepared, (struct sockaddr *)&address, &size) == 0);
    FUZZ_REQUIRE(connect(line, (struct sockaddr *)&address, size) == 0);
    say(line, said);
    return line;
}

static bool starts_with(lks_span said, const message *hello) {
    return said.size >= hello->size && memcmp(said.bytes, hello->bytes, hello->size) == 0;
}

/* Strangers come first, and then the workers. The job must start, and only a worker's own words may be let in. */
static bool keep_door(lks_span input) {
    static message hellos[WORKERS];
    for (int w = 1; w < WORKERS && hellos[w].size == 0; w++) knock(w, lks_span_of(""), &hellos[w]);
    prepared = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    /* An address without a name gets a fresh one. */
    FUZZ_REQUIRE(prepared >= 0 && bind(prepared, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) == 0);
    FUZZ_REQUIRE(listen(prepared, MOST_STRANGERS + WORKERS) == 0);
    lks_span said[MOST_STRANGERS + WORKERS];
    int lines[MOST_STRANGERS + WORKERS], count = 0, admitted = 0;
    for (; input.size > 0 && count < MOST_STRANGERS; count++) {
        const bool leaves = fuzz_choose(&input, 2);
        said[count] = fuzz_take_part(&input);
        lines[count] = visit(said[count]);
        if (leaves) lks_hang_up(&lines[count]);
    }
    for (int w = 1; w < WORKERS; w++, count++) {
        said[count] = (lks_span){hellos[w].bytes, hellos[w].size};
        lines[count] = visit(said[count]);
    }
    lks_error err;
    FUZZ_REQUIRE_OK(assemble(0, &err), &err);
    for (int i = 0; i < count; i++) {
        const message answer = lines[i] >= 0 ? hear(lines[i]) : (message){0};
        lks_hang_up(&lines[i]);
        if (answer.size == 0 || *answer.bytes) continue;
        FUZZ_REQUIRE(starts_with(said[i], &hellos[1]) || starts_with(said[i], &hellos[2]));
        admitted++;
    }
    FUZZ_REQUIRE(admitted < WORKERS);
    return admitted == WORKERS - 1;
}

bool fuzz_handshake(lks_span input) {
    message hello;
    return fuzz_choose(&input, 2) ? knock(1, input, &hello) : keep_door(input);
}
