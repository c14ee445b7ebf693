/* embedding BUNDLE WEIGHTS: opens a bundle and calls its step once, as an application would.
 * embedding BUNDLE: times calls of a step that takes nothing. The script `embedding` runs both. */
#include <lockstep.h>

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 11, CALLS = 20000 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Unlike getrusage's, this peak does not carry over from the parent. */
static void print_peak_memory(void) {
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0) fputs(line + strlen("VmHWM:"), stdout);
    if (status) fclose(status);
}

static int first_step(const char *bundle, const char *weights, lks_model **model, lks_data *inputs, lks_error *err) {
    if (lks_model_open(bundle, NULL, model, err) || lks_model_load(*model, weights, NULL, err) ||
        lks_model_make_inputs(*model, NULL, inputs, NULL, err) || lks_model_call(*model, NULL, inputs, NULL, err))
        return 1;
    print_peak_memory();
    return 0;
}

/* Prints the microseconds of one call in each round. */
static int empty_steps(const char *bundle, lks_model **model, lks_error *err) {
    if (lks_model_open(bundle, NULL, model, err) || lks_model_call(*model, NULL, NULL, NULL, err)) return 1;
    for (int round = 0; round < ROUNDS; round++) {
        const double start = now();
        for (int call = 0; call < CALLS; call++)
            if (lks_model_call(*model, NULL, NULL, NULL, err)) return 1;
        printf("%.3f\n", (now() - start) / CALLS * 1e6);
    }
    return 0;
}

int main(int argc, char **argv) {
    lks_model *model = NULL;
    lks_data *inputs = NULL;
    lks_error err;
    const int failed = lks_data_new(&inputs, &err) || (argc > 2 ? first_step(argv[1], argv[2], &model, inputs, &err)
                                                                : empty_steps(argv[1], &model, &err));
    if (failed) fprintf(stderr, "%s\n", err.message);
    lks_data_free(inputs);
    lks_model_close(model);
    return failed;
}
