#include "support/memory.h"

#include "support/cgroup.h"

#include <link.h>
#include <malloc.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static void tighten(lks_memory_limit *limit, double bytes, const char *source) {
    if (bytes < limit->bytes) *limit = (lks_memory_limit){bytes, source};
}

static double own_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? (double)limit.rlim_cur : INFINITY;
}

lks_memory_limit lks_find_memory_limit(void) {
    lks_memory_limit limit = {INFINITY, "nothing limits it to"};
    struct sysinfo machine = {0};
    const bool known = sysinfo(&machine) == 0;
    const double swap = (double)machine.totalswap * machine.mem_unit;
    if (known) tighten(&limit, (double)machine.totalram * machine.mem_unit + swap, "this machine has");
    tighten(&limit, lks_cgroup_memory_limit(LKS_CGROUP_MEMBERSHIP, LKS_CGROUP_FOLDER) + swap,
            "its control group allows");
    tighten(&limit, own_limit(RLIMIT_AS), "`ulimit -v` allows");
    tighten(&limit, own_limit(RLIMIT_DATA), "`ulimit -d` allows");
    return limit;
}

void lks_trim_heap(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static int page_out_segments(struct dl_phdr_info *library, size_t size, void *name) {
    (void)size;
    const char *file = strrchr(library->dlpi_name, '/');
    if (!file || strncmp(file + 1, name, strlen(name)) != 0) return 0;
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        const uintptr_t start = library->dlpi_addr + segment->p_vaddr, skipped = -start % page;
        if (segment->p_type != PT_LOAD || segment->p_flags != (PF_R | PF_X) || segment->p_memsz < skipped) continue;
        char *first_page = (char *)library->dlpi_phdr + (start + skipped - (uintptr_t)library->dlpi_phdr);
        madvise(first_page, (segment->p_memsz - skipped) / page * page, MADV_DONTNEED);
    }
    return 0;
}

void lks_page_out_code(const char *name) {
    dl_iterate_phdr(page_out_segments, (void *)name);
}
