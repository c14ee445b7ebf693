#include "data/input_file.h"

#include "data/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Chosen, not tuned, but for the size of a cache line. */
enum {
    SMALLEST_WATCHED = 16 << 10,
    SMALLEST_MAPPED = 64 << 10,
    SMALLEST_LEASED = 8 << 20, /* a lease takes a thread */
    START_BYTES = 4096,
    LARGEST_PIECE = 8 << 20, /* a full copier stays below the 2 GiB that one call moves */
    CACHE_LINE = 64,
    PREFETCHED = 512,
    POLL_MILLISECONDS = 100
};

struct lks_input_file {
    const char *path;
    const char *full_path; /* NULL unless the file is watched */
    struct stat opened;
    int descriptor;
    lks_cleanup *open, *memory;
    lks_span bytes;
    bool is_mapped;
    lks_mapped_file *leased;
    size_t header_size; /* of a mapping, which has a copy there while it is parsed */
    _Atomic int64_t next_poll;
};

/* ---- Changes ---- */

static lks_status compare(const lks_input_file *file, const struct stat *now, lks_error *err) {
    const struct stat *then = &file->opened;
    if (now->st_dev != then->st_dev || now->st_ino != then->st_ino) return LKS_OK;
    if (now->st_size == then->st_size && now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
        now->st_mtim.tv_nsec == then->st_mtim.tv_nsec)
        return LKS_OK;
    return lks_fail(err, LKS_IO,
                    "%s: the file %s while it was in use; to replace a file during a run, write another and rename it",
                    file->path, now->st_size < then->st_size ? "shrank" : "changed");
}

lks_status lks_input_file_check(const lks_input_file *file, lks_error *err) {
    struct stat now;
    return file && file->full_path && stat(file->full_path, &now) == 0 ? compare(file, &now, err) : LKS_OK;
}

lks_status lks_input_file_poll(lks_input_file *file, lks_error *err) {
    if (!file) return LKS_OK;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000;
    if (now < atomic_load_explicit(&file->next_poll, memory_order_relaxed)) return LKS_OK;
    LKS_TRY(lks_input_file_check(file, err));
    atomic_store_explicit(&file->next_poll, now + POLL_MILLISECONDS, memory_order_relaxed);
    return LKS_OK;
}

bool lks_input_file_is_mapped(const lks_input_file *file) {
    return file && file->is_mapped;
}

/* ---- Copying from a mapping ---- */

/* The pieces are the local side of the call, which the kernel reads as fast as we would. The pages of the other side
 * have to be pinned, but those lie together. */
lks_status lks_copier_flush(lks_copier *copier, lks_error *err) {
    const int pieces = copier->pieces, places = copier->places;
    if (pieces == 0) return LKS_OK;
    copier->pieces = copier->places = 0;
    ssize_t done = process_vm_writev(gettid(), copier->from, (size_t)pieces, copier->to, (size_t)places, 0);
    if (done < 0 && errno == ENOMEM) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    for (int i = 0; i < pieces; i++) {
        done -= (ssize_t)copier->from[i].iov_len;
        if (done >= 0) continue;
        LKS_TRY(lks_input_file_check(copier->files[i], err));
        return lks_fail(err, LKS_IO, "%s: part of the file can no longer be read; it shrank, or its disk failed",
                        copier->files[i]->path);
    }
    return LKS_OK;
}

static bool extend(struct iovec *range, const void *start, size_t size) {
    const bool fits = (char *)range->iov_base + range->iov_len == start && range->iov_len + size <= LARGEST_PIECE;
    if (fits) range->iov_len += size;
    return fits;
}

lks_status lks_copier_add(lks_copier *copier, void *to, const lks_input_file *file, const void *from, size_t size,
                          lks_error *err) {
    for (size_t done = 0, part = 0; done < size; done += part) {
        if (copier->pieces == LKS_COPIER_PIECES || copier->places == LKS_COPIER_PIECES)
            LKS_TRY(lks_copier_flush(copier, err));
        part = size - done < LARGEST_PIECE ? size - done : LARGEST_PIECE;
        char *in = (char *)from + done, *out = (char *)to + done;
        const int last = copier->pieces - 1;
        if (last < 0 || copier->files[last] != file || !extend(&copier->from[last], in, part)) {
            /* A prefetch never faults, and the kernel would meet the misses one after another. */
            for (size_t at = 0; at < part && at < PREFETCHED; at += CACHE_LINE) __builtin_prefetch(in + at);
            copier->files[copier->pieces] = file;
            copier->from[copier->pieces++] = (struct iovec){in, part};
        }
        if (last < 0 || !extend(&copier->to[copier->places - 1], out, part))
            copier->to[copier->places++] = (struct iovec){out, part};
    }
    return LKS_OK;
}

