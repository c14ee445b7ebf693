/* Threads that share out one large copy, since one core has only a part of the memory's bandwidth. */
#ifndef LKS_SUPPORT_COPY_CREW_H
#define LKS_SUPPORT_COPY_CREW_H

#include <stddef.h>

typedef struct lks_copy_crew lks_copy_crew;

/* Of up to so many threads, the caller's among them. NULL, which the others take, is a crew of the caller alone. */
lks_copy_crew *lks_copy_crew_open(int threads);
void lks_copy_crew_close(lks_copy_crew *crew);

/* As memcpy, for one caller at a time. */
void lks_crew_copy(lks_copy_crew *crew, void *to, const void *from, size_t bytes);

#endif
