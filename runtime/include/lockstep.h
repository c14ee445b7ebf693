/* Lockstep's C API. docs/embedding.md has an example, and lists every option.
 *
 * A function that can fail returns a status and describes the failure in `err`, which may be NULL. The library never
 * prints or exits. A handle serves one thread at a time, and different handles are independent.
 *
 * `options` is NULL, or a list of "name=value" strings that ends with NULL. A bare "name" means "name=true".
 * `step` is a step's name, or NULL for the model's only step, else `train`.
 *
 * Later releases add functions, options, enumerators, keys of JSON objects, and fields at the end of lks_event and of
 * each lks_..._info. They change nothing else here. */
#ifndef LOCKSTEP_H
#define LOCKSTEP_H

#include "lockstep_types.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#define LKS_API __attribute__((visibility("default")))
#else
#define LKS_API
#endif

typedef struct lks_model lks_model; /* a program, its variables and its devices */
typedef struct lks_data lks_data;   /* named tensors: inputs, outputs, variables, a data set or metrics */

/* ---- The library ---- */

/* "MAJOR.MINOR.PATCH". */
LKS_API const char *lks_version(void);
/* Frees a text that the library gave. */
LKS_API void lks_free(char *text);
/* What is at fault, after a call has failed with `err`. The name points into `err`. */
LKS_API lks_cause lks_error_cause(const lks_error *err);

/* ---- Tensors ---- */

/* A view of memory that it does not own. Leave the pointers that a kind does not use NULL.
 *
 *   kind     shape                       pointers
 *   dense    any                         values, row-major
 *   ragged   [rows, capacity, item...]   values, the rows' items end to end; offsets
 *   sparse   [rows, width]               values, offsets and columns, as in CSR
 *
 * A dense or ragged tensor of text has `strings` in place of `values`, and no `dtype`. */
typedef struct lks_tensor {
    const char *name;
    lks_dtype dtype;
    int rank;
    int64_t shape[LKS_MAX_RANK];
    const void *values;
    const char *const *strings; /* each NUL-terminated UTF-8 */
    const int64_t *offsets;     /* row r has the items or entries from offsets[r] up to offsets[r + 1] */
    const int32_t *columns;
} lks_tensor;

/* values[at] of any element type, the half types too. */
LKS_API double lks_tensor_number(const lks_tensor *tensor, int64_t at);

LKS_API lks_status lks_data_new(lks_data **data, lks_error *err);
LKS_API void lks_data_free(lks_data *data);

/* Adds a tensor, or replaces the one of its name. The elements are not copied: they are read whenever the set is
 * used, so they may change between calls and must outlive the last. */
LKS_API lks_status lks_data_put(lks_data *data, const lks_tensor *tensor, lks_error *err);
/* These give NULL if there is no such tensor. Positions count from 0, in the order of adding. A view lasts as long as
 * the set, and shows whatever has its name now. */
LKS_API const lks_tensor *lks_data_find(const lks_data *data, const char *name);
LKS_API const lks_tensor *lks_data_at(const lks_data *data, int position);

/* DLPack. Only those who use its structures need dlpack.h. */
struct DLManagedTensorVersioned;
/* As lks_data_put, from a DLTensor that is row-major and in host memory. It stays yours, and the set keeps only the
 * address of its elements. In a set of outputs, it receives the result without a copy. */
LKS_API lks_status lks_data_put_dlpack(lks_data *data, const char *name, const void *dl_tensor, lks_error *err);
/* Gives a copy of a dense tensor of numbers, which lasts until its `deleter` is called. */
LKS_API lks_status lks_data_copy_dlpack(const lks_data *data, const char *name, struct DLManagedTensorVersioned **copy,
                                        lks_error *err);

/* Adds the arrays of a file, or none on failure. With a `model`, they are fitted to the inputs of `step`, which also
 * tell how to read a text format. Without one, the file must describe itself. The files of a folder, and those read
 * with the option `append`, add rows to the tensors of their names. Nothing is copied, so the view of such a tensor has
 * its shape but no pointers. The values of a large array file are mapped: the library reports one that shrinks, but
 * your own reads would then get SIGBUS. */
LKS_API lks_status lks_data_read(lks_data *data, const char *path, const lks_model *model, const char *step,
                                 const char *const *options, lks_error *err);
