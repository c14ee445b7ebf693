/* Named pieces of bytes, in the order in which they came. A bundle is a shelf, and what would otherwise look on the
 * disk or call a compiler looks there. */
#ifndef LKS_SUPPORT_SHELF_H
#define LKS_SUPPORT_SHELF_H

#include "support/arena.h"

typedef enum lks_piece_kind {
    LKS_PIECE_FACT,   /* such as "batch" */
    LKS_PIECE_OPTION, /* its name is a number, and its text an option to open the model with */
    LKS_PIECE_STEP,   /* that has code; it is empty */
    LKS_PIECE_SOURCE, /* a .mir file, by its path */
    LKS_PIECE_IMPORT, /* from "IMPORTER:NAME" to a source's path */
    LKS_PIECE_WORDS,  /* a vocabulary, by its path */
    LKS_PIECE_CODE    /* by its target and a hash of the text that it was compiled from */
} lks_piece_kind;

typedef struct lks_piece {
    lks_piece_kind kind;
    const char *name;
    const char *bytes; /* with a NUL after them */
    size_t size;
} lks_piece;

typedef LKS_LIST(lks_piece) lks_shelf;

/* Copies the piece, unless the same is there. Raises if a different one has its name. */
void lks_shelve(lks_arena *arena, lks_shelf *shelf, lks_piece piece);
void lks_shelve_text(lks_arena *arena, lks_shelf *shelf, lks_piece_kind kind, const char *name, const char *text);

/* These give NULL if there is none. */
const lks_piece *lks_find_piece(const lks_shelf *shelf, lks_piece_kind kind, const char *name);
const char *lks_find_text(const lks_shelf *shelf, lks_piece_kind kind, const char *name);

#endif
