/* Inside an lks_data. */
#ifndef LKS_DATA_TENSORS_H
#define LKS_DATA_TENSORS_H

#include "data/dataset.h"
#include "lockstep.h"
#include "support/host_buffer.h"

#define lks_no_memory(err) lks_fail((err), LKS_NO_MEMORY, "out of memory")

typedef struct lks_item {
    lks_array array;
    lks_tensor tensor; /* the same, as the public API shows it */
    const char *file;  /* that it was last read from, or NULL */
    bool lent;         /* the elements are the caller's */
    bool is_made_up;
    bool by_position; /* nothing said which columns of its table it should take */
    lks_host_buffer buffer;
    lks_shard *shards; /* room for those of `array` */
    int shard_capacity;
    struct lks_item *older; /* the next in its chain */
    char name[];
} lks_item;

/* Memory behind the items that were read from one file, or made up together. */
typedef struct lks_backing {
    lks_dataset set;
    struct lks_backing *next;
    char path[];
} lks_backing;

struct lks_data {
    lks_item **items; /* room for `capacity`, and then as many chains that find them by name */
    int count, capacity;
    lks_backing *backings;
    lks_host_buffer dealt; /* with shard=files: how many have come for each input, and then for no one input */
    bool maps_files;       /* as lks_read_options has it */
    const char *last_file; /* of those read without the name of an input */
};

/* Empties a set that lives within something else and started as {0}. */
void lks_data_release(lks_data *data);
/* NULL if absent, or if `data` is NULL. */
lks_item *lks_data_item(const lks_data *data, const char *name);
/* Shows `array` under its name, without copying the elements. `file` must outlive the set, and may be NULL. */
lks_status lks_data_show(lks_data *data, const lks_array *array, const char *file, lks_error *err);
/* Shows the rows of `array` after those that `item` has, without copying either. */
lks_status lks_item_append(lks_item *item, const lks_array *array, const char *file, lks_error *err);
/* Gives `item` back the array and the file that it had before some appending. */
void lks_item_restore(lks_item *item, lks_array array, const char *file);
/* Removes the items from position `count` on. */
void lks_data_truncate(lks_data *data, int count);
/* Gives the memory for a dense result of that form: the caller's if lent, else the item's own. */
lks_status lks_data_reserve(lks_data *data, const lks_array *form, void **values, lks_error *err);
/* Copies a dense array of numbers to there. */
lks_status lks_data_copy(lks_data *data, const lks_array *array, lks_error *err);
/* Copies a dense array of text, with its strings, into the item's own memory, where the array must not lie. */
lks_status lks_data_copy_texts(lks_data *data, const lks_array *array, lks_error *err);
/* Fails as that would if the caller has put a tensor of this name. */
lks_status lks_data_check_text_room(const lks_data *data, const char *name, lks_error *err);
/* Whether any item's elements overlap these bytes. */
bool lks_data_overlaps(const lks_data *data, const void *bytes, size_t size);
/* `*backing` is empty, and lasts as long as the set. */
lks_status lks_data_add_backing(lks_data *data, const char *path, lks_backing **backing, lks_error *err);
/* In the format of the extension. With `metadata`, that is safetensors unless it is .npz. */
lks_status lks_data_write_with(const lks_data *data, const char *path, const lks_metadata *metadata, lks_error *err);

/* A dense array without elements. `sizes` may be NULL for a fixed type. */
lks_array lks_array_of_type(const char *name, const lks_type *type, const lks_sizes *sizes);
/* Whether the rows of `b` are of the kind that `a` has. */
bool lks_array_can_follow(const lks_array *a, const lks_array *b);
/* Whether both are dense numbers of one shape. */
bool lks_arrays_alike(const lks_array *a, const lks_array *b);

#endif
