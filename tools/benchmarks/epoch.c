/* What the training loop adds to its steps, in time and in memory.
 *
 *   build/benchmark-epoch examples/mlp_bn.mir rows.safetensors BATCH [OPTION=VALUE]...
 *
 * It alternates a shuffled epoch with as many bare calls on the first batch, and gives the medians. The data must be
 * dense and in one file, and the options are those of lks_model_open. */
#include <lockstep.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 11 };

static lks_error err;

static void must(lks_status status) {
    if (status == LKS_OK) return;
    fprintf(stderr, "%s\n", err.message);
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times) {
    qsort(times, ROUNDS, sizeof *times, by_size);
    return times[ROUNDS / 2];
}

/* At an epoch's end the loop still holds all that it has allocated. */
static int read_anonymous_memory(void *kibibytes, const lks_event *event) {
    static const char key[] = "RssAnon:";
    FILE *status = event->kind == LKS_EVENT_EPOCH ? fopen("/proc/self/status", "re") : NULL;
    if (!status) return 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, key, strlen(key)) == 0) *(long *)kibibytes = strtol(line + strlen(key), NULL, 10);
    (void)fclose(status);
    return 0;
}

int main(int argc, char **argv) {
    const long batch = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    if (batch < 1) {
        fprintf(stderr, "usage: %s MODEL DATA BATCH [OPTION=VALUE]...\n", argv[0]);
        return 2;
    }
    lks_model *model = NULL;
    lks_data *data = NULL, *first = NULL;
    must(lks_model_open(argv[1], (const char *const *)argv + 4, &model, &err));
    must(lks_data_new(&data, &err));
    must(lks_data_new(&first, &err));
    must(lks_data_read(data, argv[2], model, NULL, NULL, &err));
    const long rows = lks_data_at(data, 0)->shape[0], steps = rows / batch;
    for (int i = 0; lks_data_at(data, i); i++) {
        lks_tensor tensor = *lks_data_at(data, i);
        if (batch < rows) tensor.shape[0] = batch;
        must(lks_data_put(first, &tensor, &err));
    }
    char option[32];
    snprintf(option, sizeof option, "batch=%ld", batch);
    long kibibytes = 0;
    double epochs[ROUNDS], calls[ROUNDS], ratios[ROUNDS];
    lks_model_observe(model, read_anonymous_memory, &kibibytes);
    must(lks_model_call(model, NULL, first, NULL, &err));
    for (int round = 0; round < ROUNDS; round++) {
        const double start = now();
        must(lks_model_train(model, data, NULL, (const char *[]){option, "drop-remainder", NULL}, NULL, &err));
        const double middle = now();
        lks_model_observe(model, NULL, NULL); /* later rounds would also count what the heap keeps of earlier ones */
        for (long step = 0; step < steps; step++) must(lks_model_call(model, NULL, first, NULL, &err));
        epochs[round] = middle - start;
        calls[round] = now() - middle;
        ratios[round] = epochs[round] / calls[round];
    }
    printf("%ld rows, %ld steps: epoch %.4f s, bare steps %.4f s, ratio %.3f, anonymous memory %ld KiB\n", rows, steps,
           median(epochs), median(calls), median(ratios), kibibytes);
    lks_data_free(first);
    lks_data_free(data);
    lks_model_close(model);
    return 0;
}
