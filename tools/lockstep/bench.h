/* What `lockstep bench` has measured. */
#ifndef LOCKSTEP_BENCH_H
#define LOCKSTEP_BENCH_H

#include "sanitize.h"
#include "session.h"

#include <jansson.h>

typedef enum bench_form { FUSED, UNFUSED, INTERPRETED, FORM_COUNT } bench_form;

typedef struct measurement {
    lks_model_info *model;
    lks_step_info *step; /* within `model`; NULL if this was not measured */
    double step_ms, compile_ms;
} measurement;

/* Of all the devices together. */
typedef struct peak {
    double gflops, half_gflops; /* the second is 0 if the step has no product of a half type */
    double gbps;
} peak;

typedef struct profile {
    const lks_step_info *step; /* NULL if none was asked for */
    double step_ms;
    peak best;
} profile;

typedef struct bench_report {
    measurement forms[FORM_COUNT];
    profile profiled;
} bench_report;

static inline bool is_half(lks_dtype dtype) {
    return dtype == LKS_F16 || dtype == LKS_BF16;
}

/* peak.c: on the devices that the flags name, for the types that the profiled step multiplies. */
lks_status measure_peak(const session *s, const measurement *profiled, peak *best);
/* fma_peak.c: GFLOP/s, with the instruction that suits products of that type. */
double fma_peak(lks_dtype dtype, int cores);

/* profile.c: these give false, and NULL, if memory runs out. */
bool print_profile(const profile *p);
json_t *profile_json(const profile *p);

/* Also the value of the library's option `mode`. */
const char *form_name(bench_form form);
lks_status print_bench_report(const bench_report *report, bool as_json, lks_error *err);

#endif