lks_status lks_input_file_copy(void *to, const lks_input_file *file, const void *from, size_t size, lks_error *err) {
    lks_copier copier;
    copier.pieces = copier.places = 0;
    LKS_TRY(lks_copier_add(&copier, to, file, from, size, err));
    return lks_copier_flush(&copier, err);
}

static bool holds(const lks_input_file *file, const void *bytes) {
    return (uintptr_t)bytes - (uintptr_t)file->bytes.bytes <= file->bytes.size;
}

lks_mapped_file *lks_leased_mapping(const lks_array *array) {
    return array->origin && holds(array->origin, array->values) ? array->origin->leased : NULL;
}

lks_buffer lks_readable(lks_dataset *set, const lks_input_file *file, lks_span bytes) {
    if (!lks_input_file_is_mapped(file) || !holds(file, bytes.bytes))
        return (lks_buffer){.bytes = (char *)bytes.bytes, .size = bytes.size};
    lks_buffer copy = {.set = set};
    lks_error err;
    if (lks_input_file_copy(lks_buffer_reserve(&copy, bytes.size), file, bytes.bytes, bytes.size, &err) != LKS_OK ||
        lks_input_file_check(file, &err) != LKS_OK)
        lks_raise_error(&set->arena, &err);
    copy.size = bytes.size;
    return copy;
}

void lks_make_readable(lks_dataset *set, lks_array *array) {
    const lks_span bytes = {array->values, (size_t)lks_array_count(array) * lks_array_element_bytes(array)};
    array->values = lks_readable(set, array->origin, bytes).bytes;
    array->origin = NULL;
}

typedef struct {
    lks_dataset *set;
    lks_array *array;
} detaching;

static void detach(void *context) {
    const detaching *job = context;
    lks_make_readable(job->set, job->array);
}

lks_status lks_dataset_detach(lks_dataset *set, lks_array *array, lks_error *err) {
    if (!lks_input_file_is_mapped(array->origin)) return LKS_OK;
    return lks_guard(&set->arena, err, detach, &(detaching){set, array});
}

/* ---- Opening ---- */

static _Noreturn void refuse(const lks_reader *reader, int code) {
    char room[128];
    lks_raise(reader->arena, code == ENOMEM ? LKS_NO_MEMORY : LKS_IO, "cannot read '%s': %s", reader->path,
              code == EISDIR ? "it is a folder, and a file is needed" : strerror_r(code, room, sizeof room));
}

static void close_descriptor(void *file) {
    close(((lks_input_file *)file)->descriptor);
}

static void unmap(void *file) {
    const lks_span bytes = ((lks_input_file *)file)->bytes;
    munmap((void *)bytes.bytes, bytes.size);
}

static void check_open_file(const lks_reader *reader) {
    const lks_input_file *file = reader->file;
    struct stat now;
    lks_error err;
    if (S_ISREG(file->opened.st_mode) && fstat(file->descriptor, &now) == 0 && compare(file, &now, &err) != LKS_OK)
        lks_raise_error(reader->arena, &err);
}

static void copy_file(lks_reader *reader, size_t expected) {
    lks_input_file *file = reader->file;
    lks_buffer copy = {.set = reader->set};
    lks_buffer_reserve(&copy, expected);
    for (ssize_t got = 1; got != 0; copy.size += got > 0 ? (size_t)got : 0) {
        size_t room = 0;
        char *end = lks_buffer_offer(&copy, &room);
        got = read(file->descriptor, end, room);
        if (got < 0 && errno != EINTR) refuse(reader, errno);
    }
    file->memory = copy.cleanup;
    file->bytes = lks_buffer_span(&copy);
}

/* Puts the file, or else memory of our own, in the place of the header. */
static bool map_header(const lks_input_file *file, bool of_file) {
    return mmap((void *)file->bytes.bytes, file->header_size, of_file ? PROT_READ : PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_FIXED | (of_file ? 0 : MAP_ANONYMOUS), of_file ? file->descriptor : -1,
                0) != MAP_FAILED;
}

