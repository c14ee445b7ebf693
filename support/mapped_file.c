#include "support/mapped_file.h"

#include "support/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

/* The system would tell of a writer by a signal, and those are the host's. So the watcher asks, this often. */
enum { POLL_NANOSECONDS = 200000000, SECOND = 1000000000 };

struct lks_mapped_file {
    char *bytes;
    size_t size;
    int descriptor; /* -1 once the bytes are a copy */
    int inherited;  /* while a lease is being taken: the descriptor before, which may have a parent's */
    struct stat opened;
    atomic_int references;
    pid_t process; /* that the rest belongs to */
    pthread_mutex_t lock;
    bool watched, lost;
    pthread_t watcher;
    sem_t started, stopped;
    char path[];
};

static bool is_unchanged(const lks_mapped_file *file) {
    struct stat now;
    return fstat(file->descriptor, &now) == 0 && (size_t)now.st_size == file->size &&
           memcmp(&now.st_mtim, &file->opened.st_mtim, sizeof now.st_mtim) == 0;
}

/* Not once a writer waits. */
static bool is_leased(int descriptor) {
    return fcntl(descriptor, F_GETLEASE) == F_RDLCK;
}

/* Gives whether the lease had held until now. A child has the same open file, so closing alone would not end it. */
static bool close_file(lks_mapped_file *file) {
    if (file->descriptor < 0) return false;
    const bool held = file->watched && file->process == getpid() && fcntl(file->descriptor, F_SETLEASE, F_UNLCK) == 0;
    close(file->descriptor);
    file->descriptor = -1;
    return held;
}

static bool read_whole(const lks_mapped_file *file, char *to) {
    for (size_t done = 0; done < file->size;) {
        const ssize_t got = pread(file->descriptor, to + done, file->size - done, (off_t)done);
        if (got == 0 || (got < 0 && errno != EINTR)) return false;
        if (got > 0) done += (size_t)got;
    }
    return true;
}

/* Other threads may be reading, and see the same bytes throughout. Without the memory for it, nothing changes. */
static bool replace_by_copy(lks_mapped_file *file) {
    char *copy = mmap(NULL, file->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return false;
    const bool whole = read_whole(file, copy), unchanged = is_unchanged(file);
    if (mremap(copy, file->size, file->size, MREMAP_MAYMOVE | MREMAP_FIXED, file->bytes) == MAP_FAILED) {
        munmap(copy, file->size);
        return false;
    }
    const bool guarded = close_file(file);
    file->lost = !whole || !(guarded || unchanged);
    return true;
}

static bool keep_safe(lks_mapped_file *file) {
    pthread_mutex_lock(&file->lock);
    const bool safe = file->descriptor < 0 || (file->watched && is_leased(file->descriptor)) || replace_by_copy(file);
    pthread_mutex_unlock(&file->lock);
    return safe;
}

/* The lease's signal goes to this thread, which blocks it for good. */
static void *watch(void *argument) {
    lks_mapped_file *file = argument;
    file->watched = fcntl(file->descriptor, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}) == 0 &&
                    fcntl(file->descriptor, F_SETLEASE, F_RDLCK) == 0 &&
                    (is_leased(file->inherited) || is_unchanged(file));
    const bool watched = file->watched;
    sem_post(&file->started);
    while (watched) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += POLL_NANOSECONDS;
        until = (struct timespec){until.tv_sec + until.tv_nsec / SECOND, until.tv_nsec % SECOND};
        if (sem_clockwait(&file->stopped, CLOCK_MONOTONIC, &until) == 0) break;
        keep_safe(file);
    }
    return NULL;
}

/* A lease belongs to an open file, so this opens one that no other process has. */
static void start_watching(lks_mapped_file *file) {
    file->process = getpid();
    file->watched = false;
    pthread_mutex_init(&file->lock, NULL);
    sem_init(&file->started, 0, 0);
    sem_init(&file->stopped, 0, 0);
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file->descriptor);
    const int own = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (own < 0) return;
    file->inherited = file->descriptor;
    file->descriptor = own;
    if (lks_start_thread(&file->watcher, watch, file) == 0) {
        while (sem_wait(&file->started) != 0) {
        }
        if (!file->watched) pthread_join(file->watcher, NULL);
    }
    close(file->inherited);
}

/* Those whose every change passes through this kernel. An overlay's layers may not be changed from outside. */
static bool honours_leases(int descriptor) {
    static const uint32_t local[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
    struct statfs system;
    for (size_t i = 0; i < sizeof local / sizeof *local && fstatfs(descriptor, &system) == 0; i++)
        if ((uint32_t)system.f_type == local[i]) return true;
    return false;
}

static void destroy(lks_mapped_file *file) {
    if (file->watched && file->process == getpid()) {
        sem_post(&file->stopped);
        pthread_join(file->watcher, NULL);
    }
    if (file->bytes != MAP_FAILED) munmap(file->bytes, file->size);
    close_file(file);
    free(file);
}

lks_mapped_file *lks_map_file(int descriptor, size_t size, const char *path) {
    lks_mapped_file *file = honours_leases(descriptor) ? malloc(sizeof *file + strlen(path) + 1) : NULL;
    if (!file) return NULL;
    *file = (lks_mapped_file){.bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0),
                              .size = size,
                              .descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0),
                              .references = 1};
    memcpy(file->path, path, strlen(path) + 1);
    if (file->bytes != MAP_FAILED && fstat(file->descriptor, &file->opened) == 0) start_watching(file);
    if (file->watched) return file;
    destroy(file);
    return NULL;
}

const char *lks_mapped_bytes(const lks_mapped_file *file) {
    return file->bytes;
}

lks_mapped_file *lks_retain_mapped_file(lks_mapped_file *file) {
    file->references++;
    return file;
}

void lks_release_mapped_file(lks_mapped_file *file) {
    if (file && --file->references == 0) destroy(file);
}

void lks_discard_pages(const void *bytes, size_t size) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), before = -(uintptr_t)bytes % page;
    if (size >= before + page) madvise((char *)bytes + before, (size - before) / page * page, MADV_DONTNEED);
}

lks_status lks_check_mapped_file(lks_mapped_file *file, lks_error *err) {
    if (file->process != getpid()) start_watching(file);
    if (!keep_safe(file))
        return lks_fail(err, LKS_NO_MEMORY, "out of memory for a copy of '%s', which is about to change", file->path);
    if (!file->lost) return LKS_OK;
    return lks_fail(err, LKS_IO,
                    "%s: the file changed while this process could not copy it, being stopped or newly forked; load "
                    "the weights again",
                    file->path);
}
