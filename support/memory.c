#include "support/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* Leaves "" if it can't. */
static void read_text(const char *path, char *text, size_t room) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = file < 0 ? 0 : read(file, text, room - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0) close(file);
}

/* A container may see its own group as the root, so the missing folders on the way are no fault. */
static double tightest_above(const char *groups, const char *below, char *group, const char *file) {
    double least = INFINITY;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char path[PATH_MAX], text[32] = "";
        *end = '\0';
        if (snprintf(path, sizeof path, "%s%s%s/%s", groups, below, group, file) < PATH_MAX)
            read_text(path, text, sizeof text);
        if (*text >= '1' && *text <= '9') least = fmin(least, (double)strtoull(text, NULL, 10));
    }
    return least;
}

/* Each line is ID:CONTROLLERS:GROUP, and the second version of control groups lists no controllers. */
double lks_cgroup_memory_limit(const char *membership, const char *groups) {
    char text[2 * PATH_MAX], *rest = text;
    double least = INFINITY;
    read_text(membership, text, sizeof text);
    for (char *line = NULL; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && !*controllers) least = fmin(least, tightest_above(groups, "", line, "memory.max"));
        if (line && strcmp(controllers, "memory") == 0)
            least = fmin(least, tightest_above(groups, "/memory", line, "memory.limit_in_bytes"));
    }
    return least;
}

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
    tighten(&limit, lks_cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup") + swap, "its control group allows");
    tighten(&limit, own_limit(RLIMIT_AS), "`ulimit -v` allows");
    tighten(&limit, own_limit(RLIMIT_DATA), "`ulimit -d` allows");
    return limit;
}
