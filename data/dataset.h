/* Sets of named arrays, and the files that they are read from and written to. docs/data.md describes the formats. */
#ifndef LKS_DATA_DATASET_H
#define LKS_DATA_DATASET_H

#include "data/array.h"
#include "data/span.h"
#include "executable/signature.h"
#include "support/text.h"

/* What a safetensors file says beside its arrays. Starts as {0}. */
typedef struct lks_metadata_entry {
    const char *key, *value;
} lks_metadata_entry;
typedef LKS_LIST(lks_metadata_entry) lks_metadata;

/* Starts as {0}. Owns the memory and the mapped files behind its arrays. */
typedef struct lks_dataset {
    LKS_LIST(lks_array) arrays; /* in the order read; no two have the same name */
    lks_metadata metadata;
    LKS_LIST(const char *) notes; /* what the user should know of how the files were read */
    lks_arena arena;
    struct lks_cleanup *cleanups;
} lks_dataset;

/* NULL if absent. The pointer lasts until the next read; a copy of the array lasts until the release. */
const lks_array *lks_dataset_find(const lks_dataset *set, const char *name);
void lks_dataset_release(lks_dataset *set);

/* An input that a step wants. */
typedef struct lks_want {
    /* Its name, layout, element type and shape, without data. A size of -1 takes any size: the batch, or a named
     * dimension that is not bound yet. The second size of a ragged input is its capacity. */
    lks_array form;
    bool has_rows;      /* its first axis is the batch; tables feed only these */
    bool optional;      /* it has a default, so a table need not have it */
    const char *column; /* NULL, or its columns in a table: header names or numbers from 1, joined by commas */
    const struct lks_classes *classes; /* NULL, or the labels that the input is known to have */
    const char *headings; /* NULL, or the columns that it had before, as an array's `headings` lists them */
    const char *held_in;  /* NULL, or the file just before, whose rows of it will stand beside those being read */
    lks_split split;      /* of a string that feeds a ragged text input */
    bool takes_ids;       /* rows of token ids may stand in for its text */
    bool takes_documents; /* its texts are cut into windows, so a plain text file is one text */
} lks_want;

/* What the input is looked for under in a text format. */
static inline const char *lks_want_key(const lks_want *want) {
    return want->column ? want->column : want->form.name;
}

/* What `input` declares, with -1 for the batch and for every named dimension. */
lks_want lks_want_input(const lks_input *input);

typedef enum lks_header { LKS_HEADER_DETECT, LKS_HEADER_PRESENT, LKS_HEADER_ABSENT } lks_header;
typedef enum lks_total_rows { LKS_TOTALS_REFUSE, LKS_TOTALS_SKIP, LKS_TOTALS_KEEP } lks_total_rows;

/* {0} reads the formats that describe themselves. Errors name the command's flags for these options: --column,
 * --split NAME=words|characters, --header, --no-header, --separator, --totals, --zero-based, --window-stride, --format,
 * --encoding and --dim. */
typedef struct lks_read_options {
    const lks_want *wants; /* text formats read those of them that the set still lacks */
    int want_count;
    const lks_want *others; /* every input of the model, whose columns no other input may take by position */
    int other_count;
    const char *only;      /* as in NAME=FILE: take just one array, and give it this name */
    const char *format;    /* NULL to detect it, or "tsv", "csv", "lines", "jsonl", "libsvm", "text" or "bytes" */
    const char *encoding;  /* of text without a byte-order mark, by its name in iconv; NULL for UTF-8 */
    lks_header header;     /* of a table */
    const char *separator; /* of a table: NULL to detect it, or one character; a space stands for any run of blanks */
    lks_total_rows totals;
    bool zero_based;       /* LIBSVM's indices start at 0 */
    bool maps_files;       /* large ones of plain arrays, where support/mapped_file.h can */
    int64_t window_stride; /* from one window of a text to the next, in bytes or tokens; 0 for the default */
} lks_read_options;

/* Adds the arrays of a file, or none on failure. `options` may be NULL. An array that its file gives no name (.npy,
 * IDX, SciPy) is named by `only`, else for the one want that it can be meant for, else it is an error. */
lks_status lks_dataset_read(lks_dataset *set, const char *path, const lks_read_options *options, lks_error *err);

/* Checks that `array` can feed `want`, and gives it the wanted layout and shape, in memory of `set` if it needs any.
 * Its element type stays, since lks_batch_gather converts a batch at a time, but every value is checked to fit. */
lks_status lks_dataset_fit(lks_dataset *set, const lks_want *want, lks_array *array, lks_error *err);

/* If the values of `array` lie in a mapped file, gives it a copy of them in `set`, which may be read directly. */
lks_status lks_dataset_detach(lks_dataset *set, lks_array *array, lks_error *err);

/* Writes dense arrays, all or nothing, in the format that the extension names: .safetensors, .npz or .csv, or for one
 * array .npy. */
lks_status lks_write_arrays(const char *path, const lks_array *arrays, int count, lks_error *err);
/* Fails as lks_write_arrays would for this path and count, and changes nothing. For use before long work. */
lks_status lks_check_write_arrays(const char *path, int count, lks_error *err);
/* Whatever the extension. `metadata` may be NULL. */
lks_status lks_write_safetensors(const char *path, const lks_array *arrays, int count, const lks_metadata *metadata,
                                 lks_error *err);

#endif
