/* The process's memory as a whole. */
#ifndef LKS_SUPPORT_MEMORY_H
#define LKS_SUPPORT_MEMORY_H

typedef struct lks_memory_limit {
    double bytes;
    const char *source; /* such as "this machine has" */
} lks_memory_limit;

/* The most that it could ever have: the least of the machine's memory and swap, the control group's limit and the
 * process's own. */
lks_memory_limit lks_find_memory_limit(void);
/* Returns to the system what the C library holds of memory that has been freed. */
void lks_trim_heap(void);
/* Gives up the code of the loaded libraries whose file names start so. It comes back from its file when it runs. */
void lks_page_out_code(const char *name);

#endif
