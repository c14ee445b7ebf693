/* Measures what the model's devices can do at best, with steps that nothing else limits. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char probes[] = "const CHAINS = 12\n"
                             "const HALF = bf16\n"
                             "step arithmetic(k: f32 = 0.5) {\n"
                             "  state x = ones([1024, 1024])\n"
                             "  ys = [x + i for i in range(CHAINS)]\n"
                             "  for round in range(16) { ys = [y * k + k for y in ys] }\n"
                             "  total = ys[0]\n"
                             "  for y in ys[1:] { total = total * k + y }\n"
                             "  x := total\n"
                             "}\n"
                             "step memory(k: f32 = 0.5) {\n"
                             "  state a = ones([4096, 4096])\n"
                             "  state b = ones([4096, 4096])\n"
                             "  a := a * k + b\n"
                             "}\n"
                             "step half_product() {\n"
                             "  state u = ones([960, 512], HALF)\n"
                             "  state v = ones([512, 1024], HALF)\n"
                             "  state w = zeros([960, 1024], HALF)\n"
                             "  w := u @ v\n"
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

static lks_status run_probes(lks_model *model, bool has_halves, peak *best, lks_error *err) {
    rates arithmetic, memory, half_product = {0};
    TRY(probe(model, "arithmetic", &arithmetic, err));
    TRY(probe(model, "memory", &memory, err));
    if (has_halves) TRY(probe(model, "half_product", &half_product, err));
    *best = (peak){arithmetic.gflops, has_halves ? fmax(arithmetic.gflops, half_product.gflops) : 0, memory.gbps};
    return LKS_OK;
}

lks_status measure_peak(const session *s, const lks_step_info *step, peak *best) {
    static const char *const device_flags[] = {"--devices", "--replicas", "--threads", "--cpu", "--without"};
    const char **options = (const char **)calloc((size_t)s->args.flag_count + 4, sizeof *options), **end = options;
    if (!options) return no_memory(s->err);
    *end++ = "alone";
    *end++ = "profile";
    for (const given_flag *flag = s->args.flags; flag < s->args.flags + s->args.flag_count; flag++)
        for (int i = 0; i < COUNT(device_flags); i++)
            if (strcmp(flag->name, device_flags[i]) == 0) *end++ = flag->option;
    const lks_kernel_info *half = step->profile;
    while (half && !is_half(half->dtype)) half = half->next;
    if (half && half->dtype == LKS_F16) *end = "define=HALF=f16";
    lks_model *model = NULL;
    lks_status status = lks_model_open_text(probes, NULL, options, &model, s->err);
    if (status == LKS_OK) status = run_probes(model, half != NULL, best, s->err);
    lks_model_close(model);
    free((void *)options);
    return status;
}
