/* The values of a model's variables, by full name, whichever elaboration declares them. */
#ifndef LKS_MODEL_STORE_H
#define LKS_MODEL_STORE_H

#include "data/tensors.h"
#include "executable/executable.h"
#include "executable/interface.h"
#include "support/map.h"
#include "support/mapped_file.h"

/* Where a value came from: its initializer, the caller or a step. */
typedef enum lks_provenance { LKS_INITIAL, LKS_GIVEN, LKS_STORED } lks_provenance;

typedef struct lks_variable_slot {
    const lks_variable_interface *declared;
    lks_host_buffer buffer;
    bool in_slab;          /* which owns that */
    lks_mapped_file *file; /* unless this is NULL, the value is not in the buffer but there, at `mapped` */
    const void *mapped;
    uint64_t version; /* it grows whenever the value may change */
    bool has_value, was_set;
    lks_provenance provenance;
    /* It has been set, or a step has used it. Until then it takes the type that the last interface gave it, since that
     * may follow a named dimension which nothing had bound. */
    bool settled;
    bool followed; /* in a job, it has taken the first worker's value */
} lks_variable_slot;

/* Starts as {0}. */
typedef struct lks_store {
    lks_arena arena;
    lks_map by_name;
    LKS_LIST(lks_variable_slot *) slots;
    LKS_LIST(lks_host_buffer) slabs; /* that variables share, so that they get huge pages too */
    size_t slab_used;                /* of the last */
    uint64_t revision;               /* how often variables have been set */
    uint64_t moves;                  /* and how often one has gone into a file's mapping, or come out */
    bool defers;                     /* a step has run that left some without a value */
} lks_store;

/* Adds the variables, without values. The interface must outlive the store. */
lks_status lks_store_declare(lks_store *store, const lks_interface *interface, lks_error *err);
/* NULL if absent. */
lks_variable_slot *lks_store_find(const lks_store *store, const char *name);
/* Fails if the variable holds another shape already. */
lks_status lks_store_find_as_declared(const lks_store *store, const lks_variable_interface *variable,
                                      lks_variable_slot **slot, lks_error *err);
lks_status lks_slot_reserve(lks_store *store, lks_variable_slot *slot, lks_error *err);
static inline size_t lks_slot_bytes(const lks_variable_slot *slot) {
    return (size_t)lks_byte_count(&slot->declared->type, NULL);
}
/* Only a buffer may be written. */
static inline void *lks_slot_values(const lks_variable_slot *slot) {
    return slot->file ? (void *)slot->mapped : slot->buffer.bytes;
}
/* Takes `values` where they lie in the file. With NULL for both, the slot goes back to its buffer. */
void lks_store_map(lks_store *store, lks_variable_slot *slot, lks_mapped_file *file, const void *values);
/* Call it before values are read. It fails if a file that holds some has changed unguarded. */
lks_status lks_store_check_files(const lks_store *store, lks_error *err);
/* Of the variables that have a value. */
double lks_store_bytes(const lks_store *store);

/* Settles the variables that the executable loads or stores, and writes their addresses by index. Those that it stores
 * are copied out of their files. */
lks_status lks_store_lend(lks_store *store, const lks_interface *interface, const lks_executable *executable,
                          void **addresses, lks_error *err);
/* Notes that a step has stored the variables that the executable stores. */
void lks_store_mark(lks_store *store, const lks_interface *interface, const lks_executable *executable);
void lks_store_release(lks_store *store);

#endif
