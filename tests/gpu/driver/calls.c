/* What every API call goes through: the lock, the knobs, the log, planted failures and the register of handles. */
#include "tests/gpu/driver/driver.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

sim_settings sim_knobs;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local const char *current_call;
static _Thread_local char last_refusal[512];
static sim_object *newest;
static int log_file = -1;
static char absent[128], older[128];
static struct {
    char function[128]; /* empty for any */
    long which, seen;
} planted;

static const char *knob(const char *name, const char *otherwise) {
    char variable[64];
    snprintf(variable, sizeof variable, "LOCKSTEP_SIM_%s", name);
    const char *value = getenv(variable);
    return value && *value ? value : otherwise;
}

/* A knob that quietly did nothing would let a test pass for the wrong reason. */
static _Noreturn void reject(const char *name) {
    fprintf(stderr, "simulated GPU: LOCKSTEP_SIM_%s can't be '%s'\n", name, knob(name, ""));
    _exit(2);
}

/* A number, perhaps followed by one of `suffixes`, which is left in *rest. */
static double number(const char *name, const char *text, const char *suffixes, char **rest) {
    char *end = NULL;
    const double value = strtod(text, &end);
    if (end == text || !strchr(suffixes, *end)) reject(name);
    if (rest) *rest = end;
    return value;
}

static double number_knob(const char *name, const char *otherwise) {
    return number(name, knob(name, otherwise), "", NULL);
}

static long which_knob(const char *name) {
    return strcmp(knob(name, ""), "all") == 0 ? SIM_EVERY : (long)number_knob(name, "0");
}

static bool choice_knob(const char *name, const char *usual, const char *other) {
    const char *value = knob(name, usual);
    if (strcmp(value, usual) != 0 && strcmp(value, other) != 0) reject(name);
    return strcmp(value, other) == 0;
}

static void read_planted_failure(void) {
    const char *text = knob("FAIL", "0");
    const int length = *text <= '9' ? 0 : (int)strcspn(text, ":");
    snprintf(planted.function, sizeof planted.function, "%.*s", length, text);
    planted.which = text[length] ? (long)number("FAIL", text + length + (length > 0), "", NULL) : SIM_EVERY;
}

static void read_knobs(void) {
    char *unit = NULL, *from = NULL, *delay = NULL, *kernel = NULL;
    const double stalled = number("STALL_DEVICE", knob("STALL_DEVICE", "-1"), ":", &kernel);
    const double delayed = number("DELAY_RANK", knob("DELAY_RANK", "-1"), ":", &delay);
    const double memory = number("MEMORY", knob("MEMORY", "4G"), "KMG", &unit);
    const double rank = number("STALL_RANK", knob("STALL_RANK", "-1"), ":", &from);
    sim_knobs = (sim_settings){
        .devices = (int)number_knob("DEVICES", "3"),
        .architecture = (int)(number_knob("CAPABILITY", "9.0") * 10 + 0.01),
        .first_device = (int)number_knob("FIRST_DEVICE", "0"),
        .slices = (int)number_knob("SLICES", "1"),
        .small_device = (int)number_knob("SMALL_DEVICE", "-1"),
        .refused_convolution = (int)number_knob("NO_CONVOLUTION", "-1"),
        .refused_attention = (int)number_knob("NO_ATTENTION", "-1"),
        .dnn_version = (int)number_knob("CUDNN_VERSION", "0"),
        .heuristic_status = (int)number_knob("NO_ALGORITHM", "-1"),
        .delayed_rank = (long)delayed,
        .delay = *delay ? number("DELAY_RANK", delay + 1, "", NULL) : 1,
        .memory = (size_t)(memory * (*unit == 'G'   ? 0x1p30
                                     : *unit == 'M' ? 0x1p20
                                     : *unit == 'K' ? 0x1p10
                                                    : 1)),
        .backward = choice_knob("ORDER", "forward", "backward"),
        .eager = choice_knob("STREAMS", "lazy", "eager"),
        .allow_races = choice_knob("RACES", "report", "allow"),
        .report_leaks = choice_knob("LEAKS", "allow", "report"),
        .wrong_leading_dimension = choice_knob("WRONG_LD", "0", "1"),
        .drop_barrier = which_knob("DROP_BARRIER"),
        .drop_wait = which_knob("DROP_WAIT"),
        .stalled_device = (long)stalled,
        .stalled_after = *kernel ? (long)number("STALL_DEVICE", kernel + 1, "", NULL) - 1 : 0,
        .stalled_rank = (long)rank,
        .stalled_from = *from ? (long)number("STALL_RANK", from + 1, "", NULL) : 1,
        .patience = number_knob("PATIENCE", "60"),
    };
    if (sim_knobs.devices < 0 || sim_knobs.devices > SIM_MOST_DEVICES) reject("DEVICES");
    snprintf(absent, sizeof absent, ",%s,", knob("ABSENT", ""));
    snprintf(older, sizeof older, ",%s,", knob("OLDER", ""));
    if (sim_knobs.slices < 1) reject("SLICES");
    read_planted_failure();
    const char *path = knob("LOG", NULL);
    if (path) log_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (path && log_file < 0) reject("LOG");
}

