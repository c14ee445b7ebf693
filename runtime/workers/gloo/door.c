#include "runtime/workers/gloo/door.h"

#include "runtime/waiting.h"
#include "runtime/workers/gloo/socket.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define GREETING "lockstep hello"

enum { LONGEST_TOKEN = 256, SPARE_VISITORS = 64, LISTED_WORKERS = 3 };

/* All that is ever read from a stranger. */
typedef struct {
    char greeting[16];
    uint32_t worker, workers;
    char token[LONGEST_TOKEN];
} hello;

/* Empty once all are there; otherwise why the job can't start. */
typedef struct {
    char text[768];
} answer;

typedef struct {
    int socket; /* -1 if the place is free */
    size_t received;
    hello said;
} visitor;

/* Visitors get the places in turn, so those who say nothing are pushed out in the end, and hold nobody up. */
typedef struct {
    const lks_link_options *options;
    hello own;
    int listener, *lines;
    visitor *visitors;
    int places, next_place;
    struct pollfd *watched; /* the listener, the places, then the lines */
    const char *refusal;    /* the last */
} door;

static int count_absent(const door *d) {
    int absent = 0;
    for (int w = 1; w < d->options->workers; w++) absent += d->lines[w] < 0;
    return absent;
}

/* It takes as long wherever they differ. */
static bool has_token(const hello *said, const hello *own) {
    volatile char difference = 0;
    for (int i = 0; i < LONGEST_TOKEN; i++) difference = (char)(difference | (said->token[i] ^ own->token[i]));
    return difference == 0;
}

static const char *find_objection(const door *d, const hello *said) {
    if (!has_token(said, &d->own)) return "its LOCKSTEP_TOKEN is not the job's";
    if (said->workers != d->own.workers || said->worker >= said->workers)
        return "its TF_CONFIG lists another number of workers";
    return said->worker == 0 || d->lines[said->worker] >= 0 ? "another process has its task in TF_CONFIG" : NULL;
}

