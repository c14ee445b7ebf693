/* The options that a model is opened with. */
#ifndef LKS_RUNTIME_MODEL_SETTINGS_H
#define LKS_RUNTIME_MODEL_SETTINGS_H

#include "frontend/frontend.h"

#define LKS_NO_CUDA "this build of Lockstep has no CUDA back end"

typedef enum lks_mode { LKS_MODE_FUSED, LKS_MODE_UNFUSED, LKS_MODE_INTERPRETED } lks_mode;

typedef struct lks_settings {
    lks_frontend_options frontend; /* its dims are those that the options give */
    int threads;                   /* in each device */
    uint64_t seed;
    lks_dtype precision;
    lks_mode mode;
    bool profile;
    const char *cpu, *cache; /* either may be NULL */
} lks_settings;

/* Copies what it keeps into `arena`. Needs no guard. */
lks_status lks_read_settings(lks_arena *arena, const char *const *options, lks_settings *settings, lks_error *err);

/* The replicas that a list such as "cpu:0,/device:CPU:1" asks for. */
lks_status lks_count_devices(const char *list, int *replicas, lks_error *err);

enum { LKS_MOST_THREADS = 1024 };

#endif
