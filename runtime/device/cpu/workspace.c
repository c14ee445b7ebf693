#include "runtime/device/cpu/workspace.h"

#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

lks_status lks_workspace_reserve(lks_workspace *workspace, double bytes, lks_error *err) {
    if (workspace->mapping && bytes <= (double)workspace->bytes) return LKS_OK;
    const size_t slack = bytes >= HUGE_PAGE_BYTES / 4.0 ? 2 * HUGE_PAGE_BYTES : 0;
    char *mapping = bytes < 0x1p47
                        ? mmap(NULL, (size_t)bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                        : MAP_FAILED;
    if (mapping == MAP_FAILED)
        return lks_fail(err, LKS_NO_MEMORY, "out of memory: the step needs %.0f MB; use a smaller batch or model",
                        bytes / 1e6);
    lks_workspace_release(workspace);
    *workspace = (lks_workspace){mapping, mapping, (size_t)bytes, (size_t)bytes + slack, workspace->generation + 1};
    if (!slack) return LKS_OK;
    /* Huge pages spare the TLB, and spread the memory evenly over the cache's sets. */
    madvise(mapping, workspace->mapped_bytes, MADV_HUGEPAGE);
    workspace->start += -(uintptr_t)mapping % HUGE_PAGE_BYTES;
    return LKS_OK;
}

void lks_workspace_release(lks_workspace *workspace) {
    if (workspace->mapping) munmap(workspace->mapping, workspace->mapped_bytes);
}