/* Writes all or nothing, in the format of the extension: .safetensors, .npz or .csv, or for one tensor .npy. It
 * replaces no checkpoint, and weights only by tensors of their names. */
LKS_API lks_status lks_data_write(const lks_data *data, const char *path, const char *const *options, lks_error *err);
/* Fails as writing that many tensors to `path` would, or any file if `tensors` is -1. For use before long work. */
LKS_API lks_status lks_check_output(const char *path, int tensors, lks_error *err);

/* Writes a vocabulary for `lookup` from the text in `sources`, a list of paths that ends with NULL. `lines` may be
 * NULL. */
LKS_API lks_status lks_write_vocabulary(const char *path, const char *const *sources, const char *const *options,
                                        int64_t *lines, lks_error *err);

/* ---- Models ---- */

LKS_API lks_status lks_model_open(const char *path, const char *const *options, lks_model **model, lks_error *err);
/* The same from memory. `path` names the program in errors and locates its imports, and may be NULL. */
LKS_API lks_status lks_model_open_text(const char *text, const char *path, const char *const *options,
                                       lks_model **model, lks_error *err);
LKS_API void lks_model_close(lks_model *model);

/* Types, places and differentiates every step, without generating code. */
LKS_API lks_status lks_model_check(lks_model *model, lks_error *err);

/* Binds named dimensions from `inputs`, which may be NULL or incomplete, and compiles the step. A call does this by
 * itself. Do it first to choose the capacity, or to load variables whose shapes follow a named dimension. */
LKS_API lks_status lks_model_prepare(lks_model *model, const char *step, const lks_data *inputs,
                                     const char *const *options, lks_error *err);

/* Runs a step once on all the rows of `inputs`. A dense input of the step's own element type is read in place.
 * Each result goes into `outputs` under its name: into your memory if you have put a tensor of that name there, else
 * into memory that the set keeps and the next call reuses, as text always does. Either set may be NULL. A call like the
 * one before it allocates nothing, and a failed one leaves the variables as they were. */
LKS_API lks_status lks_model_call(lks_model *model, const char *step, const lks_data *inputs, lks_data *outputs,
                                  lks_error *err);

/* The same with a set of inputs and a set of outputs for each of the model's `replicas`. A replica works on the rows in
 * its own set, however many, and has none if that is NULL. An input without rows is taken from the first set that has
 * it. A replica's outputs get its own rows of a sharded result, its own value of a per-replica one, and all of any
 * other. `outputs`, or any set in it, may be NULL. Rows and results are copied. */
LKS_API lks_status lks_model_call_replicas(lks_model *model, const char *step, int replicas,
                                           const lks_data *const *inputs, lks_data *const *outputs, lks_error *err);

/* From now until lks_model_uncancel, whatever would run a step fails with LKS_CANCELLED. A step that is running ends at
 * the next trip of a `while`, or soon within a long `for`, and leaves the variables as they were; if it meets neither,
 * it finishes. This alone may be called while another thread uses the model, and from a signal handler. */
LKS_API void lks_model_cancel(lks_model *model);
LKS_API void lks_model_uncancel(lks_model *model);

/* Adds seeded, made-up values for each input of the step that `inputs` lacks and that has no default. */
LKS_API lks_status lks_model_make_inputs(lks_model *model, const char *step, lks_data *inputs,
                                         const char *const *options, lks_error *err);

/* Turns the tensor `output` of `outputs` into the text labels of `input`, which may be NULL if only one input has any.
 * Each row is a class number, or a score for each class. The strings last as long as the model. */
LKS_API lks_status lks_model_label(const lks_model *model, lks_data *outputs, const char *output, const char *input,
                                   lks_error *err);

/* ---- Variables ---- */

/* Every variable, by its full name. The model owns the set, which is valid until the model is next used. */
LKS_API lks_status lks_model_get(lks_model *model, const lks_data **variables, lks_error *err);
/* Copies tensors into the variables of their names, or none on failure. Before the first call, what is set counts as
 * an initial value. */
LKS_API lks_status lks_model_set(lks_model *model, const lks_data *variables, const char *const *options,
                                 lks_error *err);
/* The same from and to a file, with the labels, columns and vocabularies that go with them: see docs/weights.md.
 * Loading also takes a checkpoint, or a folder for its newest. Without the option `partial`, it fails if a variable
 * other than an optimizer's would stay unset; `also=PATH` adds a file. Saving writes all or nothing, as safetensors
 * unless `path` ends in .npz. It replaces only weights, and never trained ones by initial values. With the option
 * `random-state` on both, the seed and the steps' counts of calls go along, which makes it the model's whole state. */
