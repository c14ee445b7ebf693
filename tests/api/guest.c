/* The library as a guest in a program with its own threads, signals, floating-point mode and forks. */
#include "support/float_mode.h"
#include "tests/helpers/api.h"
#include "tests/helpers/command.h"
#include "tests/helpers/suite.h"

#include <dirent.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HOSTS = 4, SMALL_STACK_BYTES = 128 << 10, FORKS = 6 };

/* It makes a NaN on the way, when it is compiled and when it runs. */
static const char source[] = "state total = 0.1\n"
                             "step train(x: f32[batch]) {\n"
                             "  total := total + sum(where(x > 0, log(x), f32(log(f32(-1.0)) > 0))) / 3\n"
                             "  loss = total\n"
                             "  return loss\n"
                             "}\n";
static const float x[] = {3, -1, 5, 7};
static const lks_tensor rows = {"x", LKS_F32, 1, {4}, .values = x};
#define UNCACHED "cache="
static const char *const ways[][3] = {{"mode=interpreted"}, {"replicas=2", UNCACHED}};

/* These two assert nothing, so that any thread or process can use them. They give the loss, or -1. */
static float call(lks_model *model) {
    float loss = -1;
    lks_data *inputs = NULL, *outputs = NULL;
    const bool ok = lks_data_new(&inputs, NULL) == LKS_OK && lks_data_new(&outputs, NULL) == LKS_OK &&
                    lks_data_put(inputs, &rows, NULL) == LKS_OK &&
                    lks_data_put(outputs, &(lks_tensor){"loss", LKS_F32, .values = &loss}, NULL) == LKS_OK &&
                    lks_model_call(model, NULL, inputs, outputs, NULL) == LKS_OK;
    lks_data_free(inputs);
    lks_data_free(outputs);
    return ok ? loss : -1;
}

static float open_and_call(const char *text, const char *const *options, int calls) {
    lks_model *model = NULL;
    float loss = -1;
    if (lks_model_open_text(text, NULL, options, &model, NULL) != LKS_OK) return -1;
    while (calls-- > 0) loss = call(model);
    lks_model_close(model);
    return loss;
}

START_TEST(it_prints_nothing_and_leaves_the_signals) {
    static struct sigaction before[NSIG], after[NSIG];
    static sigset_t mask_before, mask_after;
    const int file = open("printed", O_WRONLY | O_CREAT, 0600), out = dup(1), errors = dup(2);
    ck_assert(file >= 0 && out >= 0 && errors >= 0 && fflush(NULL) == 0 && dup2(file, 1) == 1 && dup2(file, 2) == 2);
    for (int i = 1; i < NSIG; i++) sigaction(i, NULL, &before[i]);
    pthread_sigmask(SIG_SETMASK, NULL, &mask_before);
    ck_assert(open_and_call(source, ways[_i], 1) > 0);
    ck_assert(open_and_call("step s( {", ways[_i], 1) < 0);
    ck_assert(open_and_call("step s(x: f32[batch]) { loss = x[i32(x[0]) + 9]; return loss }", ways[_i], 1) < 0);
    for (int i = 1; i < NSIG; i++) sigaction(i, NULL, &after[i]);
    pthread_sigmask(SIG_SETMASK, NULL, &mask_after);
    ck_assert(fflush(NULL) == 0 && dup2(out, 1) == 1 && dup2(errors, 2) == 2);
    ck_assert_str_eq(test_file_text("printed"), "");
    for (int i = 1; i < NSIG; i++) {
        ck_assert_msg(before[i].sa_handler == after[i].sa_handler, "signal %d has another handler", i);
        ck_assert_int_eq(sigismember(&mask_before, i), sigismember(&mask_after, i));
    }
}
END_TEST

START_TEST(it_neither_changes_nor_heeds_the_floating_point_mode) {
    const float wanted = open_and_call(source, ways[_i], 20);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    const int traps = fegetexcept();
    const float got = open_and_call(source, ways[_i], 20);
    ck_assert(wanted > 0 && got == wanted);
    ck_assert(fegetround() == FE_UPWARD && fegetexcept() == traps && !fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT));
    volatile float subnormal = 1e-40F;
    ck_assert(subnormal * 2 != 0);
    fesetenv(FE_DFL_ENV);
}
END_TEST

/* Besides the steps, this converts rows, follows a schedule and averages metrics. */
static lks_data *train_on_tiny_numbers(void) {
    static const double tiny[] = {1e-40, 3.3e-39, 7e-41, 1.1e-38, 9e-42};
    lks_model *model = api_open_with("step train(x: f32[batch], lr: f32) { loss = sum(x); return loss, lr }",
                                     OPTIONS("exact", UNCACHED));
    lks_data *data = API_DATA({"x", LKS_F64, 1, {5}, .values = tiny}), *history = api_data();
    ASSERT_OK(lks_model_train(model, data, NULL, OPTIONS("batch=2", "schedule=lr=cosine:0.1"), history, &err));
    lks_data_free(data);
    lks_model_close(model);
    return history;
}

