#include "tests/helpers/simulator.h"

#include "tests/helpers/command.h"

#include <check.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOG "simulator.log"

void test_knob(const char *name, const char *value) {
    char variable[64];
    snprintf(variable, sizeof variable, "LOCKSTEP_SIM_%s", name);
    setenv(variable, value, 1);
}

void test_hide_library(const char *name) {
    char folders[2 * PATH_MAX];
    const char *build = getenv("LOCKSTEP_BUILD");
    snprintf(folders, sizeof folders, "%s/tests/gpu/without/%s:%s/tests/gpu", build, name, build);
    setenv("LD_LIBRARY_PATH", folders, 1);
    setenv("CUDA_HOME", ".", 1); /* else an installed toolkit would stand in */
}

void test_start_log(void) {
    test_knob("LOG", LOG);
}

const char *test_read_log(void) {
    const char *text = test_file_text(LOG);
    ck_assert_int_eq(truncate(LOG, 0), 0);
    return text;
}

int test_occurrences(const char *text, const char *words) {
    int count = 0;
    for (const char *at = text; (at = strstr(at, words)); at++) count++;
    return count;
}
