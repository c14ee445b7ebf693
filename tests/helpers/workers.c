#include "tests/helpers/workers.h"

#include "tests/helpers/datasets.h"

#include <check.h>
#include <limits.h>
#include <math.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const char model[] = "import nn\n"
                            "import optim\n"
                            "const WIDTH = 8\n"
                            "fn net(x, training) {\n"
                            "  x = nn.batch_norm(nn.dense(x, WIDTH, bias=false, name=\"a\"), training, name=\"bn\")\n"
                            "  return nn.dense(nn.dropout(tanh(x), 0.25, training), 2, name=\"b\")\n"
                            "}\n"
                            "step train(x: f32[batch, 2], y: i32[batch], lr: f32 = 0.1) {\n"
                            "  loss = mean(nn.cross_entropy(net(x, true), y))\n"
                            "  optim.sgd(grads(loss), lr, momentum=0.5)\n"
                            "  return loss\n"
                            "}\n"
                            "step evaluate(x: f32[batch, 2], y: i32[batch]) {\n"
                            "  loss = mean(nn.cross_entropy(net(x, false), y))\n"
                            "  return loss\n"
                            "}\n"
                            "step predict(x: f32[batch, 2]) { scores = net(x, false); return scores }\n";

static void enter_own_network(void) {
    if (unshare(CLONE_NEWNET) != 0) return;
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_RUNNING};
    const int handle = socket(AF_INET, SOCK_DGRAM, 0);
    ck_assert(handle >= 0 && ioctl(handle, SIOCSIFFLAGS, &loopback) == 0);
    close(handle);
}

void test_write_rows(const char *path, int first, int end) {
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    fputs("a,b,y\n", file);
    for (int row = first; row < end; row++)
        fprintf(file, "%.3f,%.3f,%s\n", sin(row), cos(3 * row), sin(row) > cos(3 * row) ? "yes" : "no");
    ck_assert_int_eq(fclose(file), 0);
}

bool test_uses_mpi(void) {
    const char *engine = getenv("LOCKSTEP_ENGINE");
    return engine && strcmp(engine, "mpi") == 0;
}

void test_allow_mpi(void) {
    /* Open MPI keeps memory to the end, and would wait a second between the signals that end a failed job. */
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
    setenv("OMPI_MCA_odls_base_sigkill_timeout", "0", 1);
    /* Workers that use MPI over TCP get the loopback module before a sanitizer's library. */
    const char *given = getenv("ASAN_OPTIONS");
    char options[1000];
    snprintf(options, sizeof options, "%s:verify_asan_link_order=0", given ? given : "");
    setenv("ASAN_OPTIONS", options, 1);
}

void test_workers_begin(void) {
    test_command_begin();
    enter_own_network();
    unsetenv("TF_CONFIG");
    unsetenv("LOCKSTEP_TOKEN");
    char folder[PATH_MAX];
    ck_assert_ptr_nonnull(getcwd(folder, sizeof folder));
    setenv("HOME", folder, 1); /* for the user's own token */
    if (test_uses_mpi()) test_allow_mpi();
    TEST_DATA_SAVE("model.mir", model);
    test_write_rows("all.csv", 0, 50);
    TEST_DATA_SAVE("count.mir", "step s() { n = all_reduce(1); return n }");
}

