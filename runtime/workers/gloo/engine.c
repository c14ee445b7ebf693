/* The Gloo engine. Gloo carries every collective. Our own lines to the first worker carry only Gloo's addresses at the
 * start, and one byte at the end: a goodbye, or the answer to a roll call. */
#include "runtime/workers/engine.h"

#include "runtime/waiting.h"
#include "runtime/workers/gloo/door.h"
#include "runtime/workers/gloo/mesh.h"
#include "runtime/workers/gloo/socket.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_link link;
    lks_link_options options;
    lks_mesh *mesh;
    bool said_last_word;
    int lines[];
} network;

/* Gloo writes to its sockets from the caller's thread, and a dead peer must not kill the process. */
static sigset_t hold_sigpipe(void) {
    sigset_t held, before;
    sigemptyset(&held);
    sigaddset(&held, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &held, &before);
    return before;
}

static lks_status release_sigpipe(const sigset_t *before, lks_status status) {
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGPIPE);
    if (status != LKS_OK && !sigismember(before, SIGPIPE)) sigtimedwait(&held, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, before, NULL);
    return status;
}

static lks_status sum(lks_link *link, lks_lane lane, void *data, lks_dtype dtype, size_t count, lks_error *err) {
    const sigset_t before = hold_sigpipe();
    return release_sigpipe(&before, lks_mesh_sum(((network *)link)->mesh, lane, data, dtype, count, err));
}

static lks_status gather(lks_link *link, void *data, const size_t *starts, lks_error *err) {
    const sigset_t before = hold_sigpipe();
    return release_sigpipe(&before, lks_mesh_gather(((network *)link)->mesh, data, starts, err));
}

static lks_status broadcast(lks_link *link, void *data, size_t bytes, lks_error *err) {
    const sigset_t before = hold_sigpipe();
    return release_sigpipe(&before, lks_mesh_broadcast(((network *)link)->mesh, data, bytes, err));
}

static void interrupt(lks_link *link) {
    lks_mesh_interrupt(((network *)link)->mesh);
}

/* A worker's last word is its own lks_presence. */
static char hear_last_word(int line, double deadline) {
    char word = LKS_GONE;
    const lks_presence presence = lks_receive(line, &word, 1, deadline);
    return (char)(presence != LKS_HERE ? presence : word == LKS_HERE ? LKS_HERE : LKS_GONE);
}

/* The first worker asks for all, since the others can't tell a lost worker from one that gave up over it. */
static void call_roll(lks_link *link, char *presences) {
    network *p = (network *)link;
    const double now = lks_seconds(), grace = p->options.grace;
    p->said_last_word = true;
    if (link->worker > 0) {
        lks_send(p->lines[0], &(char){LKS_HERE}, 1, now);
        presences[0] = (char)lks_receive(p->lines[0], presences, (size_t)link->workers, now + 2 * grace);
        return;
    }
    for (int w = 1; w < link->workers; w++) presences[w] = hear_last_word(p->lines[w], now + grace);
    for (int w = 1; w < link->workers; w++) lks_send(p->lines[w], presences, (size_t)link->workers, now);
}

/* Gloo drops what it has not yet sent when it closes, so each waits a little for the others to be done too. */
static void say_goodbye(const network *p) {
    const double deadline = lks_seconds() + p->options.grace;
    if (p->link.worker > 0) lks_send(p->lines[0], &(char){LKS_GONE}, 1, deadline);
    for (int w = 0; w < p->link.workers; w++)
        if (p->lines[w] >= 0) hear_last_word(p->lines[w], deadline);
}

static void close_link(lks_link *link) {
    network *p = (network *)link;
    if (!p->said_last_word) say_goodbye(p);
    for (int w = 0; w < link->workers; w++) lks_hang_up(&p->lines[w]);
    lks_mesh_close(p->mesh);
    free(p);
}

static lks_status require(const network *p, int worker, lks_presence presence, lks_error *err) {
    const lks_endpoint *at = &p->options.endpoints[worker];
    if (presence == LKS_HERE) return LKS_OK;
    return lks_fail(err, LKS_UNAVAILABLE, "worker %d (%s:%s) %s while the job was starting", worker, at->host, at->port,
                    presence == LKS_GONE ? "left" : "fell silent");
}

/* Each worker gives a row of the first one's table, and gets its column back. */
static lks_status swap_addresses(const network *p, lks_mesh_address *table, lks_error *err) {
    const double deadline = lks_seconds() + p->options.patience;
    const size_t count = (size_t)p->link.workers, row = count * sizeof *table;
    if (p->link.worker > 0) {
        LKS_TRY(require(p, 0, lks_send(p->lines[0], table, row, deadline), err));
        return require(p, 0, lks_receive(p->lines[0], table, row, deadline), err);
    }
    for (size_t w = 1; w < count; w++)
        LKS_TRY(require(p, (int)w, lks_receive(p->lines[w], table + w * count, row, deadline), err));
    for (size_t w = 1; w < count; w++) {
        for (size_t other = 0; other < w; other++) {
            const lks_mesh_address kept = table[w * count + other];
            table[w * count + other] = table[other * count + w];
            table[other * count + w] = kept;
        }
    }
    for (size_t w = 1; w < count; w++)
        LKS_TRY(require(p, (int)w, lks_send(p->lines[w], table + w * count, row, deadline), err));
    return LKS_OK;
}

/* Gloo takes whoever connects first, so its ports open only once every worker is ready to use them. */
static lks_status join(network *p, lks_mesh_address *table, lks_error *err) {
    char host[LKS_NUMERIC_HOST_BYTES];
    LKS_TRY(
        lks_find_own_address(&p->options.endpoints[p->link.worker], lks_seconds() + p->options.patience, host, err));
    LKS_TRY(lks_assemble(&p->options, p->lines, err));
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const lks_status status = lks_mesh_open(&p->options, host, table, &p->mesh, err);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    LKS_TRY(status);
    LKS_TRY(swap_addresses(p, table, err));
    before = hold_sigpipe();
    return release_sigpipe(&before, lks_mesh_connect(p->mesh, table, err));
}

static lks_status open_link(const lks_link_options *options, lks_link **out, lks_error *err) {
    const size_t count = (size_t)options->workers;
    network *p = calloc(1, sizeof *p + count * sizeof *p->lines);
    if (!p) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    p->link = (lks_link){.worker = options->worker, .workers = options->workers, .concurrent = true};
    p->options = *options;
    for (size_t w = 0; w < count; w++) p->lines[w] = -1;
    lks_mesh_address *table = calloc(options->worker == 0 ? count * count : count, sizeof *table);
    const lks_status status = table ? join(p, table, err) : lks_fail(err, LKS_NO_MEMORY, "out of memory");
    free(table);
    p->said_last_word = status != LKS_OK;
    if (status == LKS_OK)
        *out = &p->link;
    else
        close_link(&p->link);
    return status;
}

LKS_ENGINE_EXPORT const lks_engine lks_engine_module = {.version = LKS_VERSION,
                                                        .library = LKS_ENGINE_LIBRARY,
                                                        .open = open_link,
                                                        .sum = sum,
                                                        .gather = gather,
                                                        .broadcast = broadcast,
                                                        .interrupt = interrupt,
                                                        .call_roll = call_roll,
                                                        .close = close_link};
