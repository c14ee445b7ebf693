/* A file is the object, then its checksum seeded with the key. Files are renamed into place, so that processes can
 * share a folder; they are not synced, as the checksum catches what a crash leaves. */
#include "runtime/cache.h"

#include "build_id.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

lks_cache_key lks_cache_key_of(const char *flavour, const char *text) {
    const uint64_t build = XXH3_64bits(LKS_BUILD_ID, strlen(LKS_BUILD_ID));
    const XXH128_hash_t hash =
        XXH3_128bits_withSeed(text, strlen(text), XXH3_64bits_withSeed(flavour, strlen(flavour), build));
    return (lks_cache_key){.high = hash.high64, .low = hash.low64};
}

static bool path_of(char path[PATH_MAX], const char *folder, lks_cache_key key, const char *ending) {
    return snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 "%s", folder, key.high, key.low, ending) < PATH_MAX;
}

static uint64_t checksum(lks_cache_key key, const lks_blob *object) {
    return XXH3_64bits_withSeed(object->bytes, object->size, key.low);
}

bool lks_cache_get(const char *folder, lks_cache_key key, lks_blob *object) {
    char path[PATH_MAX];
    const int file = path_of(path, folder, key, ".o") ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0) return false;
    struct stat facts;
    uint64_t sum = 0;
    /* This is code, so what another user could have planted is not run. */
    const bool usable = fstat(file, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size > (off_t)sizeof sum &&
                        (facts.st_uid == geteuid() || facts.st_uid == 0);
    lks_blob found = {.bytes = usable ? malloc((size_t)facts.st_size) : NULL};
    const bool whole = found.bytes && read(file, found.bytes, (size_t)facts.st_size) == facts.st_size;
    close(file);
    if (whole) {
        found.size = (size_t)facts.st_size - sizeof sum;
        memcpy(&sum, found.bytes + found.size, sizeof sum);
    }
    if (!whole || sum != checksum(key, &found)) {
        free(found.bytes);
        return false;
    }
    *object = found;
    return true;
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

void lks_cache_put(const char *folder, lks_cache_key key, const lks_blob *object) {
    char path[PATH_MAX], temporary[PATH_MAX];
    if (!path_of(path, folder, key, ".o") || !path_of(temporary, folder, key, ".XXXXXX")) return;
    if (access(folder, F_OK) != 0) make_folders(path);
    const int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0) return;
    const uint64_t sum = checksum(key, object);
    const bool written = write(file, object->bytes, object->size) == (ssize_t)object->size &&
                         write(file, &sum, sizeof sum) == sizeof sum;
    if (close(file) != 0 || !written || rename(temporary, path) != 0) unlink(temporary);
}