static void hear(door *d, visitor *v) {
    const ssize_t count = recv(v->socket, (char *)&v->said + v->received, sizeof v->said - v->received, 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    v->received += count > 0 ? (size_t)count : 0;
    if (count > 0 && v->received < sizeof v->said) return;
    if (count > 0 && memcmp(v->said.greeting, d->own.greeting, sizeof d->own.greeting) == 0) {
        const char *objection = find_objection(d, &v->said);
        if (!objection) {
            d->lines[v->said.worker] = v->socket;
            v->socket = -1;
            return;
        }
        answer refusal = {""};
        d->refusal = objection;
        snprintf(refusal.text, sizeof refusal.text, "the first worker turned this one away: %s", objection);
        lks_send(v->socket, &refusal, sizeof refusal, 0);
    }
    lks_hang_up(&v->socket);
}

static lks_status let_in(door *d, lks_error *err) {
    visitor *place = &d->visitors[d->next_place];
    d->next_place = d->next_place + 1 < d->places ? d->next_place + 1 : 0;
    lks_hang_up(&place->socket);
    *place = (visitor){.socket = accept4(d->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (place->socket >= 0 || errno != EMFILE) return LKS_OK;
    return lks_fail(err, LKS_UNAVAILABLE, "the first worker has too many open files: raise `ulimit -n`");
}

static lks_status name_absent(const door *d, lks_error *err) {
    char names[400] = "";
    int listed = 0;
    for (int w = 1; w < d->options->workers; w++) {
        const size_t used = strlen(names);
        const lks_endpoint *at = &d->options->endpoints[w];
        if (d->lines[w] < 0 && listed++ < LISTED_WORKERS)
            snprintf(names + used, sizeof names - used, "%sworker %d (%.90s:%s)", used ? ", " : "", w, at->host,
                     at->port);
    }
    return lks_fail(err, LKS_UNAVAILABLE, "%s%s did not join in time; %s%s", names,
                    listed > LISTED_WORKERS ? " and more" : "",
                    d->refusal ? "one process was turned away: " : "if that is only slow, raise --timeout",
                    d->refusal ? d->refusal : "");
}

/* A worker says nothing more until all are there, so a line that stirs has closed, and frees its task for a restart. */
static lks_status admit_all(door *d, double deadline, lks_error *err) {
    struct pollfd *places = d->watched + 1, *lines = places + d->places;
    const int workers = d->options->workers, count = 1 + d->places + workers;
    while (count_absent(d) > 0) {
        d->watched->fd = d->listener;
        for (int i = 0; i < d->places; i++) places[i].fd = d->visitors[i].socket;
        for (int w = 0; w < workers; w++) lines[w].fd = d->lines[w];
        for (int i = 0; i < count; i++) d->watched[i].events = POLLIN;
        if (lks_seconds() > deadline || !lks_poll_until(d->watched, count, deadline)) return name_absent(d, err);
        for (int w = 0; w < workers; w++)
            if (lines[w].revents) lks_hang_up(&d->lines[w]);
        for (int i = 0; i < d->places; i++)
            if (places[i].revents) hear(d, &d->visitors[i]);
        if (d->watched->revents) LKS_TRY(let_in(d, err));
    }
    return LKS_OK;
}

static lks_status keep_door(door *d, double deadline, lks_error *err) {
    d->places = d->options->workers + SPARE_VISITORS;
    d->visitors = calloc((size_t)d->places, sizeof *d->visitors);
    d->watched = calloc(1 + (size_t)d->places + (size_t)d->options->workers, sizeof *d->watched);
    for (int i = 0; d->visitors && i < d->places; i++) d->visitors[i].socket = -1;
    lks_error outcome = {0};
    if (!d->visitors || !d->watched)
        lks_set_error(&outcome, LKS_NO_MEMORY, "out of memory");
    else if (lks_listen_at(d->options->endpoints, deadline, &d->listener, &outcome) == LKS_OK)
        admit_all(d, deadline, &outcome);
    lks_hang_up(&d->listener);
    for (int i = 0; d->visitors && i < d->places; i++) lks_hang_up(&d->visitors[i].socket);
    free(d->visitors);
    free(d->watched);
    answer verdict = {""};
    snprintf(verdict.text, sizeof verdict.text, "%.760s", outcome.message);
    for (int w = 1; w < d->options->workers; w++)
        if (d->lines[w] >= 0) lks_send(d->lines[w], &verdict, sizeof verdict, 0);
    return outcome.status == LKS_OK ? LKS_OK : lks_fail(err, outcome.status, "%s", outcome.message);
}

/* One line and then zeros. What another program sends is neither a welcome nor fit to show. */
static bool is_well_formed(const answer *verdict) {
    const size_t length = strnlen(verdict->text, sizeof verdict->text - 1);
    for (size_t at = 0; at < sizeof verdict->text; at++)
        if (at < length ? (unsigned char)verdict->text[at] < ' ' : verdict->text[at] != '\0') return false;
    return true;
}

/* A first worker that hangs up may be starting again. */
static lks_status knock(const lks_link_options *options, const hello *own, double deadline, int *line, lks_error *err) {
    answer verdict = {""};
    lks_presence first = LKS_GONE;
    while (first == LKS_GONE && lks_seconds() < deadline) {
        if (*line >= 0) lks_poll_until(NULL, 0, lks_seconds() + options->grace / 10);
        lks_hang_up(line);
        LKS_TRY(lks_connect_to(options->endpoints, deadline, line, err));
        /* Its own time runs out sooner, and then it says who is missing. */
        const double answered_by = lks_seconds() + options->patience + options->grace;
        lks_send(*line, own, sizeof *own, answered_by);
        first = lks_receive(*line, &verdict, sizeof verdict, answered_by);
    }
    if (first != LKS_HERE || !is_well_formed(&verdict))
        return lks_fail(err, LKS_UNAVAILABLE, "worker 0 (%s:%s) does not answer, or something else has its port",
                        options->endpoints->host, options->endpoints->port);
    return *verdict.text ? lks_fail(err, LKS_UNAVAILABLE, "%.760s", verdict.text) : LKS_OK;
}

lks_status lks_assemble(const lks_link_options *options, int *lines, lks_error *err) {
    const double deadline = lks_seconds() + options->patience;
    const size_t token_bytes = strlen(options->token);
    if (token_bytes > LONGEST_TOKEN)
        return lks_fail(err, LKS_INVALID, "LOCKSTEP_TOKEN is too long: the most is %d bytes", LONGEST_TOKEN);
    hello own = {GREETING, (uint32_t)options->worker, (uint32_t)options->workers, ""};
    memcpy(own.token, options->token, token_bytes);
    if (options->worker > 0) return knock(options, &own, deadline, lines, err);
    return keep_door(&(door){.options = options, .own = own, .listener = -1, .lines = lines}, deadline, err);
}
