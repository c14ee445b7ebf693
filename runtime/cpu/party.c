#include "runtime/cpu/party.h"

#include "runtime/cpu/instance.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_party party;
    lks_team *team;
} cpus;

static void close_party(lks_party *party) {
    lks_team_close(((cpus *)party)->team);
    free(party);
}

static lks_status allocate(lks_party *party, size_t bytes, void **address, lks_error *err) {
    (void)party;
    *address = aligned_alloc(LKS_LINE_BYTES, (bytes / LKS_LINE_BYTES + 1) * LKS_LINE_BYTES);
    return *address ? LKS_OK
                    : lks_fail(err, LKS_NO_MEMORY, "out of memory: a variable needs %.1f MB", (double)bytes / 1e6);
}

static void release(lks_party *party, void *address) {
    (void)party;
    free(address);
}

static lks_status copy(lks_party *party, void *to, const void *from, size_t bytes, lks_error *err) {
    (void)party, (void)err;
    if (bytes > 0) memcpy(to, from, bytes);
    return LKS_OK;
}

static lks_status call(lks_party *party, lks_loaded *loaded, const lks_call *what, lks_failure *failure,
                       lks_error *err) {
    cpus *own = (cpus *)party;
    if (own->team && lks_team_is_lost(own->team)) {
        lks_team_close(own->team);
        own->team = NULL;
    }
    lks_status status =
        own->team ? LKS_OK
                  : lks_team_open_among(1 + party->neighbours, party->replicas, party->threads, &own->team, err);
    if (status == LKS_OK) status = lks_instance_run((lks_instance *)loaded, own->team, what, failure, err);
    if (status != LKS_OK && party->transport) party->transport->abandon(party->transport, party);
    return status;
}

static const lks_party_kind cpu_kind = {.close = close_party,
                                        .allocate = allocate,
                                        .release = release,
                                        .write = copy,
                                        .read = copy,
                                        .load = lks_instance_open,
                                        .unload = lks_instance_close,
                                        .call = call};

lks_status lks_open_cpu_party(int replicas, int threads, lks_party **out, lks_error *err) {
    cpus *own = calloc(1, sizeof *own);
    if (!own) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    own->party = (lks_party){.kind = &cpu_kind, .replicas = replicas, .threads = threads};
    *out = &own->party;
    return LKS_OK;
}
