/* The other end of aarch64.c. It is built for AArch64 with the runtime's own CPU detection, loader and threads. */
#include "runtime/device/cpu/group.h"
#include "support/utf8.h"
#include "tests/emulators/protocol.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static lks_arena arena;
static lks_executable executable;

/* For error messages. The real one needs utf8proc, which the cross compiler does not come with. */
size_t lks_plain_character(const char *text) {
    return *text >= ' ' && *text <= '~';
}

static void require(bool condition, const char *otherwise) {
    if (condition) return;
    fprintf(stderr, "aarch64-server: %s\n", otherwise);
    exit(1);
}

typedef struct {
    char *bytes, *mapping;
    size_t size, mapped;
} block;

/* It keeps its address while its size stays. A read or a write past its end crashes. */
static void *receive(block *b) {
    size_t size = 0;
    require(fread(&size, sizeof size, 1, stdin) == 1, "a request is cut short");
    if (!b->mapping || size != b->size) {
        if (b->mapping) munmap(b->mapping, b->mapped);
        const size_t page = (size_t)getpagesize(), room = (size / page + 1) * page;
        char *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(start != MAP_FAILED && mprotect(start + page, room, PROT_READ | PROT_WRITE) == 0, "out of memory");
        *b = (block){start + page + room - size, start, size, room + 2 * page};
    }
    require(fread(b->bytes, 1, size, stdin) == size, "a request is cut short");
    return b->bytes;
}

static void serve_calls(lks_device_group *group, lks_loaded *loaded, bool is_prologue) {
    const int feed_count = executable.signature.feeds.count, output_count = executable.results.count;
    const int first_kept = executable.variable_count, end_kept = first_kept + executable.kept_bytes.count;
    const lks_variable_use *uses = executable.uses.items, *end = uses + executable.uses.count;
    block first_rows = {0}, *feeds = LKS_NEW(&arena, block, feed_count),
          *outputs = LKS_NEW(&arena, block, output_count), *variables = LKS_NEW(&arena, block, end_kept);
    const void **feed_at = LKS_NEW(&arena, const void *, feed_count);
    void **variable_at = LKS_NEW(&arena, void *, end_kept);
    void **output_at = LKS_NEW(&arena, void *, output_count);
    for (lks_call call; read_block(stdin, &call, sizeof call); fflush(stdout)) {
        if (call.first_rows) call.first_rows = receive(&first_rows);
        for (int i = 0; i < feed_count; i++) feed_at[i] = receive(&feeds[i]);
        for (const lks_variable_use *use = uses; use < end; use++)
            variable_at[use->index] = receive(&variables[use->index]);
        for (int i = first_kept; i < end_kept; i++) variable_at[i] = receive(&variables[i]);
        for (int i = 0; i < output_count; i++) output_at[i] = receive(&outputs[i]);
        call.feeds = feed_at;
        call.variables = variable_at;
        call.outputs = output_at;
        call.cancellation = NULL;
        outcome got = {0};
        got.error.status = group->kind->call(group, loaded, &call, &got.failure, &got.error);
        while (got.failure.check && loaded->program->commands.items[got.failed_command].check != got.failure.check)
            got.failed_command++;
        write_block(stdout, &got, sizeof got);
        for (const lks_variable_use *use = uses; use < end; use++)
            if (use->stored) write_block(stdout, variable_at[use->index], variables[use->index].size);
        for (int i = first_kept; i < end_kept && is_prologue; i++)
            write_block(stdout, variable_at[i], variables[i].size);
        for (int i = 0; i < output_count; i++) write_block(stdout, output_at[i], outputs[i].size);
    }
}

static void serve(void *context) {
    lks_error *err = context;
    loading what;
    block bytes = {0};
    require(read_block(stdin, &what, sizeof what), "nothing to load");
    receive(&bytes);
    lks_read_object(&arena, lks_serialize_executable, &executable, bytes.bytes, bytes.size);
    lks_group_target target = {LKS_DEVICE_CPU, what.replicas, .threads = what.threads};
    require(lks_find_cpu(NULL, &target.cpu, err) == LKS_OK, err->message);
    require(strcmp(target.cpu.name, what.cpu) == 0, "the runtime has detected another instruction set than QEMU's");
    lks_device_group *group = NULL;
    lks_loaded *loaded = NULL;
    const lks_device_program *programs = what.is_prologue ? executable.prologues.items : executable.programs.items;
    require(lks_open_cpu_group(target, &group, err) == LKS_OK &&
                group->kind->load(group, &executable, &programs[what.program], &loaded, err) == LKS_OK,
            err->message);
    serve_calls(group, loaded, what.is_prologue);
}

int main(void) {
    lks_error err;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    require(lks_guard(&arena, &err, serve, &err) == LKS_OK, err.message);
    return 0;
}
