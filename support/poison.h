/* AddressSanitizer sees only the ends of whole allocations. These tell it which parts of one are not in use, and do
 * nothing in other builds. */
#ifndef LKS_SUPPORT_POISON_H
#define LKS_SUPPORT_POISON_H

/* GCC defines the first, and Clang has the second. */
#ifdef __SANITIZE_ADDRESS__
#define LKS_POISONS 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define LKS_POISONS 1
#endif
#endif

#ifdef LKS_POISONS
#include <sanitizer/asan_interface.h>
#define LKS_POISON(start, size) __asan_poison_memory_region((start), (size))
#define LKS_UNPOISON(start, size) __asan_unpoison_memory_region((start), (size))
#else
#define LKS_POISON(start, size) ((void)(start), (void)(size))
#define LKS_UNPOISON(start, size) ((void)(start), (void)(size))
#endif

#endif
