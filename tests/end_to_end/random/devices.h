/* The devices of a configuration. */
#ifndef TESTS_RANDOM_DEVICES_H
#define TESTS_RANDOM_DEVICES_H

#include "runtime/device/devices.h"
#include "tests/end_to_end/random/trial.h"

lks_status open_devices(const configuration *on, lks_devices **out, lks_error *err);

/* The nearest configuration that those devices can run. On every other turn, a CPU joins the GPUs. */
configuration on_gpus(configuration on, int turn);
configuration on_emulator(configuration on, int emulated);

#endif
