#include "support/copy_crew.h"

#include "support/thread.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Chosen, not tuned. A helper is woken for each so many chunks, and takes them as it comes to them. */
enum { MOST_HELPERS = 3, CHUNK_BYTES = 256 << 10, CHUNKS_PER_THREAD = 4 };

struct lks_copy_crew {
    pthread_t helpers[MOST_HELPERS];
    int count, wanted; /* helpers that have been started, and that may be */
    sem_t asked, answered;
    bool closing;
    char *to;
    const char *from;
    size_t bytes;
    atomic_size_t taken;
};

static void await(sem_t *signal) {
    while (sem_wait(signal) != 0) continue;
}

static void copy_chunks(lks_copy_crew *crew) {
    for (size_t at = 0; (at = atomic_fetch_add(&crew->taken, CHUNK_BYTES)) < crew->bytes;)
        memcpy(crew->to + at, crew->from + at, crew->bytes - at < CHUNK_BYTES ? crew->bytes - at : CHUNK_BYTES);
}

static void *help(void *context) {
    lks_copy_crew *crew = context;
    for (await(&crew->asked); !crew->closing; await(&crew->asked)) {
        copy_chunks(crew);
        sem_post(&crew->answered);
    }
    return NULL;
}

lks_copy_crew *lks_copy_crew_open(int threads) {
    lks_copy_crew *crew = threads > 1 ? calloc(1, sizeof *crew) : NULL;
    if (!crew) return NULL;
    crew->wanted = threads - 1 < MOST_HELPERS ? threads - 1 : MOST_HELPERS;
    sem_init(&crew->asked, 0, 0);
    sem_init(&crew->answered, 0, 0);
    return crew;
}

void lks_copy_crew_close(lks_copy_crew *crew) {
    if (!crew) return;
    crew->closing = true;
    for (int i = 0; i < crew->count; i++) sem_post(&crew->asked);
    for (int i = 0; i < crew->count; i++) pthread_join(crew->helpers[i], NULL);
    sem_destroy(&crew->asked);
    sem_destroy(&crew->answered);
    free(crew);
}

/* Gives how many there are, up to `useful`. */
static int muster(lks_copy_crew *crew, size_t useful) {
    while ((size_t)crew->count < useful && crew->count < crew->wanted) {
        if (lks_start_thread(&crew->helpers[crew->count], help, crew) == 0)
            crew->count++;
        else
            crew->wanted = crew->count;
    }
    return useful < (size_t)crew->count ? (int)useful : crew->count;
}

void lks_crew_copy(lks_copy_crew *crew, void *to, const void *from, size_t bytes) {
    const size_t threads = bytes / ((size_t)CHUNKS_PER_THREAD * CHUNK_BYTES);
    const int helpers = crew && threads > 1 ? muster(crew, threads - 1) : 0;
    if (helpers == 0) {
        memcpy(to, from, bytes);
        return;
    }
    crew->to = to;
    crew->from = from;
    crew->bytes = bytes;
    crew->taken = 0;
    for (int i = 0; i < helpers; i++) sem_post(&crew->asked);
    copy_chunks(crew);
    for (int i = 0; i < helpers; i++) await(&crew->answered);
}