static int find_free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int handle = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(handle >= 0 && bind(handle, (struct sockaddr *)&address, sizeof address) == 0);
    ck_assert_int_eq(getsockname(handle, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    close(handle);
    return ntohs(address.sin_port);
}

pid_t test_start_shell(const char *script) {
    pid_t child = 0;
    ck_assert_int_eq(posix_spawnp(&child, "sh", NULL, NULL, (char *[]){"sh", "-c", (char *)script, NULL}, environ), 0);
    return child;
}

int test_await_shell(pid_t child) {
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

#define WORKER_SCRIPT "echo $$ >pid.$W; exec \"$LOCKSTEP_BUILD/lockstep\" %s >out.$W 2>errors.$W"

/* Each task has a loopback address of its own. */
void test_start_task(test_job *job, int worker, const char *line) {
    if (!job->port) job->port = find_free_port();
    char others[400] = "", script[2000];
    for (int w = 1; w < job->workers; w++)
        snprintf(others + strlen(others), sizeof others - strlen(others), "%s\"127.0.0.%d:%d\"", w > 1 ? "," : "",
                 w + 1, job->port);
    const char *type = worker == 0 ? "chief" : worker < job->workers ? "worker" : "evaluator";
    snprintf(script, sizeof script,
             "export TF_CONFIG='{\"cluster\": {\"worker\": [%s], \"chief\": [\"127.0.0.1:%d\"]}, "
             "\"task\": {\"type\": \"%s\", \"index\": %d}}'; W=%d; " WORKER_SCRIPT,
             others, job->port, type, *type == 'w' ? worker - 1 : 0, worker, line);
    job->children[worker] = test_start_shell(script);
}

void test_start_job(test_job *job, const char *line) {
    char script[2000];
    if (!test_uses_mpi()) {
        for (int w = job->workers; w-- > 0;) test_start_task(job, w, line);
        return;
    }
    snprintf(script, sizeof script,
             "exec \"$LOCKSTEP_BUILD/lockstep\" launch -n %d %s -- sh -c 'W=$OMPI_COMM_WORLD_RANK; " WORKER_SCRIPT
             "' >launch.log 2>&1 </dev/null",
             job->workers, job->launch_flags ? job->launch_flags : "", line);
    job->children[0] = test_start_shell(script);
}

static const char *worker_file(const char *name, int worker) {
    char path[32];
    snprintf(path, sizeof path, "%s.%d", name, worker);
    return access(path, F_OK) == 0 ? test_file_text(path) : "";
}

const char *test_worker_errors(int worker) {
    return worker_file("errors", worker);
}

void test_await_job(test_job *job) {
    for (int w = 0; w <= job->workers; w++) {
        if (job->children[w]) job->statuses[w] = test_await_shell(job->children[w]);
        if (test_uses_mpi()) job->statuses[w] = job->statuses[0];
        job->children[w] = 0;
        const char *errors = test_worker_errors(w);
        ck_assert_msg(!strstr(errors, "Sanitizer") && !strstr(errors, "runtime error"), "%.2000s", errors);
    }
}

const char *test_run_job(int workers, const char *line) {
    test_job job = {.workers = workers};
    test_start_job(&job, line);
    test_await_job(&job);
    for (int w = 0; w < workers; w++)
        ck_assert_msg(job.statuses[w] == 0, "`%s` gave %d: %.900s%.900s", line, job.statuses[w], test_worker_errors(0),
                      test_worker_errors(workers - 1));
    for (int w = 1; w < workers; w++) {
        ck_assert_str_eq(worker_file("out", w), "");
        ck_assert_str_eq(test_worker_errors(w), "");
    }
    return worker_file("out", 0);
}

void test_signal_worker(int worker, int signal) {
    const long process = strtol(worker_file("pid", worker), NULL, 10);
    ck_assert(process > 1 && kill((pid_t)process, signal) == 0);
}

void test_await_words(const char *path, const char *words) {
    while (access(path, F_OK) != 0 || !strstr(test_file_text(path), words)) usleep(10000);
}

static bool are_alike(json_t *got, json_t *wanted, double tolerance) {
    if (json_is_number(got) && json_is_number(wanted))
        return fabs(json_number_value(got) - json_number_value(wanted)) <=
               tolerance * fmax(1, fabs(json_number_value(wanted)));
    if (!json_is_array(wanted) && !json_is_object(wanted)) return json_equal(got, wanted);
    bool alike = json_array_size(got) == json_array_size(wanted) && json_object_size(got) == json_object_size(wanted);
    for (size_t i = 0; i < json_array_size(wanted); i++)
        alike &= are_alike(json_array_get(got, i), json_array_get(wanted, i), tolerance);
    for (void *at = json_object_iter(wanted); at; at = json_object_iter_next(wanted, at))
        alike &= are_alike(json_object_get(got, json_object_iter_key(at)), json_object_iter_value(at), tolerance);
    return alike;
}

void test_assert_alike(const char *got, const char *wanted, double tolerance) {
    json_t *first = json_loads(got, 0, NULL), *second = json_loads(wanted, 0, NULL);
    ck_assert_msg(second && are_alike(first, second, tolerance), "got %.900s\nbut wanted %.900s", got, wanted);
    json_decref(first);
    json_decref(second);
}
