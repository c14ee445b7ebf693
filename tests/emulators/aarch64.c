/* A device group whose programs each run in a server of their own, under QEMU. */
#include "tests/emulators/emulators.h"
#include "tests/emulators/protocol.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    lks_loaded loaded;
    pid_t process;
    FILE *requests, *replies;
    bool is_prologue;
} server;

bool test_has_qemu(void) {
    return access(AARCH64_SERVER, X_OK) == 0;
}

/* Plain NEON gets a core of Armv8.0, which traps every later instruction. */
static bool start(server *s, const lks_cpu *cpu) {
    const char *argv[] = {"qemu-aarch64", "-cpu", cpu->bf16 ? "max,sve=off,pauth=off" : "cortex-a53", AARCH64_SERVER,
                          NULL};
    int down[2], up[2];
    if (pipe2(down, O_CLOEXEC) != 0 || pipe2(up, O_CLOEXEC) != 0) abort();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, down[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, up[1], STDOUT_FILENO);
    const bool started = posix_spawnp(&s->process, argv[0], &actions, NULL, (char *const *)argv, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(down[0]);
    close(up[1]);
    s->requests = fdopen(down[1], "w");
    s->replies = fdopen(up[0], "r");
    return started;
}

static void unload(lks_device_group *group, lks_loaded *loaded) {
    (void)group;
    server *s = (server *)loaded;
    fclose(s->requests);
    fclose(s->replies);
    if (s->process > 0) waitpid(s->process, NULL, 0);
    lks_arena_release(&loaded->arena);
    free(s);
}

static void send_executable(void *context) {
    server *s = context;
    const lks_text bytes = lks_write_object(&s->loaded.arena, lks_serialize_executable, s->loaded.executable);
    write_block(s->requests, bytes.chars, bytes.length);
    s->loaded.times = LKS_NEW(&s->loaded.arena, lks_launch_time, s->loaded.program->commands.count);
}

static lks_status load(lks_device_group *group, const lks_executable *executable, const lks_device_program *program,
                       lks_loaded **out, lks_error *err) {
    if (group->communicator) return lks_fail(err, LKS_UNAVAILABLE, "emulated CPUs can't join GPUs or other workers");
    server *s = calloc(1, sizeof *s);
    if (!s) abort();
    s->loaded = (lks_loaded){.executable = executable, .program = program};
    *out = &s->loaded;
    if (!start(s, &group->target.cpu)) return lks_fail(err, LKS_UNAVAILABLE, "can't start qemu-aarch64");
    for (int i = 0; i < executable->prologues.count; i++) s->is_prologue |= program == &executable->prologues.items[i];
    loading what = {.replicas = group->replicas,
                    .threads = group->target.threads,
                    .program =
                        (int)(program - (s->is_prologue ? executable->prologues.items : executable->programs.items)),
                    .is_prologue = s->is_prologue};
    snprintf(what.cpu, sizeof what.cpu, "%s", group->target.cpu.name);
    write_block(s->requests, &what, sizeof what);
    return lks_guard(&s->loaded.arena, err, send_executable, s);
}

static size_t feed_bytes(const server *s, const lks_call *call, int index) {
    const lks_signature *step = &s->loaded.executable->signature;
    const lks_feed *feed = &step->feeds.items[index];
    const lks_type type = lks_feed_type(&step->inputs.items[feed->input], feed, step->feeds.items);
    lks_sizes sizes = lks_replica_sizes(s->loaded.program, call, 0);
    sizes.of[LKS_ENTRIES] = lks_count_entries(step, call, index, call->batch);
    if (type.rank == 0) return (size_t)lks_byte_count(&type, NULL);
    const lks_type row = lks_remove_axis(type, 0); /* it has the strides of the capacity */
    return (size_t)(lks_dim_size(type.dims[0], &sizes) * lks_byte_count(&row, &s->loaded.program->capacity));
}

static size_t output_bytes(const server *s, const lks_call *call, int index) {
    const lks_sizes sizes = lks_replica_sizes(s->loaded.program, call, 0);
    return (size_t)lks_byte_count(&s->loaded.executable->results.items[index].type, &sizes);
}

static void send_call(const server *s, const lks_call *call) {
    const lks_executable *e = s->loaded.executable;
    write_block(s->requests, call, sizeof *call);
    if (call->first_rows)
        write_block(s->requests, call->first_rows, (size_t)(s->loaded.program->all_replicas + 1) * sizeof(int64_t));
    for (int i = 0; i < e->signature.feeds.count; i++) write_block(s->requests, call->feeds[i], feed_bytes(s, call, i));
    for (const lks_variable_use *use = e->uses.items; use < e->uses.items + e->uses.count; use++)
        write_block(s->requests, call->variables[use->index], (size_t)use->bytes);
    for (int i = 0; i < e->kept_bytes.count; i++)
        write_block(s->requests, call->variables[e->variable_count + i], (size_t)e->kept_bytes.items[i]);
    for (int i = 0; i < e->results.count; i++) write_block(s->requests, call->outputs[i], output_bytes(s, call, i));
    fflush(s->requests);
}

static lks_status call(lks_device_group *group, lks_loaded *loaded, const lks_call *what, lks_failure *failure,
                       lks_error *err) {
    (void)group;
    const server *s = (server *)loaded;
    const lks_executable *e = loaded->executable;
    send_call(s, what);
    outcome got;
    bool whole = read_block(s->replies, &got, sizeof got);
    for (const lks_variable_use *use = e->uses.items; use < e->uses.items + e->uses.count; use++)
        if (use->stored) whole &= read_block(s->replies, what->variables[use->index], (size_t)use->bytes);
    for (int i = 0; i < e->kept_bytes.count && s->is_prologue; i++)
        whole &= read_block(s->replies, what->variables[e->variable_count + i], (size_t)e->kept_bytes.items[i]);
    for (int i = 0; i < e->results.count; i++)
        whole &= read_block(s->replies, what->outputs[i], output_bytes(s, what, i));
    if (!whole) return lks_fail(err, LKS_INTERNAL, "the step crashed under QEMU");
    *failure = got.failure;
    if (failure->check) failure->check = loaded->program->commands.items[got.failed_command].check;
    return got.error.status == LKS_OK ? LKS_OK : lks_pass_error(err, &got.error);
}

static void close_group(lks_device_group *group) {
    free(group);
}

/* A group that is alone keeps no copies of the variables. */
static const lks_device_group_kind under_qemu = {.close = close_group, .load = load, .unload = unload, .call = call};

lks_status test_open_qemu_group(lks_group_target target, lks_device_group **out, lks_error *err) {
    *out = malloc(sizeof **out);
    if (!*out) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    **out = (lks_device_group){.kind = &under_qemu, .target = target, .replicas = target.replicas};
    return LKS_OK;
}