LKS_API lks_status lks_model_load(lks_model *model, const char *path, const char *const *options, lks_error *err);
LKS_API lks_status lks_model_save(lks_model *model, const char *path, const char *const *options, lks_error *err);

/* Fails if `path` holds what the model's outputs must not replace, such as weights, a program or a file of `data`,
 * which may be NULL. The option `for=weights` or `for=trace` asks about those instead; with `step=NAME`, weights are
 * taken to be saved after that step. For use before long work. */
LKS_API lks_status lks_model_check_output(lks_model *model, const char *path, const lks_data *data,
                                          const char *const *options, lks_error *err);

/* ---- Training ---- */

/* Runs a step over the rows of `data` in batches, epoch after epoch, and after each the step `evaluate` over the
 * validation rows. `history` gets an f64 for each metric and finished epoch, as "loss" and "val_loss". `validation` and
 * `history` may be NULL. With the option `checkpoint`, it goes on from where that folder's run had come to,
 * notes what has changed since, and fails if the result would mislead: see docs/checkpoints.md. */
LKS_API lks_status lks_model_train(lks_model *model, const lks_data *data, const lks_data *validation,
                                   const char *const *options, lks_data *history, lks_error *err);

/* Puts the inputs of one step of training into `batch`, which still has those of the last, and gives 1. Their elements
 * must last until it is next called. It gives 0 to end the epoch, or -1 to fail the training. `epoch` and `step` count
 * from 1. It is first asked for the very first batch, even if the run then resumes further on. It runs on the caller's
 * thread, and must not use the model. */
typedef int lks_supplier(void *context, int64_t epoch, int64_t step, lks_data *batch);
/* As lks_model_train, with batches from a callback. */
LKS_API lks_status lks_model_train_from(lks_model *model, lks_supplier *supplier, void *context,
                                        const lks_data *validation, const char *const *options, lks_data *history,
                                        lks_error *err);

/* Runs the step `evaluate` over the rows of `data` in batches. `metrics` gets an f64 scalar for each metric. */
LKS_API lks_status lks_model_evaluate(lks_model *model, const lks_data *data, const char *const *options,
                                      lks_data *metrics, lks_error *err);
/* Runs the step `predict` over the rows of `data` in batches. Each result that has the batch as its first axis goes, in
 * the order of the rows, into `outputs` as for lks_model_call, or as it comes to the file that the option `output`
 * names. With that option, `outputs` may be NULL. */
LKS_API lks_status lks_model_predict(lks_model *model, const lks_data *data, const char *const *options,
                                     lks_data *outputs, lks_error *err);

typedef enum lks_event_kind {
    LKS_EVENT_NOTE = 0,       /* something that the user should hear, such as a skipped weight */
    LKS_EVENT_STEP = 1,       /* a training step has ended */
    LKS_EVENT_EPOCH = 2,      /* an epoch and its validation have ended */
    LKS_EVENT_VALIDATING = 3, /* with `validation-events`, between two of its batches; LKS_INTERRUPT stops there */
    LKS_EVENT_BEST = 4        /* `keep-best` has put back the variables of `epoch`, whose `metrics` these are */
} lks_event_kind;

typedef struct lks_event {
    lks_event_kind kind;
    const char *note;
    int64_t epoch, epochs;   /* from 1 */
    int64_t step, steps;     /* within the epoch, from 1; a resumed run may start later; `steps` is 0 if unknown */
    const lks_data *metrics; /* f64 scalars, over the epoch so far */
    int64_t steps_done;      /* in all epochs, those before a resumption too */
    int64_t rows;            /* in the step's batch; 0 for an epoch */
    const lks_data *history; /* of every finished epoch, as lks_model_train gives it */
} lks_event;

/* Runs on the caller's thread, and ignores the kinds that it does not know. It may get, set and save variables.
 * Giving other than 0 for a step or an epoch ends the training there, as a success, with a checkpoint if it has a
 * folder. */
typedef int lks_observer(void *context, const lks_event *event);
/* The observer's answer when the training must stop though it is not done, as on a signal. It stops as above, but on
 * the job's other workers it then fails with LKS_CANCELLED. */
