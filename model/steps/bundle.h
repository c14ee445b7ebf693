/* A model that comes from a bundle: it reads no source from the disk, and runs neither the front end nor a pass.
 *
 * Its facts are "model", the path of its first source; "batch" and "trips", the capacities; "cpu", unless it is for
 * GPUs alone; "exact", if it is; and "summary", which says in words what the code is for. If it takes a range of sizes,
 * the facts "sizes 0", "sizes 1" and so on cut that into parts: each has the least and the most of every named
 * dimension. */
#ifndef LKS_MODEL_STEPS_BUNDLE_H
#define LKS_MODEL_STEPS_BUNDLE_H

#include "model/model.h"

/* Fills the model's bundle, path and text, and puts the bundle's options before `*options`. `room` is as for
 * lks_unpack_archive. */
lks_status lks_adopt_bundle(lks_model *model, const char *packed, size_t room, const char *const **options,
                            lks_error *err);
/* Fails unless the settings are exact just if the bundle is. */
lks_status lks_check_bundled_exactness(const lks_model *model, lks_error *err);
/* Gives the capacity that the step was exported with, or fails if that won't do for `batch`. */
lks_status lks_bundled_capacity(const lks_model *model, const lks_entry *entry, int64_t batch, int64_t *capacity,
                                lks_error *err);
/* Makes `dims` the part that has their sizes. Fails if they are outside a range that it was exported with. */
lks_status lks_bundled_ranges(const lks_model *model, lks_dim_binding *dims, lks_error *err);

#endif
