/* What differs between a checkpoint's record and this run's: each is noted, and what would mislead is refused. */
#include "train/training.h"

#include "support/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

typedef struct comparison {
    lks_training *t;
    const json_t *state, *then, *now;
    lks_arena arena;
    lks_text all, decisive; /* the second has those after which the checkpoint's results are not this run's */
    bool same_program;      /* whatever the digests say */
    bool other_rows, other_order, other_validation, other_measure;
} comparison;

static json_t *member(const json_t *object, const char *outer, const char *inner) {
    return json_object_get(json_object_get(object, outer), inner);
}

static bool differ(const json_t *a, const json_t *b, const char *key) {
    const json_t *first = json_object_get(a, key), *second = json_object_get(b, key);
    return (first || second) && !json_equal(first, second);
}

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "not given";
}

LKS_PRINTF(3) static void add_change(comparison *c, bool decisive, const char *format, ...) {
    lks_text change = {.arena = &c->arena};
    va_list args;
    va_start(args, format);
    lks_append_list(&change, format, args);
    va_end(args);
    lks_append(&c->all, "%s%s", c->all.length ? "; " : "", change.chars);
    if (decisive) lks_append(&c->decisive, "%s%s", c->decisive.length ? "; " : "", change.chars);
}

/* Gives whether they are other rows, and not just in another order. */
static bool compare_rows(comparison *c, const char *part) {
    const json_t *then = member(c->then, part, "rows"), *now = member(c->now, part, "rows");
    if (!then || !now || !differ(then, now, "set")) return false;
    lks_names names = {0};
    json_t *inputs = json_object_get(now, "inputs");
    const char *name = NULL;
    const json_t *digest = NULL;
    json_object_foreach(inputs, name, digest) {
        if (!json_equal(member(then, "inputs", name), digest)) lks_names_add(&names, name);
    }
    if (differ(then, now, "count"))
        add_change(c, true, "the %s data had %lld rows, and now has %lld", part,
                   json_integer_value(json_object_get(then, "count")),
                   json_integer_value(json_object_get(now, "count")));
    else
        add_change(c, true, "the %s data has other rows%s%s", part, *names.text ? ", in " : "", names.text);
    return true;
}

static void compare_data(comparison *c) {
    const lks_training *t = c->t;
    const json_t *then = member(c->then, "training", "rows"), *now = member(c->now, "training", "rows");
    c->other_rows = compare_rows(c, "training");
    const bool dealt_alike =
        json_integer_value(json_object_get(c->state, "shares")) == lks_partition_digest(&t->train.partition);
    c->other_order = then && now && !c->other_rows && dealt_alike && differ(then, now, "order");
    if (c->other_order) add_change(c, false, "the training rows are in another order");
    if (!then != !now) add_change(c, true, "the training data %s from a callback", now ? "came" : "now comes");
    c->other_validation = compare_rows(c, "validation");
    const bool validated = json_object_get(c->then, "validation") != NULL, validates = t->validate.program != NULL;
    if (validated != validates) add_change(c, validates, "it had %s validation data", validated ? "some" : "no");
    c->other_validation |= validates && !validated;
}

static bool is_monitored(const comparison *c, const char *metric) {
    return !c->t->monitored || strcmp(c->t->monitored->name, metric) == 0;
}

static void compare_metrics(comparison *c, const char *part, bool other_rows, bool quietly) {
    json_t *then = member(c->then, part, "metrics"), *now = member(c->now, part, "metrics");
    const char *name = NULL;
    const json_t *digest = NULL;
    json_object_foreach(now, name, digest) {
        const json_t *earlier = json_object_get(then, name);
        const bool is_new = !earlier, changed = earlier && !c->same_program && !json_equal(earlier, digest);
        if (then && is_new) add_change(c, true, "the program has a new metric, %s", name);
        if (changed && !quietly) add_change(c, true, "the program computes %s in another way", name);
        c->other_measure |= !is_new && (changed || other_rows) && is_monitored(c, name);
    }
}

static void compare_program(comparison *c) {
    /* The same source gives another graph with another library, in exact mode, where its named sizes vary, as in a
     * bundle for a range, or where it counts the replicas. */
    c->same_program = !differ(c->then, c->now, "source") && !differ(c->then, c->now, "step") &&
                      (differ(c->then, c->now, "replicas") || differ(c->then, c->now, "version") ||
                       differ(c->then, c->now, "sizes_vary") ||
                       differ(json_object_get(c->then, "options"), json_object_get(c->now, "options"), "exact"));
    const bool changed = !c->same_program &&
                         differ(json_object_get(c->then, "training"), json_object_get(c->now, "training"), "updates");
    if (differ(c->then, c->now, "step"))
        add_change(c, changed, "the step was '%s', and is now '%s'", text_of(c->then, "step"), text_of(c->now, "step"));
    else if (changed)
        add_change(c, true, "the program trains in another way, by its source, an import, -D or --dim");
    compare_metrics(c, "training", c->other_rows, changed);
    compare_metrics(c, "validation", c->other_validation, changed);
}

