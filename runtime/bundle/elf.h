/* Writes a shared library without a compiler or a linker, for any target. */
#ifndef LKS_RUNTIME_BUNDLE_ELF_H
#define LKS_RUNTIME_BUNDLE_ELF_H

#include "backends/kernel/target.h"
#include "support/text.h"

/* The library has one function, which gives the address of a copy of `data`. `out` starts empty. Raises on its arena.
 */
void lks_write_library(lks_text *out, const lks_target *target, const char *soname, const char *function,
                       const lks_text *data);

#endif