enum { LKS_INTERRUPT = 0x7FFFFFFF };
/* Replaces the observer; NULL removes it. */
LKS_API void lks_model_observe(lks_model *model, lks_observer *observer, void *context);

/* ---- Importing ---- */

/* Writes a program and weights.safetensors into `folder`, from an ONNX file or from the folder of a Hugging Face model.
 * It writes all or nothing, and replaces no file. `report` may be NULL, and gets lines for the user, for lks_free. See
 * docs/onnx.md. */
LKS_API lks_status lks_import(const char *source, const char *folder, const char *const *options, char **report,
                              lks_error *err);

/* ---- Bundles ---- */

typedef struct lks_bundle lks_bundle; /* a compiled model, from the function in its header */

/* Writes libNAME.so with the compiled steps, NAME.h and NAME.safetensors into the folder `path`; or, if that ends
 * in .onnx, one step as ONNX. See docs/export.md. */
LKS_API lks_status lks_model_export(lks_model *model, const char *path, const char *const *options, lks_error *err);
/* Opens a bundle that the program is linked with. lks_model_open takes the path of one. Neither needs a compiler, and
 * neither loads the weights. */
LKS_API lks_status lks_model_open_bundle(const lks_bundle *bundle, const char *const *options, lks_model **model,
                                         lks_error *err);

/* ---- Workers ---- */

/* A model joins the other workers as it opens, if mpirun or srun started the process or TF_CONFIG is set, unless it has
 * the option `alone`. All must then prepare, call, train, evaluate and predict alike. See docs/workers.md. */

/* This worker's number, from 0. `workers` gets how many there are, and may be NULL. */
LKS_API int lks_model_worker(const lks_model *model, int *workers);
/* On every worker: takes the first one's variables and classes. A first call does this by itself, as does each loop. */
LKS_API lks_status lks_model_follow_first(lks_model *model, const char *const *options, lks_error *err);
/* On every worker: takes the first one's bytes, such as a decision to stop. */
LKS_API lks_status lks_model_broadcast(lks_model *model, void *bytes, size_t size, lks_error *err);

/* ---- Descriptions ---- */

/* A query gives a tree of these structures, which is yours until lks_info_free, and outlives what it describes. A list
 * of them is linked by `next`, and a list of strings ends with NULL. */

typedef struct lks_gpu_info {
    struct lks_gpu_info *next;
    const char *name, *arch; /* such as "NVIDIA H100" and "sm_90" */
    int64_t bytes;
} lks_gpu_info;

typedef struct lks_back_end_info {
    struct lks_back_end_info *next;
    const char *name;
    int available;
    const char *detail; /* what it does, or why it is missing */
} lks_back_end_info;

typedef struct lks_machine_info {
    int cores;            /* that this process may use */
    const char **devices; /* "cpu:N" for each of those, then "gpu:N" for each of `gpus` */
    lks_gpu_info *gpus;
    lks_back_end_info *back_ends;
} lks_machine_info;

typedef struct lks_job_info {
    const char *engine; /* "mpi" or "gloo", or NULL for a process that runs alone */
    int worker, workers;
    int evaluator;      /* whether TF_CONFIG makes this process the evaluator */
    const char **hosts; /* of TF_CONFIG, the chief first */
} lks_job_info;

/* A tensor of a file, a variable, or an input of a step. */
typedef struct lks_tensor_info {
    struct lks_tensor_info *next;
    const char *name;
    const char *type;   /* the five fields below as text, such as "ragged i32[batch, 64]" */
    const char *layout; /* "dense", "ragged" or "sparse" */
    int is_text;        /* if so, it has no `dtype` */
    lks_dtype dtype;
    int rank;
    int64_t shape[LKS_MAX_RANK]; /* -1 for a size that follows the batch, or is not bound */
    const char *device;          /* in a file with each replica's copy, whose this is; else NULL */
    int64_t elements, bytes;     /* of a variable */
    int trained;                 /* whether a variable is a param */
    int optional;                /* whether an input has a default */
} lks_tensor_info;

typedef struct lks_metadata_info {
    struct lks_metadata_info *next;
    const char *key, *value;
} lks_metadata_info;

typedef struct lks_checkpoint_info {
    const char *format;
    int64_t steps, epochs; /* that were done */
    uint64_t seed;
} lks_checkpoint_info;

