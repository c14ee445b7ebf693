/* Measures what the model's devices can do at best. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char probes[] = "const HALF = bf16\n"
                             "fn multiply(type) {\n"
                             "  state u = ones([960, 512], type)\n"
                             "  state v = ones([512, 1024], type)\n"
                             "  state w = zeros([960, 1024], type)\n"
                             "  w := u @ v\n"
                             "}\n"
                             "step product() { multiply(f32, name=\"single\") }\n"
                             "step half_product() { multiply(HALF, name=\"half\") }\n"
                             "step stream(k: f32 = 0.5) {\n"
                             "  state a = ones([4096, 4096])\n"
                             "  state b = ones([4096, 4096])\n"
                             "  a := a * k + b\n"
                             "}\n";

typedef struct rates {
    double gflops, gbps;
} rates;

static const double probe_seconds = 0.1; /* chosen, not tuned */

static lks_status best_call(lks_model *model, const char *step, double *seconds, lks_error *err) {
    *seconds = INFINITY;
    TRY(lks_model_call(model, step, NULL, NULL, err));
    for (double last = now_seconds(), end = last + probe_seconds; last < end;) {
        TRY(lks_model_call(model, step, NULL, NULL, err));
        const double now = now_seconds();
        *seconds = fmin(*seconds, now - last);
        last = now;
    }
    return LKS_OK;
}

static lks_status probe(lks_model *model, const char *name, rates *reached, lks_error *err) {
    double seconds = 0;
    lks_model_info *info = NULL;
    TRY(best_call(model, name, &seconds, err));
    TRY(lks_model_query(model, NULL, &info, err));
    const lks_step_info *step = info->steps;
    while (strcmp(step->name, name) != 0) step = step->next;
    *reached = (rates){0};
    for (const lks_kernel_info *kernel = step->profile; kernel; kernel = kernel->next) {
        reached->gflops += 1e-9 * kernel->flops / seconds;
        reached->gbps += 1e-9 * kernel->bytes / seconds;
    }
    lks_info_free(info);
    return LKS_OK;
}

/* A product stands in for what the loop in C does not reach: a GPU, or a CPU's matrix unit. `half` may be NULL. */
static lks_status run_probes(lks_model *model, int cores, const lks_dtype *half, peak *best, lks_error *err) {
    rates product, half_product = {0}, stream;
    TRY(probe(model, "product", &product, err));
    TRY(probe(model, "stream", &stream, err));
    if (half) TRY(probe(model, "half_product", &half_product, err));
    *best = (peak){fmax(product.gflops, fma_peak(LKS_F32, cores)),
                   half ? fmax(half_product.gflops, fma_peak(*half, cores)) : 0, stream.gbps};
    return LKS_OK;
}

lks_status measure_peak(const session *s, const measurement *profiled, peak *best) {
    static const char *const device_flags[] = {"--devices", "--replicas", "--threads", "--cpu", "--without"};
    lks_machine_info *machine = NULL;
    TRY(lks_query_machine(&machine, s->err));
    const int cores = (int)fmin(machine->cores, profiled->model->replicas * profiled->model->threads);
    lks_info_free(machine);
    const char **options = (const char **)calloc((size_t)s->args.flag_count + 4, sizeof *options), **end = options;
    if (!options) return no_memory(s->err);
    *end++ = "alone";
    *end++ = "profile";
    for (const given_flag *flag = s->args.flags; flag < s->args.flags + s->args.flag_count; flag++)
        for (int i = 0; i < COUNT(device_flags); i++)
            if (strcmp(flag->name, device_flags[i]) == 0) *end++ = flag->option;
    const lks_kernel_info *half = profiled->step->profile;
    while (half && !is_half(half->dtype)) half = half->next;
    if (half && half->dtype == LKS_F16) *end = "define=HALF=f16";
    lks_model *model = NULL;
    lks_status status = lks_model_open_text(probes, NULL, options, &model, s->err);
    if (status == LKS_OK) status = run_probes(model, cores, half ? &half->dtype : NULL, best, s->err);
    lks_model_close(model);
    free((void *)options);
    return status;
}