START_TEST(exact_training_does_not_heed_the_floating_point_mode) {
    lks_data *wanted = train_on_tiny_numbers();
    ck_assert(*(const double *)lks_data_find(wanted, "loss")->values > 0);
    if (_i)
        fesetround(FE_DOWNWARD);
    else
        lks_set_float_mode(LKS_FLUSH_SUBNORMALS);
    const uint32_t mode = lks_float_mode() | LKS_RAISED_EXCEPTIONS;
    lks_data *got = train_on_tiny_numbers();
    ck_assert_uint_eq(lks_float_mode() | LKS_RAISED_EXCEPTIONS, mode);
    fesetenv(FE_DFL_ENV);
    ck_assert_mem_eq(lks_data_find(got, "loss")->values, lks_data_find(wanted, "loss")->values, sizeof(double));
    ck_assert_mem_eq(lks_data_find(got, "lr")->values, lks_data_find(wanted, "lr")->values, sizeof(double));
    lks_data_free(wanted);
    lks_data_free(got);
}
END_TEST

typedef struct {
    const char *text, *const *options;
    int calls;
    float loss;
} errand;

static void *run_errand(void *context) {
    errand *e = context;
    e->loss = open_and_call(e->text, e->options, e->calls);
    return NULL;
}

START_TEST(models_open_compile_and_run_on_several_threads) {
    static const char *const options[HOSTS][3] = {
        {"mode=interpreted"}, {"replicas=2", UNCACHED}, {"replicas=3", "cache=shared"}, {"replicas=3", "cache=shared"}};
    pthread_t threads[HOSTS];
    errand errands[HOSTS];
    for (int i = 0; i < HOSTS; i++) {
        errands[i] = (errand){.text = source, .options = options[i], .calls = 50};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_errand, &errands[i]), 0);
    }
    for (int i = 0; i < HOSTS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < HOSTS; i++)
        ck_assert(errands[i].loss > 0 && errands[i].loss == open_and_call(source, options[i], 50));
}
END_TEST

static void repeat(FILE *text, const char *words, int times) {
    while (times-- > 0) ck_assert_int_ge(fputs(words, text), 0);
}

START_TEST(deep_programs_fit_a_small_stack) {
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    ck_assert(file && fputs("fn f0(v) { return v }\n", file) >= 0);
    for (int i = 1; i <= 6; i++) {
        ck_assert_int_gt(fprintf(file, "fn f%d(v) { return ", i), 0);
        repeat(file, "abs(", 70);
        ck_assert_int_gt(fprintf(file, "f%d(v)", i - 1), 0);
        repeat(file, ")", 70);
        repeat(file, " }\n", 1);
    }
    repeat(file, "step s(x: f32[batch]) {\n loss = sum(f6(x))\n", 1);
    repeat(file, "if loss > 0 {\n", 20);
    repeat(file, "loss = loss + 1\n", 1);
    repeat(file, "}\n", 20);
    repeat(file, "return loss\n}\n", 1);
    ck_assert_int_eq(fclose(file), 0);
    lks_model_close(api_open_with(text, NULL));
    errand deep = {.text = text, .options = ways[_i], .calls = 1};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, SMALL_STACK_BYTES), 0);
    ck_assert_int_eq(pthread_create(&thread, &attributes, run_errand, &deep), 0);
    pthread_join(thread, NULL);
    ck_assert(deep.loss == 17);
    free(text);
}
END_TEST

#define OUR_THREADS "idle-model"

static void *do_nothing(void *unused) {
    return unused;
}

/* ThreadSanitizer starts a thread with the program's first, and it wakes ten times a second. Later ones inherit the
 * name that is set here. */
static void name_later_threads(void) {
    pthread_t first;
    ck_assert(pthread_create(&first, NULL, do_nothing, NULL) == 0 && pthread_join(first, NULL) == 0);
    ck_assert_int_eq(pthread_setname_np(pthread_self(), OUR_THREADS), 0);
}

/* How often the other threads of that name have been given a core, or -1 if one wants it now. */
static long count_wakings(int *threads) {
    DIR *tasks = opendir("/proc/self/task");
    ck_assert(tasks);
    long wakings = 0;
    bool awake = false;
    *threads = 0;
    for (const struct dirent *task; (task = readdir(tasks));) {
        char line[320];
        if (task->d_name[0] == '.' || strtol(task->d_name, NULL, 10) == gettid()) continue;
        snprintf(line, sizeof line, "/proc/self/task/%s/status", task->d_name);
        FILE *status = fopen(line, "r");
        const bool is_ours = status && fgets(line, sizeof line, status) && strstr(line, OUR_THREADS);
        *threads += is_ours;
        while (is_ours && fgets(line, sizeof line, status)) {
            awake |= strstr(line, "State:") && !strstr(line, "sleeping");
            if (strstr(line, "ctxt_switches:")) wakings += strtol(strchr(line, ':') + 1, NULL, 10);
        }
        if (status) (void)fclose(status);
    }
    closedir(tasks);
    return awake ? -1 : wakings;
}

