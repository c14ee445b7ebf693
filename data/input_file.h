/* The bytes of a data file, which another program may cut short or rewrite at any time.
 *
 * A load from a mapped page that the file has lost is SIGBUS, and a library may not catch signals. So a file is copied,
 * unless it holds plain arrays and is too large for that. Then it is mapped, and only the kernel reads the mapping,
 * since it gives an error in place of the signal.
 *
 * Weights are mapped under a lease instead, where there is one. That is as good as a copy, and is not called mapped
 * here. */
#ifndef LKS_DATA_INPUT_FILE_H
#define LKS_DATA_INPUT_FILE_H

#include "data/reader.h"
#include "support/mapped_file.h"

#include <sys/uio.h>

typedef struct lks_input_file lks_input_file;

/* From the first bytes of a file: how many of them its reader parses, or 0 if no array can point into such a file. */
typedef size_t lks_header_measure(lks_span start);

/* Sets the reader's file, and gives its bytes. Beyond the header, read only those that lks_readable has given. */
lks_span lks_input_file_open(lks_reader *reader, lks_header_measure *measure);
/* Ends the reading of the file: tells the arrays found that point into it, and frees the bytes if there are none. */
void lks_input_file_finish(lks_reader *reader);
/* Frees the bytes early. */
void lks_input_file_release(lks_reader *reader);

/* `bytes`, or a copy of them if they lie in the mapping of `file`, which may be NULL. Raises. */
lks_buffer lks_readable(lks_dataset *set, const lks_input_file *file, lks_span bytes);
/* Makes the values of an array safe to read directly. Raises. */
void lks_make_readable(lks_dataset *set, lks_array *array);

/* Whether so many bytes had better be on the heap than mapped. */
bool lks_is_worth_copying(size_t size);

/* The mapping with a lease that the values lie in, or NULL. */
lks_mapped_file *lks_leased_mapping(const lks_array *array);

/* These take NULL. */
bool lks_input_file_is_mapped(const lks_input_file *file);
/* Fails if the file was changed in place. One that was replaced or removed lives on as it was. */
lks_status lks_input_file_check(const lks_input_file *file, lks_error *err);
/* The same, but it asks the system only a few times a second. */
lks_status lks_input_file_poll(lks_input_file *file, lks_error *err);

/* Copies pieces of mapped files, many in one system call. Starts with both counts 0. */
enum { LKS_COPIER_PIECES = 128 }; /* chosen, not tuned; one call takes at most IOV_MAX */
typedef struct lks_copier {
    int pieces, places;
    struct iovec from[LKS_COPIER_PIECES], to[LKS_COPIER_PIECES];
    const lks_input_file *files[LKS_COPIER_PIECES];
} lks_copier;

/* The bytes may arrive only with the flush. */
lks_status lks_copier_add(lks_copier *copier, void *to, const lks_input_file *file, const void *from, size_t size,
                          lks_error *err);
lks_status lks_copier_flush(lks_copier *copier, lks_error *err);
/* One piece, at once. */
lks_status lks_input_file_copy(void *to, const lks_input_file *file, const void *from, size_t size, lks_error *err);

#endif
