#include "signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

static atomic_int asked;
static atomic_llong asked_at; /* in milliseconds */

static void end_by(int number) {
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(number);
}

/* Launchers often signal both a process and its group, so a quick repeat is the same request. */
static void remember(int number) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const long long now = time.tv_sec * 1000LL + time.tv_nsec / 1000000;
    if (!asked) {
        asked_at = now;
        asked = number;
    } else if (now - asked_at >= 1000) {
        end_by(number);
    }
}

void defer_stop_signals(void) {
    const struct sigaction action = {.sa_handler = remember, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool stop_was_asked(void) {
    return asked != 0;
}

void obey_stop_signal(void) {
    if (asked) end_by(asked);
}