/* Threads that spin or poll would keep it here until it times out. */
START_TEST(an_idle_model_sleeps) {
    name_later_threads();
    lks_model *model = api_open_with(source, OPTIONS(_i ? "replicas=2" : "replicas=5"));
    ck_assert(call(model) > 0);
    int threads = 0;
    for (long before = -1, now = -1; now < 0 || now != before; usleep(100000)) {
        before = now;
        now = count_wakings(&threads);
    }
    ck_assert_int_ge(threads, _i ? 1 : 4);
    lks_model_close(model);
}
END_TEST

static void assert_succeeds(pid_t child) {
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

START_TEST(a_child_goes_on_with_the_model) {
    const float wanted = open_and_call(source, OPTIONS("replicas=2"), 2);
    lks_model *model = api_open(source, 1);
    ck_assert(call(model) > 0);
    const pid_t child = fork();
    if (child == 0) {
        const bool right = _i == 0 || call(model) == wanted;
        lks_model_close(model);
        _exit(!right);
    }
    assert_succeeds(child);
    ck_assert(call(model) == wanted);
    lks_model_close(model);
}
END_TEST

static void *keep_compiling(void *done) {
    while (!atomic_load((atomic_bool *)done)) open_and_call(source, ways[1], 1);
    return NULL;
}

START_TEST(a_child_compiles_although_its_parent_was_compiling) {
    const float wanted = open_and_call(source, ways[1], 1);
    atomic_bool done = false;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, keep_compiling, &done), 0);
    for (int i = 0; i < FORKS; i++) {
        const pid_t child = fork();
        if (child == 0) _exit(open_and_call(source, ways[1], 1) != wanted);
        assert_succeeds(child);
    }
    done = true;
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(a_child_is_refused_the_gpus_of_its_parent) {
    lks_model *model = api_open_with(source, OPTIONS(_i ? "devices=gpu:0,gpu:1" : "devices=gpu:0"));
    const float first = call(model);
    const pid_t child = fork();
    if (child == 0) {
        lks_error err;
        const lks_data *variables = NULL;
        lks_model_cancel(model);
        const bool refused = call(model) < 0 && lks_model_get(model, &variables, &err) == LKS_UNAVAILABLE &&
                             strstr(err.message, "after the fork");
        lks_model_close(model);
        _exit(!refused);
    }
    assert_succeeds(child);
    ck_assert(first > 0 && call(model) > first);
    lks_model_close(model);
}
END_TEST

#if defined(__SANITIZE_THREAD__) /* which ends a child that starts a thread, if its parent had several */
enum { CHILDREN_START_THREADS = false, FORKS_LEAVE_LOCKS = false };
#elif defined(__SANITIZE_ADDRESS__) /* whose allocator has locks that a fork leaves held */
enum { CHILDREN_START_THREADS = true, FORKS_LEAVE_LOCKS = true };
#else
enum { CHILDREN_START_THREADS = true, FORKS_LEAVE_LOCKS = false };
#endif

Suite *test_suite(void) {
    Suite *suite = suite_create("guest");
    TCase *all = tcase_create("all");
    suite_add_tcase(suite, all);
    if (getenv("TEST_ON_GPU")) {
        tcase_add_loop_test(all, a_child_is_refused_the_gpus_of_its_parent, 0, 2);
        return suite;
    }
    tcase_add_checked_fixture(all, test_command_begin, test_command_end);
    tcase_add_loop_test(all, it_prints_nothing_and_leaves_the_signals, 0, API_WAYS);
    tcase_add_loop_test(all, it_neither_changes_nor_heeds_the_floating_point_mode, 0, API_WAYS);
    tcase_add_loop_test(all, exact_training_does_not_heed_the_floating_point_mode, 0, 2);
    tcase_add_test(all, models_open_compile_and_run_on_several_threads);
    tcase_add_loop_test(all, deep_programs_fit_a_small_stack, 0, API_WAYS);
    tcase_add_loop_test(all, an_idle_model_sleeps, 0, 2);
    tcase_add_loop_test(all, a_child_goes_on_with_the_model, 0, CHILDREN_START_THREADS ? 2 : 1);
    if (CHILDREN_START_THREADS && !FORKS_LEAVE_LOCKS)
        tcase_add_test(all, a_child_compiles_although_its_parent_was_compiling);
    else
        puts("Skipped under this sanitizer: children that compile or start threads after a fork.");
    return suite;
}