typedef struct lks_file_info {
    lks_tensor_info *tensors;
    lks_metadata_info *metadata;     /* the keys that start with "lockstep." are the library's own */
    lks_checkpoint_info *checkpoint; /* NULL for any other file */
} lks_file_info;

typedef struct lks_layer_info {
    struct lks_layer_info *next;
    const char *name, *function; /* NULL in the last of a step, which has all that is in no layer */
    int line;                    /* of its call, or 0 */
    const char *output;          /* the type of the largest value that it hands on, or NULL */
    int64_t parameters, state;   /* in elements; a variable that layers share counts in the first */
    int64_t variable_bytes, output_bytes;
    double flops; /* with those of its gradient */
} lks_layer_info;

typedef struct lks_kernel_info {
    struct lks_kernel_info *next;
    const char *ops;
    const char *file; /* NULL if it comes from no line */
    int line;
    int64_t launches;    /* so far */
    double seconds;      /* so far */
    double flops, bytes; /* of one launch */
    const char *kind;    /* "product", "convolution", "attention", "reduction", "scatter", "elementwise" or "copy" */
    const char *shape;   /* on one replica: a product's factors as matrices, or else the type that it runs over */
    lks_dtype dtype;     /* what it multiplies in: a half type only for a product */
    const char *layer;   /* NULL if it is in none */
    int backward;        /* whether it is a part of a gradient */
} lks_kernel_info;

typedef struct lks_step_info {
    struct lks_step_info *next;
    const char *name;
    lks_tensor_info *inputs;
    const char **outputs;
    int64_t calls;

    int prepared;     /* whether it has been prepared or called, and so has these */
    int64_t capacity; /* in rows; 0 if it takes none */
    double flops;     /* of a call at the capacity */
    lks_layer_info *layers;

    int compiled; /* whether it also has code, and so has these */
    int from_cache;
    int kernels, collectives;
    int64_t arena_bytes;

    int profiled; /* whether that code is timed, by the model's option `profile` */
    lks_kernel_info *profile;
} lks_step_info;

typedef struct lks_dim_info {
    struct lks_dim_info *next;
    const char *name;
    int64_t size;
} lks_dim_info;

typedef struct lks_model_info {
    int replicas, threads; /* the threads of each */
    lks_dim_info *dims;
    lks_tensor_info *variables;
    lks_step_info *steps;
    int exact; /* whether it is, by that option or by its bundle */
} lks_model_info;

/* The devices and back ends of this machine, and why any is missing. */
LKS_API lks_status lks_query_machine(lks_machine_info **info, lks_error *err);
/* What the environment says of this process's place in a job. It contacts no other. */
LKS_API lks_status lks_query_job(lks_job_info **info, lks_error *err);
/* The tensors and the metadata of a file. A checkpoint is checked, and a folder means its newest. */
LKS_API lks_status lks_query_file(const char *path, lks_file_info **info, lks_error *err);
/* The variables and the steps. The option `signatures` gives only the steps' names and inputs, and binds no
 * dimension. */
LKS_API lks_status lks_model_query(lks_model *model, const char *const *options, lks_model_info **info, lks_error *err);

/* These take what one of those four gave. The JSON is what the command prints with --json. */
LKS_API lks_status lks_info_json(const void *info, char **json, lks_error *err);
LKS_API void lks_info_free(void *info);

/* Each query and its JSON in one call. */
LKS_API lks_status lks_describe_machine(char **json, lks_error *err);
LKS_API lks_status lks_describe_job(char **json, lks_error *err);
LKS_API lks_status lks_describe_file(const char *path, char **json, lks_error *err);
LKS_API lks_status lks_model_describe(lks_model *model, const char *const *options, char **json, lks_error *err);

/* ---- Looking inside ---- */

/* Writes the timeline of a model that was opened with the option `trace`, as JSON that Perfetto opens. */
LKS_API lks_status lks_model_write_trace(lks_model *model, const char *path, const char *const *options,
                                         lks_error *err);
/* A step as text at a `stage`: ir, replicated, fused, dot, kernels, llvm, asm, cuda, ptx, registers or plan.
 * `text` may be NULL if the option `output` names a file, as it must for a cubin. */
LKS_API lks_status lks_model_emit(lks_model *model, const char *step, const char *stage, const char *const *options,
                                  char **text, lks_error *err);

#ifdef __cplusplus
}
#endif

#endif
