/* What a step takes, the plain tensors that the host makes of that, and what the step gives. */
#ifndef LKS_EXECUTABLE_SIGNATURE_H
#define LKS_EXECUTABLE_SIGNATURE_H

#include "support/location.h"
#include "support/type.h"

/* An input as the step declares it. */
typedef struct lks_input {
    const char *name;
    lks_layout layout;
    bool is_text; /* its elements are strings; type.dtype is then LKS_I32 */
    lks_type type;
    const char *dim_names[LKS_MAX_RANK]; /* the named dimension that each axis binds, or NULL */
    const void *default_data;            /* `type`'s elements, or NULL */
} lks_input;

typedef enum lks_feed_kind {
    LKS_FEED_VALUES,       /* the elements: zero-padded if ragged, one for each entry if sparse */
    LKS_FEED_LENGTHS,      /* i32[batch] of a ragged input */
    LKS_FEED_SPANS,        /* i64[batch, 2] of a sparse input */
    LKS_FEED_COLUMNS,      /* i32[entries] of a sparse input */
    LKS_FEED_HASHES,       /* hash_bucket(input, buckets); padding gives 0 */
    LKS_FEED_WORDS,        /* lookup(input, vocabulary); padding gives 0 */
    LKS_FEED_TOKENS,       /* tokenize(...), of which `input` is the first input */
    LKS_FEED_TOKEN_COUNTS, /* lengths(...) of such a feed */
    LKS_FEED_TOKEN_TYPES   /* token_types(...) of one */
} lks_feed_kind;

/* A vocabulary or a tokenizer, which is read when a step runs. */
typedef struct lks_named_file {
    const char *path;   /* that opens from the working directory; NULL for no file */
    bool beside_source; /* it starts with the folder of the file that names it */
} lks_named_file;

typedef enum lks_overflow {
    LKS_OVERFLOW_ERROR,
    LKS_OVERFLOW_CUT,
    LKS_OVERFLOW_CUT_START,
    LKS_OVERFLOW_WINDOWS
} lks_overflow;
extern const char *const lks_overflow_words[];

typedef struct lks_token_options {
    int64_t length;
    bool special; /* the tokenizer's template adds its tokens */
    lks_overflow overflow;
} lks_token_options;

typedef struct lks_text_part {
    const char *string; /* or NULL for the row of `input` */
    int input;
} lks_text_part;
typedef LKS_LIST(lks_text_part) lks_text_parts;

/* The arguments of `tokenize`. */
typedef struct lks_tokenizing {
    lks_text_parts texts[2]; /* the second is empty unless they are a pair */
    lks_token_options options;
    int32_t pad;
} lks_tokenizing;

/* A plain tensor that the host derives from an input. The graph has one parameter for each. */
typedef struct lks_feed {
    int input;
    lks_feed_kind kind;
    int64_t buckets;
    lks_named_file file;
    const lks_tokenizing *tokenizing; /* NULL unless it is tokens */
    int tokens;                       /* for their counts or types, the position of that feed */
} lks_feed;

/* An output whose last axis is ids, which the host turns into text. */
typedef struct lks_text_output {
    int output;
    lks_named_file tokenizer;
    bool special; /* special tokens are written too */
} lks_text_output;

typedef struct lks_signature {
    const char *name;
    LKS_LIST(lks_input) inputs;
    LKS_LIST(lks_feed) feeds;
    LKS_LIST(const char *) outputs;
    LKS_LIST(lks_text_output) texts;
    const lks_location *where;
} lks_signature;

/* On one device. `earlier` are the step's feeds before this one. */
lks_type lks_feed_type(const lks_input *input, const lks_feed *feed, const lks_feed *earlier);
/* The position of the one `tokenize` that alone reads `input`, and reads no other; else -1. Token ids may then stand in
 * for the input's text. */
int lks_sole_token_feed(const lks_signature *step, int input);
static inline bool lks_holds_texts(const lks_type *ids) {
    return ids->dtype == LKS_I32 && ids->rank > 0 && !lks_counts_rows(ids->dims[ids->rank - 1].symbol);
}
/* NULL unless the output is text. */
const lks_text_output *lks_text_output_at(const lks_signature *step, int output);

/* A file that a step reads, and for which input or output. */
typedef struct lks_file_use {
    const lks_named_file *file;
    const char *user;
    bool is_tokenizer;
} lks_file_use;
/* `*at` starts at 0. */
bool lks_next_file_use(const lks_signature *step, int *at, lks_file_use *use);

struct lks_serializer;
void lks_serialize_tokenizing(struct lks_serializer *s, void *tokenizing);
void lks_serialize_signature(struct lks_serializer *s, lks_signature *signature);

#endif
