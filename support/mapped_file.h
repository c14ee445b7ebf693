/* A file's bytes in memory, which stay as they were whatever then happens to the file.
 *
 * A plain mapping can't promise that: it shows what others write, and a page that the file has lost is SIGBUS. So this
 * holds a lease on the file, which makes whoever would change it wait. Meanwhile a thread puts a copy in the mapping's
 * place. A file that is replaced or removed needs nothing, as it lives on. */
#ifndef LKS_SUPPORT_MAPPED_FILE_H
#define LKS_SUPPORT_MAPPED_FILE_H

#include "support/error.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct lks_mapped_file lks_mapped_file;

/* Gives NULL where there is no lease: on another user's file, one that is open for writing, or one that other machines
 * can change. `descriptor` stays the caller's. */
lks_mapped_file *lks_map_file(int descriptor, size_t size, const char *path);
const char *lks_mapped_bytes(const lks_mapped_file *file);
/* It lasts until it has been released once more than it was retained. */
lks_mapped_file *lks_retain_mapped_file(lks_mapped_file *file);
void lks_release_mapped_file(lks_mapped_file *file);
/* Frees the memory of bytes, mapped or not, whose values will not be read again. */
void lks_discard_pages(const void *bytes, size_t size);

/* The system ends a lease that is not given up in time, as while the process is stopped, and the child of a fork has
 * none until it calls this. So call it before and after reading. It fails if the file has changed unguarded. */
lks_status lks_check_mapped_file(lks_mapped_file *file, lks_error *err);

#endif