/* `told` has those that need no second mention. */
static void compare_values(comparison *c, const char *part, const json_t *told) {
    json_t *then = member(c->then, part, "values"), *now = member(c->now, part, "values");
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach(now, name, value) {
        if (json_object_get(then, name) && differ(then, now, name) && !json_equal(json_object_get(told, name), value))
            add_change(c, true, "the input '%s' was %s, and is now %s", name, text_of(then, name), text_of(now, name));
    }
}

static bool decides(const comparison *c, const json_t *then, const json_t *now, const char *option) {
    /* A batch that grows with the replicas is part of running on other devices. */
    if (strcmp(option, "batch") == 0) return !json_object_get(now, "micro-batch") || differ(then, now, "micro-batch");
    if (strcmp(option, "keep-best") == 0) return lks_best_is_lost(c->t);
    return strcmp(option, "validation-split") != 0; /* the rows tell */
}

static void compare_options(comparison *c) {
    static const char *const names[] = {"batch",     "steps-per-epoch", "no-shuffle",       "drop-remainder",
                                        "precision", "keep-best",       "validation-split", "exact"};
    const json_t *then = json_object_get(c->then, "options"), *now = json_object_get(c->now, "options");
    for (int i = 0; i < LKS_COUNT(names); i++)
        if (differ(then, now, names[i]))
            add_change(c, decides(c, then, now, names[i]), "--%s was %s, and is now %s", names[i],
                       text_of(then, names[i]), text_of(now, names[i]));
}

/* Where there is more to train, the run goes on with the checkpoint's seed, and says so. */
static void compare_seed(comparison *c) {
    const lks_settings *settings = &c->t->model->settings;
    uint64_t seed = 0;
    if (lks_next_option(settings->given, "seed", &(int){0}) && lks_read_seed(c->state, &seed) && seed != settings->seed)
        lks_append(&c->decisive, "%s--seed was %" PRIu64 ", and is now %" PRIu64, c->decisive.length ? "; " : "", seed,
                   settings->seed);
}

static void compare_all(void *context) {
    comparison *c = context;
    const int64_t rows = json_integer_value(json_object_get(c->state, "rows")), rows_now = c->t->train.partition.rows;
    if (c->then) {
        compare_data(c);
        compare_program(c);
        compare_values(c, "training", NULL);
        compare_values(c, "validation", member(c->now, "training", "values"));
        compare_options(c);
    } else if (rows != rows_now && !c->t->stream.supplier) {
        add_change(c, true, "the training data had %" PRId64 " rows, and now has %" PRId64, rows, rows_now);
    }
    compare_seed(c);
    if (c->t->config.states_epochs && c->t->config.epochs < c->t->at.epochs)
        add_change(c, true, "it has done %" PRId64 " epochs, and --epochs is %" PRId64, c->t->at.epochs,
                   c->t->config.epochs);
}

static lks_status refuse_finished(const comparison *c, lks_error *err) {
    return lks_fail(err, LKS_INVALID,
                    "its run is finished, so nothing would be trained, and its results are not those of this one: %s. "
                    "Raise %s to train it further, or choose a new folder to start again",
                    c->decisive.chars, lks_patience_is_over(c->t) ? "--patience" : "--epochs");
}

/* Where rows stood on both sides before, more of them may be chance, but not all. A split keeps its sides apart. */
static bool absorbs_validation(const comparison *c) {
    const double then = json_number_value(json_object_get(c->then, "overlap")), now = c->t->trained.overlap;
    return c->other_rows && json_object_get(c->then, "validation") && c->t->config.validation_split == 0 &&
           now > then && (then == 0 || (then < 0.5 && now == 1));
}

static lks_status check_changes(comparison *c, const lks_snapshot *file, lks_error *err) {
    lks_training *t = c->t;
    /* A note would come too late: the next checkpoints replace the exact ones. */
    if (member(c->then, "options", "exact") && !t->model->settings.frontend.exact)
        return lks_fail(err, LKS_INVALID,
                        "its run is exact, and this one is not; give --exact, or to go on without, give the checkpoint "
                        "to --weights and choose a new folder");
    LKS_TRY(lks_guard(&c->arena, err, compare_all, c));
    if (c->decisive.length > 0 && !lks_has_steps_left(t)) return refuse_finished(c, err);
    const lks_status status = lks_restore_trained_rows(t, file, c->state, c->other_validation || !c->then, err);
    if (status == LKS_INVALID && c->all.length > 0) lks_add_line(err, "changed since the checkpoint: %s", c->all.chars);
    LKS_TRY(status);
    if (absorbs_validation(c))
        return lks_fail(err, LKS_INVALID,
                        "the training data now has validation rows too, so the val_ metrics would flatter the run; "
                        "validate on other rows, or on none");
    if (c->all.length > 0) lks_note(t->model, "changed since the checkpoint: %s", c->all.chars);
    if (c->other_measure) lks_forget_best(t);
    return LKS_OK;
}

lks_status lks_check_changes(lks_training *t, const lks_snapshot *file, const json_t *state, bool *rows_moved,
                             lks_error *err) {
    comparison c = {.t = t, .state = state, .then = json_object_get(state, "record"), .now = t->record};
    c.all.arena = c.decisive.arena = &c.arena;
    const lks_status status = check_changes(&c, file, err);
    *rows_moved = c.other_rows || c.other_order;
    lks_arena_release(&c.arena);
    return status;
}
