/* The "name=value" lists that the public functions take. Every failure is LKS_MISUSE. */
#ifndef LKS_SUPPORT_OPTIONS_H
#define LKS_SUPPORT_OPTIONS_H

#include "support/error.h"

#include <stdbool.h>
#include <stdint.h>

/* One of the pointers says where the value goes. An option with none may repeat: see lks_next_option. */
typedef struct lks_option {
    const char *name;
    bool *flag;
    int64_t *count, least, most; /* `most` is 0 for no limit */
    uint64_t *bits;
    double *fraction; /* at least 0 and below 1 */
    double *amount;   /* at least 0 */
    const char **text;
    int *choice; /* a position in `choices`, which ends with NULL */
    const char *const *choices;
} lks_option;

/* The last of a repeated option counts. Texts point into `options`. */
lks_status lks_parse_options(const char *const *options, const lks_option *known, int count, lks_error *err);
lks_status lks_parse_option(const lks_option *option, const char *value, lks_error *err);

/* The value of the next option called `name`, or NULL. `*at` starts at 0. */
const char *lks_next_option(const char *const *options, const char *name, int *at);
/* If `text` is "NAME=VALUE", the value, else NULL. */
const char *lks_value_for(const char *text, const char *name);
/* The same for an option, which may also be a bare "NAME". */
const char *lks_option_value(const char *text, const char *name);

/* How the workers of a job come by their rows. */
typedef enum lks_sharding { LKS_SHARD_ROWS, LKS_SHARD_FILES, LKS_SHARD_OFF } lks_sharding;
lks_option lks_shard_option(int *sharding);

/* Names for an error to offer, as "a, b, c". Starts as {0}; a list too long for it ends in "...". */
typedef struct lks_names {
    char text[1024];
} lks_names;
void lks_names_add(lks_names *names, const char *name);
/* The list, or "none". */
const char *lks_names_text(const lks_names *names);

#define LKS_REQUIRE(argument, err)                                                                    \
    do {                                                                                              \
        if (!(argument)) return lks_fail((err), LKS_MISUSE, "%s: `%s` is NULL", __func__, #argument); \
    } while (0)

#endif
