/* What the parts of lks_export_bundle share. */
#ifndef LKS_API_EXPORT_EXPORT_H
#define LKS_API_EXPORT_EXPORT_H

#include "executable/cpu.h"
#include "model/model.h"
#include "support/text.h"

enum { LKS_EXPORT_LIBRARY, LKS_EXPORT_HEADER, LKS_EXPORT_WEIGHTS, LKS_EXPORT_FILES };

typedef struct lks_export {
    lks_arena arena;
    lks_model *model;
    const char *folder, *name, *paths[LKS_EXPORT_FILES];
    const char *const *options;
    lks_bundled bundle;
    const char *cpu_name;
    lks_cpu cpu;
    LKS_LIST(const lks_program *) programs;
    lks_device *devices; /* that it will run on, as many as the model's */
    LKS_LIST(int) capabilities;
    lks_target target, host;           /* for its steps, and for its initial values */
    lks_compilation source;            /* as the bundle has it */
    LKS_LIST(lks_elaboration *) parts; /* that cover the sizes that it takes */
    uint64_t digest;                   /* of the variables */
} lks_export;

/* ranges.c: fills `parts`, and archives their ranges. Raises. */
void lks_cover_ranges(lks_export *e);
/* The sizes that it takes of a named dimension. */
lks_dim_binding lks_exported_dim(const lks_export *e, int dim);
/* contents.c: archives all but the code. Raises. */
void lks_archive_contents(lks_export *e);
/* files.c. The first settles the name, and makes the folder. */
lks_status lks_check_export_files(lks_export *e, lks_error *err);
lks_status lks_write_export_files(lks_export *e, lks_error *err);

#endif
