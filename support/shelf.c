#include "support/shelf.h"

#include "support/text.h"

#include <string.h>

void lks_shelve(lks_arena *arena, lks_shelf *shelf, lks_piece piece) {
    const lks_piece *old = lks_find_piece(shelf, piece.kind, piece.name);
    if (old && old->size == piece.size && memcmp(old->bytes, piece.bytes, piece.size) == 0) return;
    if (old) lks_raise(arena, LKS_INVALID, "two files would both be '%s' in the bundle; rename one", piece.name);
    char *copy = LKS_NEW(arena, char, piece.size + 1);
    memcpy(copy, piece.bytes, piece.size);
    LKS_PUSH(arena, *shelf, (lks_piece){piece.kind, lks_format(arena, "%s", piece.name), copy, piece.size});
}

void lks_shelve_text(lks_arena *arena, lks_shelf *shelf, lks_piece_kind kind, const char *name, const char *text) {
    lks_shelve(arena, shelf, (lks_piece){kind, name, text, strlen(text)});
}

const lks_piece *lks_find_piece(const lks_shelf *shelf, lks_piece_kind kind, const char *name) {
    for (int i = 0; i < shelf->count; i++)
        if (shelf->items[i].kind == kind && strcmp(shelf->items[i].name, name) == 0) return &shelf->items[i];
    return NULL;
}

const char *lks_find_text(const lks_shelf *shelf, lks_piece_kind kind, const char *name) {
    const lks_piece *piece = lks_find_piece(shelf, kind, name);
    return piece ? piece->bytes : NULL;
}
