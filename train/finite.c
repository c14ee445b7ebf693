/* The stop on a loss that is not finite. A step that updates its weights only under an `if`, as with loss scaling, is
 * meant to survive an overflow, so it goes on for as long as its variables are sound and some batches work. */
#include "train/training.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_SKIPPED = 20 }; /* chosen, not tuned */

static const char advice[] = "look for NaN in the data, lower the learning rate, or find the op with --check-numerics";

void lks_find_loss(lks_training *t) {
    if (t->config.allow_non_finite) return;
    t->loss = lks_metrics_find(&t->train.metrics, "loss");
    if (!t->loss) t->loss = lks_metrics_find(&t->train.metrics, "loss_sum");
    t->guards_update = t->train.program->interface->guards_update;
}

static bool holds_nan(const lks_variable_slot *slot) {
    const lks_type *type = &slot->declared->type;
    const size_t count = (size_t)lks_element_count(type, NULL);
    int found = 0;
    if (type->dtype == LKS_F32)
        for (size_t at = 0; at < count; at++) found |= isnan(((const float *)lks_slot_values(slot))[at]);
    else if (lks_is_float(type->dtype))
        for (size_t at = 0; at < count; at++) found |= isnan(lks_get_float(type->dtype, lks_slot_values(slot), at));
    return found;
}

static lks_status check_variables(const lks_training *t, bool trained_only, lks_error *err) {
    LKS_TRY(lks_devices_fetch(t->model->devices, err));
    for (int i = 0; i < t->model->store.slots.count; i++) {
        const lks_variable_slot *slot = t->model->store.slots.items[i];
        if (slot->has_value && (slot->declared->trained || !trained_only) && holds_nan(slot))
            return lks_fail(err, LKS_FAILED, "the variable '%s' is not finite after %" PRId64 " steps: %s",
                            slot->declared->name, t->at.steps, advice);
    }
    return LKS_OK;
}

lks_status lks_check_weights(const lks_training *t, lks_error *err) {
    return t->config.allow_non_finite ? LKS_OK : check_variables(t, true, err);
}

lks_status lks_check_loss(lks_training *t, bool *counts, lks_error *err) {
    const double loss = t->loss ? lks_metric_read(t->loss, t->train.program->outputs) : 0;
    *counts = isfinite(loss);
    t->at.skipped = *counts ? 0 : t->at.skipped + 1;
    if (*counts) return LKS_OK;
    const char *value = isnan(loss) ? "nan" : loss > 0 ? "inf" : "-inf";
    const int64_t step = t->at.epoch_steps + 1, epoch = t->at.epochs + 1;
    const bool hopeless =
        t->at.skipped >= MOST_SKIPPED || (!t->stream.supplier && t->at.skipped >= lks_batches_after(t, 0));
    if (!t->guards_update || hopeless || check_variables(t, false, NULL) != LKS_OK)
        return lks_fail(err, LKS_FAILED, "the loss is not finite (%s) at step %" PRId64 " of epoch %" PRId64 ": %s",
                        value, step, epoch, advice);
    if (!t->noted_skip)
        lks_note(t->model,
                 "the loss was %s at step %" PRId64 " of epoch %" PRId64
                 ", but no variable took harm; such steps are left out of the metrics",
                 value, step, epoch);
    t->noted_skip = true;
    return LKS_OK;
}
