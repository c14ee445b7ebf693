/* What aarch64.c and its server say to each other. Both ABIs lay out these structures alike.
 *
 *     to the server, once:  a `loading`, and the executable
 *     for each call:        the lks_call, its first rows if it has any, its feeds, its variables and its outputs
 *     and back:             an `outcome`, the variables that are stored, and the outputs
 *
 * What a prologue keeps comes after the variables, and goes back from the prologue alone.
 * Each of these is a block: its size, and then its bytes. */
#ifndef TESTS_EMULATORS_PROTOCOL_H
#define TESTS_EMULATORS_PROTOCOL_H

#include "runtime/device/group.h"

#include <stdio.h>

typedef struct {
    char cpu[32];
    int replicas, threads;
    int program; /* among the executable's */
    bool is_prologue;
} loading;

typedef struct {
    lks_error error;
    lks_failure failure;
    int failed_command; /* which has that failure's check */
} outcome;

static inline void write_block(FILE *to, const void *bytes, size_t size) {
    fwrite(&size, sizeof size, 1, to);
    if (size > 0) fwrite(bytes, 1, size, to);
}

/* Gives false if the other side has ended. */
static inline bool read_block(FILE *from, void *bytes, size_t size) {
    size_t sent = 0;
    return fread(&sent, sizeof sent, 1, from) == 1 && sent == size && (size == 0 || fread(bytes, size, 1, from) == 1);
}

#endif