static size_t measure_header(const lks_input_file *file, lks_header_measure *measure) {
    char start[START_BYTES];
    return pread(file->descriptor, start, sizeof start, 0) == sizeof start ? measure((lks_span){start, sizeof start})
                                                                           : 0;
}

static void end_lease(void *mapping) {
    lks_release_mapped_file(mapping);
}

static bool lease_file(lks_reader *reader, size_t size, lks_header_measure *measure) {
    lks_input_file *file = reader->file;
    if (!reader->options->maps_files || size < SMALLEST_LEASED || measure_header(file, measure) == 0) return false;
    file->memory = lks_add_cleanup(reader->set, end_lease);
    file->memory->resource = file->leased = lks_map_file(file->descriptor, size, file->path);
    if (file->leased) file->bytes = (lks_span){lks_mapped_bytes(file->leased), size};
    return file->leased != NULL;
}

/* False for a format that is decoded anyway, and where the file system or a sandbox does not allow it. */
static bool map_file(lks_reader *reader, size_t size, lks_header_measure *measure) {
    lks_input_file *file = reader->file;
    const size_t header = measure_header(file, measure), page = (size_t)sysconf(_SC_PAGESIZE);
    if (header == 0) return false;
    file->header_size = header + page < size ? (header + page - 1) / page * page : size;
    file->memory = lks_add_cleanup(reader->set, unmap);
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (bytes == MAP_FAILED) return false;
    file->bytes = (lks_span){bytes, size};
    file->memory->resource = file;
    file->is_mapped = lks_input_file_copy(&(char){0}, file, bytes, 1, NULL) == LKS_OK && map_header(file, false) &&
                      pread(file->descriptor, bytes, file->header_size, 0) == (ssize_t)file->header_size;
    if (!file->is_mapped) lks_clean_up(file->memory);
    return file->is_mapped;
}

bool lks_is_worth_copying(size_t size) {
    return size < lks_spill_heap_room() / 2;
}

lks_span lks_input_file_open(lks_reader *reader, lks_header_measure *measure) {
    lks_input_file *file = reader->file = LKS_NEW(reader->arena, lks_input_file, 1);
    file->path = lks_span_copy(reader->arena, lks_span_of(reader->path));
    file->open = lks_add_cleanup(reader->set, close_descriptor);
    file->descriptor = open(reader->path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0) refuse(reader, errno);
    file->open->resource = file;
    if (fstat(file->descriptor, &file->opened) != 0) refuse(reader, errno);
    const size_t size = S_ISREG(file->opened.st_mode) ? (size_t)file->opened.st_size : 0;
    if (!lease_file(reader, size, measure) &&
        (size < SMALLEST_MAPPED || lks_is_worth_copying(size) || !map_file(reader, size, measure)))
        copy_file(reader, size);
    check_open_file(reader);
    return file->bytes;
}

void lks_input_file_release(lks_reader *reader) {
    lks_clean_up(reader->file->open);
    lks_clean_up(reader->file->memory);
    reader->file->bytes = (lks_span){0};
    reader->file->is_mapped = false;
    reader->file->leased = NULL;
}

void lks_input_file_finish(lks_reader *reader) {
    lks_input_file *file = reader->file;
    const bool is_watched = S_ISREG(file->opened.st_mode) && file->bytes.size >= SMALLEST_WATCHED;
    bool is_viewed = false;
    for (int i = 0; file->bytes.bytes && i < reader->found.count; i++) {
        if (!holds(file, reader->found.items[i].values)) continue;
        is_viewed = true;
        if (is_watched) reader->found.items[i].origin = file;
        /* A scalar has no rows to gather. */
        if (reader->found.items[i].rank == 0) lks_make_readable(reader->set, &reader->found.items[i]);
    }
    /* In one piece again, since a process may have only so many mappings. */
    if (file->is_mapped && !map_header(file, true)) refuse(reader, errno);
    char full_path[PATH_MAX];
    if (is_viewed && is_watched && realpath(reader->path, full_path))
        file->full_path = lks_span_copy(reader->arena, lks_span_of(full_path));
    lks_clean_up(file->open);
    if (!is_viewed) lks_input_file_release(reader);
}
