/* Jobs of several `lockstep` processes, in a network namespace of the test's own where the system allows one, and
 * otherwise on loopback. */
#ifndef TESTS_HELPERS_WORKERS_H
#define TESTS_HELPERS_WORKERS_H

#include "tests/helpers/command.h"

#include <stdbool.h>
#include <sys/types.h>

enum { TEST_MOST_WORKERS = 9 };

/* A checked fixture, which test_command_end ends. The folder has model.mir, with batch norm, dropout and the steps
 * train, evaluate and predict, and 50 rows for it in all.csv. count.mir gives the number of replicas as `n`. */
void test_workers_begin(void);
/* Sets the environment in which the sanitizers put up with Open MPI. */
void test_allow_mpi(void);
/* Writes those of the 50 rows from `first` up to `end`. */
void test_write_rows(const char *path, int first, int end);

/* Whether the suite is for MPI, as $LOCKSTEP_ENGINE says, and not for Gloo. */
bool test_uses_mpi(void);

pid_t test_start_shell(const char *script);
/* Gives its status, or -1 after a signal. */
int test_await_shell(pid_t child);

/* Starts as {.workers = N}. */
typedef struct test_job {
    int workers;
    const char *launch_flags; /* for MPI; may be NULL */
    int port;                 /* for Gloo: the first worker's */
    pid_t children[TEST_MOST_WORKERS + 1];
    int statuses[TEST_MOST_WORKERS + 1]; /* -1 after a signal. With MPI, each has the launcher's. */
} test_job;

/* `line` follows `lockstep` in a shell, where $W is the worker's number. Each writes out.$W and errors.$W. */
void test_start_job(test_job *job, const char *line);
/* One process of a Gloo job. The number after the last worker's is the evaluator. */
void test_start_task(test_job *job, int worker, const char *line);
void test_await_job(test_job *job);
/* Starts it, waits, fails the test unless all succeed, and gives what the first printed. */
const char *test_run_job(int workers, const char *line);

const char *test_worker_errors(int worker);
void test_signal_worker(int worker, int signal);
/* Until the file exists and holds the words. */
void test_await_words(const char *path, const char *words);

/* Two JSON documents have the same form, and numbers that differ by at most `tolerance` times their size, or 1. */
void test_assert_alike(const char *got, const char *wanted, double tolerance);

#endif
