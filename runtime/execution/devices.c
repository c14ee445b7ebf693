#include "runtime/execution/groups.h"

#include "runtime/collective/copies/copies.h"
#include "runtime/collective/nccl/nccl.h"
#include "runtime/collective/relay/relay.h"
#include "runtime/device/cpu/group.h"
#include "runtime/device/cuda/group.h"
#include "runtime/execution/nccl_support.h"
#include "runtime/execution/target.h"

#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Only the driver is needed here. The others have stand-ins of ours. */
static lks_status load_libraries(lks_nvidia *api, const lks_device_options *options, int ordinal, lks_error *err) {
    if (lks_load_library(api, LKS_DRIVER, err) != LKS_OK) {
        lks_add_context(err, "gpu:%d is not available", ordinal);
        return LKS_UNAVAILABLE;
    }
    for (int i = 0; i < options->count; i++) {
        lks_card card;
        if (options->list[i].is_gpu && lks_describe_card(api, options->list[i].ordinal, &card, NULL) == LKS_OK)
            lks_expect_card(api, card.capability);
    }
    if (!options->without[LKS_PART_CUBLAS] && lks_load_library(api, LKS_LT, NULL) == LKS_OK)
        lks_load_library(api, LKS_BLAS, NULL);
    if (!options->without[LKS_PART_CUDNN]) lks_load_library(api, LKS_DNN, NULL);
    return LKS_OK;
}

static lks_status open_groups(lks_devices *devices, const lks_device_options *options, lks_error *err) {
    const lks_job *job = options->job;
    lks_cpu cpu;
    LKS_TRY(lks_find_cpu(options->cpu, &cpu, err));
    for (int first = 0; first < options->count; devices->count++) {
        lks_device_group **group = &devices->groups[devices->count];
        int cpus = 0;
        while (first + cpus < options->count && !options->list[first + cpus].is_gpu) cpus++;
        if (cpus > 0) {
            LKS_TRY(lks_open_cpu_group((lks_group_target){LKS_DEVICE_CPU, cpus, cpu, .threads = options->threads},
                                       group, err));
        } else {
            if (!devices->target.distributed)
                LKS_TRY(load_libraries(&devices->nvidia, options, options->list[first].ordinal, err));
            devices->target.distributed = true;
            LKS_TRY(lks_open_gpu_group(&devices->nvidia, options->list[first].ordinal, options, group, err));
        }
        (*group)->number = devices->count;
        (*group)->first_replica = first + (job ? job->first_replicas[job->worker] : 0);
        (*group)->neighbours = job ? job->local.count - 1 : 0;
        first += (*group)->replicas;
    }
    return LKS_OK;
}

/* The threads that a group's host thread starts, NCCL's or a CPU group's, would inherit its one core. */
static void unpin(void *cores, int thread) {
    if (thread > 0) sched_setaffinity(0, sizeof(cpu_set_t), cores);
}

static lks_status connect_groups(lks_devices *devices, const lks_device_options *options, lks_error *err) {
    cpu_set_t cores;
    LKS_TRY(lks_pool_open(devices->count, 1, &devices->hosts, err));
    if (sched_getaffinity(0, sizeof cores, &cores) == 0) lks_pool_run(devices->hosts, unpin, &cores);
    bool by_nccl = false;
    LKS_TRY(lks_suits_nccl(devices, options, &by_nccl, err));
    if (by_nccl)
        LKS_TRY(lks_open_nccl(devices->groups, devices->count, devices->hosts, options, &devices->communicator, err));
    else if (options->job)
        LKS_TRY(lks_open_relay(options->job, devices->groups, devices->count, devices->cancellation,
                               &devices->communicator, err));
    else
        LKS_TRY(lks_open_copies(devices->groups, devices->count, options->timeout, devices->cancellation,
                                &devices->communicator, err));
    for (int i = 0; i < devices->count; i++) devices->groups[i]->communicator = devices->communicator;
    devices->target.sums = devices->communicator->sums;
    devices->target.overlaps = true;
    return LKS_OK;
}

