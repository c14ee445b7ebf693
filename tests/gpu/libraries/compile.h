/* Compiles CUDA C into a shared object of the host. */
#ifndef TESTS_GPU_LIBRARIES_COMPILE_H
#define TESTS_GPU_LIBRARIES_COMPILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Growing bytes from malloc, with a zero after them. */
typedef struct {
    char *bytes;
    size_t size;
} sim_text;

void sim_append(sim_text *text, const void *bytes, size_t size);
__attribute__((format(printf, 2, 3))) void sim_print(sim_text *text, const char *format, ...);

/* A hash of all that shapes an object, other than its source. */
uint64_t sim_compiler_identity(void);
bool sim_compile(const char *source, const char *name, sim_text *object, sim_text *log);

/* assembly.c */
void sim_rewrite_assembly(const char *source, sim_text *out);

#endif