void sim_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_knobs);
    pthread_mutex_lock(&lock);
}

void sim_unlock(void) {
    sim_expose_memory(false);
    pthread_mutex_unlock(&lock);
}

static bool is_listed(const char *library, const char *list) {
    char word[32];
    snprintf(word, sizeof word, ",%s,", library);
    return strstr(list, word) != NULL;
}

bool sim_is_absent(const char *library) {
    return is_listed(library, absent);
}

bool sim_is_older(const char *library) {
    return is_listed(library, older);
}

static bool is_planted(const char *function) {
    const size_t length = strlen(planted.function);
    if (length && (strncmp(function, planted.function, length) != 0 || !strchr("_", function[length]))) return false;
    return planted.which == SIM_EVERY || ++planted.seen == planted.which;
}

bool sim_enter(const char *library, const char *function, CUstream stream) {
    sim_lock();
    current_call = function;
    const bool named = sim_is(stream, "stream");
    CUcontext context = named ? stream->object.context : sim_current_or_null();
    sim_log("call", function, context ? context->device : -1, named ? stream->number : -1);
    if (sim_is_absent(library)) return false;
    return !is_planted(function) || sim_refuse(false, "fails, as LOCKSTEP_SIM_FAIL asks");
}

void sim_leave(const bool *admitted) {
    (void)admitted;
    sim_unlock();
}

double sim_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool sim_pause(double since, double seconds) {
    const double waited = sim_now() - since;
    sim_unlock();
    usleep(waited < 0.01 ? 20 : 1000);
    sim_lock();
    return waited < seconds;
}

void sim_say(const char *who, const char *message) {
    fprintf(stderr, "simulated GPU: %s: %s\n", who, message);
}

int sim_refuse(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_refusal, sizeof last_refusal, format, arguments);
    va_end(arguments);
    sim_say(current_call, last_refusal);
    return status;
}

const char *sim_last_refusal(void) {
    return last_refusal;
}

void sim_log(const char *verb, const char *name, int device, int stream) {
    if (log_file >= 0) dprintf(log_file, "%s %s gpu=%d stream=%d\n", verb, name, device, stream);
}

void *sim_zeroed(size_t bytes) {
    void *memory = calloc(1, bytes + 1);
    if (!memory) abort();
    return memory;
}

void *sim_create(const char *kind, CUcontext context, size_t bytes) {
    sim_object *object = sim_zeroed(bytes);
    *object = (sim_object){.kind = kind, .context = context, .older = newest};
    return newest = object;
}

void sim_destroy(void *object) {
    sim_object *header = object;
    header->kind = NULL;
    if (header->release) header->release(object);
}

bool sim_is(const void *object, const char *kind) {
    const sim_object *header = object;
    return (uintptr_t)object > (uintptr_t)CU_STREAM_PER_THREAD && header->kind && strcmp(header->kind, kind) == 0;
}

CUcontext sim_context_of(const void *object) {
    return ((const sim_object *)object)->context;
}

sim_object *sim_newest_object(void) {
    return newest;
}