/* Then one GPU runs what each of several would, so that a machine with one can try NCCL. */
static bool is_lone_rank(const lks_devices *devices) {
    const char *wanted = secure_getenv("LOCKSTEP_LONE_RANK");
    return wanted && strcmp(wanted, "1") == 0 && lks_is_gpu(devices->groups[0]);
}

static lks_status set_up(lks_devices *devices, const lks_device_options *options, lks_error *err) {
    devices->process = getpid();
    devices->groups = (lks_device_group **)calloc((size_t)options->count, sizeof(lks_device_group *));
    devices->notes = calloc(LKS_OWN_NOTES, sizeof *devices->notes);
    if (!devices->groups || !devices->notes) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    devices->target.cpu_threads = options->count * options->threads;
    LKS_TRY(open_groups(devices, options, err));
    devices->cancellation = &devices->own_cancellation;
    for (int i = devices->count; i-- > 0;)
        if (lks_is_gpu(devices->groups[i])) devices->cancellation = lks_pinned_word(devices->groups[i]);
    lks_set_cancelled(devices->cancellation, false);
    devices->job = options->job;
    LKS_TRY(lks_describe_target(devices, options->exact, err));
    devices->target.lone_rank = devices->count == 1 && !options->job && is_lone_rank(devices);
    return devices->count > 1 || options->job || devices->target.lone_rank ? connect_groups(devices, options, err)
                                                                           : LKS_OK;
}

lks_status lks_devices_open(const lks_device_options *options, lks_devices **out, lks_error *err) {
    lks_devices *devices = calloc(1, sizeof *devices);
    const lks_status status = devices ? set_up(devices, options, err) : lks_fail(err, LKS_NO_MEMORY, "out of memory");
    if (status == LKS_OK)
        *out = devices;
    else
        lks_devices_close(devices);
    return status;
}

lks_status lks_devices_check_process(const lks_devices *devices, lks_error *err) {
    if (!devices->target.distributed || devices->process == getpid()) return LKS_OK;
    return lks_fail(err, LKS_UNAVAILABLE,
                    "the model's devices stayed with the parent of this process; open models after the fork");
}

void lks_devices_close(lks_devices *devices) {
    if (!devices || lks_devices_check_process(devices, NULL) != LKS_OK) return;
    if (devices->communicator) devices->communicator->close(devices->communicator);
    lks_pool_close(devices->hosts);
    for (lks_mirror *mirror = devices->mirrors, *next = NULL; mirror; mirror = next) {
        for (int i = 0; i < devices->count; i++)
            devices->groups[i]->kind->release(devices->groups[i], mirror->copies[i]);
        next = mirror->next;
        free(mirror);
    }
    for (int i = 0; i < devices->count; i++) devices->groups[i]->kind->close(devices->groups[i]);
    free((void *)devices->groups);
    free(devices->notes);
    lks_arena_release(&devices->arena);
    free(devices);
}

const lks_target *lks_devices_target(const lks_devices *devices) {
    return &devices->target;
}

lks_cancellation *lks_devices_cancellation(const lks_devices *devices) {
    return devices->cancellation;
}

void lks_devices_add_note(lks_devices *devices, const char *format, ...) {
    int slot = 0;
    while (slot < LKS_OWN_NOTES - 1 && *devices->notes[slot]) slot++;
    va_list args;
    va_start(args, format);
    lks_write_message(devices->notes[slot], LKS_NOTE_BYTES, format, args);
    va_end(args);
}

bool lks_devices_take_note(const lks_devices *devices, char note[LKS_NOTE_BYTES]) {
    for (int i = 0; i < devices->count + LKS_OWN_NOTES; i++) {
        char *made = i < devices->count ? devices->groups[i]->note : devices->notes[i - devices->count];
        if (!*made) continue;
        memcpy(note, made, LKS_NOTE_BYTES);
        *made = '\0';
        return true;
    }
    return false;
}
