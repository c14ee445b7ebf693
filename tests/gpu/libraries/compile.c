#include "tests/gpu/libraries/compile.h"

#include "tests/gpu/sim.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

/* -Og keeps every load and store where the source has it. The sanitizers only put in calls; see the prelude. */
#define FLAGS                                                                                            \
    "-std=c++17", "-Og", "-w", "-pipe", "-fPIC", "-fno-plt", "-fvisibility=hidden", "-fno-gnu-unique",   \
        "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-asynchronous-unwind-tables",    \
        "-fno-stack-protector", "-fcf-protection=none", "-ffp-contract=off", "-fno-math-errno",          \
        "-fno-strict-aliasing", "-fsanitize=thread,alignment,bounds", "-fno-sanitize-recover=all",       \
        "--param=tsan-instrument-func-entry-exit=0", "-shared", "-nostdlib", "-s", "-Wl,--no-as-needed", \
        "-Wl,-z,noseparate-code", __builtin_cpu_supports("fma") ? "-mfma" : "-msse2"

void sim_append(sim_text *text, const void *bytes, size_t size) {
    char *grown = realloc(text->bytes, text->size + size + 1);
    if (!grown) abort();
    if (size) memcpy(grown + text->size, bytes, size);
    text->bytes = grown;
    text->size += size;
    grown[text->size] = 0;
}

void sim_print(sim_text *text, const char *format, ...) {
    char *printed = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&printed, format, arguments);
    va_end(arguments);
    if (length < 0) abort();
    sim_append(text, printed, (size_t)length);
    free(printed);
}

static bool append_file(sim_text *text, const char *path) {
    char chunk[1 << 14];
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    for (ssize_t size = 0; (size = read(file, chunk, sizeof chunk)) > 0;) sim_append(text, chunk, (size_t)size);
    close(file);
    return true;
}

uint64_t sim_compiler_identity(void) {
    const char *const flags[] = {FLAGS};
    sim_text text = {0};
    append_file(&text, SIM_PRELUDE);
    append_file(&text, SIM_PTX);
    for (int i = 0; i < COUNT(flags); i++) sim_print(&text, "%s ", flags[i]);
    const uint64_t hash = XXH3_64bits(text.bytes, text.size);
    free(text.bytes);
    return hash;
}

static const char *start_of_word_before(const char *end) {
    while (isspace((unsigned char)end[-1])) end--;
    while (isalnum((unsigned char)end[-1]) || end[-1] == '_') end--;
    return end;
}

/* Makes each kernel take its parameter by reference, to spare every thread a copy, and notes its limits after it. */
static void translate(const char *source, sim_text *out) {
    sim_text limits = {0};
    for (const char *kernel = NULL; (kernel = strstr(source, "__global__"));) {
        const char *open = strchr(kernel, '('), *bound = "1024";
        if (open && strncmp(start_of_word_before(open), "__launch_bounds__", 17) == 0) {
            bound = open + 1;
            open = strchr(bound, '(');
        }
        const char *close = open ? strchr(open, ')') : NULL;
        if (!close) break;
        const char *name = start_of_word_before(open), *parameter = start_of_word_before(close);
        const int length = (int)strcspn(name, "( \t\n");
        sim_print(out, "%.*s&", (int)(parameter - source), source);
        sim_print(&limits,
                  "extern \"C\" __global__ const unsigned %.*s_limits[] = {sim_parameter_bytes(%.*s), %.*s};\n", length,
                  name, length, name, (int)strcspn(bound, ",)"), bound);
        source = parameter;
    }
    sim_print(out, "%s\n%s", source, limits.size ? limits.bytes : "");
    free(limits.bytes);
}

static bool run_compiler(const char *source, const char *object, const char *messages) {
    const char *driver = SIM_FOLDER "/libcuda.so.1";
    const char *const command[] = {SIM_COMPILER, FLAGS,  "-include", SIM_PRELUDE, "-include", SIM_PTX,
                                   source,       driver, "-o",       object,      NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, messages, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    pid_t child = 0;
    int status = posix_spawn(&child, command[0], &actions, NULL, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (status) return false;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR) return false;
    return status == 0;
}

/* The object appears under its final name whole or not at all, so processes can share the cache. */
static void build(const char *source, const char *name, const char *path, sim_text *log) {
    char input[PATH_MAX + 32], output[PATH_MAX + 32], messages[PATH_MAX + 32];
    snprintf(input, sizeof input, "%s.%d.cpp", path, gettid());
    snprintf(output, sizeof output, "%s.%d.new", path, gettid());
    snprintf(messages, sizeof messages, "%s.%d.log", path, gettid());
    FILE *file = fopen(input, "we");
    if (!file) {
        sim_print(log, "can't write %s: %s\n", input, strerror(errno));
        return;
    }
    sim_text plain = {0}, text = {0};
    sim_rewrite_assembly(source, &plain);
    translate(plain.size ? plain.bytes : "", &text);
    free(plain.bytes);
    fprintf(file, "#line 1 \"%s\"\n%s", name, text.bytes);
    free(text.bytes);
    if (fclose(file) == 0 && run_compiler(input, output, messages)) rename(output, path);
    append_file(log, messages);
    unlink(input);
    unlink(messages);
}

bool sim_compile(const char *source, const char *name, sim_text *object, sim_text *log) {
    const char *folder = getenv("LOCKSTEP_SIM_CACHE");
    if (!folder || !*folder) folder = SIM_FOLDER "/kernels";
    mkdir(folder, 0755);
    const XXH128_hash_t key = XXH3_128bits_withSeed(source, strlen(source), sim_compiler_identity());
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016lx%016lx.so", folder, key.high64, key.low64);
    if (append_file(object, path)) return true;
    build(source, name, path, log);
    return append_file(object, path);
}
