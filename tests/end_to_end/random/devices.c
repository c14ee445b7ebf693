/* The CPU devices of a process make one group, which has this machine's cache. Other machines and several workers are
 * had here by putting other groups in its place, just before the target is described. They exchange by copies. */
#include "tests/end_to_end/random/devices.h"

#include "runtime/device/cpu/group.h"
#include "runtime/execution/groups.h"
#include "tests/emulators/emulators.h"
#include "tests/helpers/compiled.h"

#include <string.h>

enum { PATIENCE_SECONDS = 100, MOST_GPUS = 4 };

static const configuration *opening;

static const char *instruction_set(const configuration *on) {
    return on->emulated ? test_emulated_cpu(on->emulated - 1) : on->cpu ? test_cpu(on->cpu) : NULL;
}

static lks_cpu cpu_of_group(lks_cpu cpu, int group) {
    const char *name = opening->unlike && group % 2 ? test_cpu(!opening->cpu) : NULL;
    if (name && strcmp(name, "sse2") != 0) cpu = *lks_cpu_tuning(name, 0);
    const lks_cpu *tuned = opening->tuning ? lks_cpu_tuning(cpu.name, opening->tuning - 1) : NULL;
    if (tuned) cpu = *tuned;
    if (opening->cache) cpu.cache_bytes = (int64_t)opening->cache << 10;
    return cpu;
}

static lks_status regroup(lks_devices *devices, lks_error *err) {
    const lks_group_target whole = devices->groups[0]->target;
    const int count = opening->groups < whole.replicas ? opening->groups : whole.replicas;
    devices->groups[0]->kind->close(devices->groups[0]);
    devices->count = 0;
    for (int first = 0; devices->count < count; devices->count++) {
        lks_device_group **group = &devices->groups[devices->count];
        lks_group_target part = whole;
        part.replicas = (int)lks_row_count(whole.replicas, count, devices->count);
        part.cpu = cpu_of_group(whole.cpu, devices->count);
        LKS_TRY(lks_open_cpu_group(part, group, err));
        (*group)->number = devices->count;
        (*group)->first_replica = first;
        (*group)->neighbours = count - 1;
        first += part.replicas;
    }
    devices->target.distributed = devices->target.has_workers = count > 1;
    /* As workers find it. */
    devices->target.mixed = count > 1 && (opening->unlike || whole.replicas % count != 0);
    return LKS_OK;
}

/* The names are the linker's. NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl51-cpp) */
lks_status __real_lks_describe_target(lks_devices *devices, lks_error *err);
lks_status __wrap_lks_describe_target(lks_devices *devices, lks_error *err);

lks_status __wrap_lks_describe_target(lks_devices *devices, lks_error *err) {
    if (opening && !opening->gpu) LKS_TRY(regroup(devices, err));
    return __real_lks_describe_target(devices, err);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl51-cpp) */

lks_status open_devices(const configuration *on, lks_devices **out, lks_error *err) {
    lks_device list[MOST_REPLICAS] = {0};
    const int gpus = on->gpu ? on->replicas - (on->gpu == 2 && on->replicas > 1) : 0;
    for (int i = 0; i < on->replicas; i++)
        list[i] = (lks_device){.is_gpu = i < gpus, .ordinal = i < gpus ? i : i - gpus};
    lks_device_options options = {.list = list,
                                  .count = on->replicas,
                                  .threads = on->threads,
                                  .timeout = PATIENCE_SECONDS,
                                  .cpu = instruction_set(on)};
    for (int part = 0; part < LKS_PART_COUNT; part++) options.without[part] = on->without >> part & 1;
    opening = on;
    const lks_status status = lks_devices_open(&options, out, err);
    opening = NULL;
    return status;
}

configuration on_gpus(configuration on, int turn) {
    const bool with_cpu = turn % 2;
    on.gpu = 1 + with_cpu;
    on.without = turn % 3 ? 0 : (int)(scramble((uint64_t)turn, 0) % (1 << LKS_PART_COUNT));
    on.replicas = 1 + (on.replicas - 1) % MOST_GPUS + with_cpu;
    on.groups = 1;
    on.unlike = on.tuning = on.cache = 0;
    return on;
}

configuration on_emulator(configuration on, int emulated) {
    on.emulated = emulated;
    on.groups = 1;
    on.cpu = on.unlike = on.tuning = 0;
    return on;
}
