/* A planned tensor has the strides of its capacity, so at smaller sizes it may have gaps. */
#ifndef LKS_EXECUTABLE_EXTENT_H
#define LKS_EXECUTABLE_EXTENT_H

#include "support/type.h"

/* Whether it never has any, as in the caller's memory. */
bool lks_is_compact(const lks_type *type);
/* From the first element to the last that is in use. */
int64_t lks_extent(const lks_type *type, const lks_sizes *sizes, const lks_sizes *capacity);
int64_t lks_extent_bytes(const lks_type *type, const lks_sizes *sizes, const lks_sizes *capacity);
/* Closes the gaps, for the bytes from `begin` to `end` of the result. */
void lks_copy_part_compactly(char *to, const char *from, const lks_type *type, const lks_sizes *sizes,
                             const lks_sizes *capacity, int64_t begin, int64_t end);
/* Opens them. */
void lks_copy_with_gaps(char *to, const char *from, const lks_type *type, const lks_sizes *sizes,
                        const lks_sizes *capacity);
/* Closes them all. */
void lks_copy_compactly(char *to, const char *from, const lks_type *type, const lks_sizes *sizes,
                        const lks_sizes *capacity);

#endif
