#include "frontend/elaborate/lora_settings.h"

#include "frontend/elaborate/builtins/builtins.h"
#include "frontend/elaborate/patterns.h"
#include "frontend/syntax/parser.h"
#include "support/options.h"

#include <math.h>
#include <string.h>

enum { DEFAULT_RANK = 8 }; /* PEFT's */

static double number_below(lks_elaborator *e, lks_object x, double limit, const char *rule) {
    if (!lks_is_known_number(x) || !(lks_known_number(x) >= 0 && lks_known_number(x) < limit))
        lks_reject(e, "%s, not %s", rule, lks_describe(e, x));
    return lks_known_number(x);
}

/* An alpha of 0 stands for none, so that `alpha=2 * RANK` leaves it open while LoRA is off. */
static lks_lora_settings read_line(lks_elaborator *e, const lks_expression *line) {
    static const lks_builtin lora = {.name = "lora",
                                     .signature = "targets=\"*\", rank=8, alpha=None, dropout=0, train=None"};
    lks_function *signature = lks_parse_signature(e->arena, lora.name, lora.signature);
    signature->builtin = &lora;
    const lks_object *args = lks_evaluate_arguments(e, signature, line);
    lks_lora_settings settings = {.where = e->b.where};
    settings.targets = lks_to_patterns(e, args[0]);
    settings.rank = lks_identical(e, args[1], lks_of_integer(0)) ? 0 : lks_to_positive(e, args[1], "`rank`");
    if (lks_is_given(args[2])) settings.alpha = number_below(e, args[2], INFINITY, "`alpha` is a number above 0");
    settings.dropout = number_below(e, args[3], 1, "`dropout` is a share from 0 to below 1");
    settings.train = lks_to_patterns(e, args[4]);
    if (settings.rank > 0 && settings.targets.count == 0)
        lks_reject(e, "`targets` is empty; give \"*\" for all products");
    if (settings.rank > 0 && lks_is_given(args[2]) && settings.alpha == 0)
        lks_reject(e, "with an `alpha` of 0 the adapters would have no effect; give more, or rank=0");
    return settings;
}

/* `item` is NAME=NUMBER. */
static void read_number(lks_elaborator *e, const char *item, lks_lora_settings *settings) {
    const lks_option known[] = {{"rank", .count = &settings->rank, .most = INT32_MAX},
                                {"alpha", .amount = &settings->alpha},
                                {"dropout", .fraction = &settings->dropout}};
    lks_error err;
    for (const lks_option *option = known; option < known + LKS_COUNT(known); option++) {
        const char *value = lks_value_for(item, option->name);
        if (!value) continue;
        if (lks_parse_option(option, value, &err) != LKS_OK)
            lks_raise_by(e->arena, err.status, lks_option_cause("lora"), "%s", err.message);
        if (!option->amount || settings->alpha > 0) return;
    }
    lks_raise_by(
        e->arena, LKS_MISUSE, lks_option_cause("lora"),
        "takes patterns, rank=N, alpha=X above 0, dropout=SHARE and train=PATTERN, with commas between, not '%s'",
        item);
}

static void read_option(lks_elaborator *e, const char *text, lks_lora_settings *settings) {
    lks_objects targets = {0}, train = {0};
    if (settings->rank == 0) settings->rank = DEFAULT_RANK;
    char *rest = NULL;
    for (char *item = strtok_r(lks_format(e->arena, "%s", text), ", ", &rest); item;
         item = strtok_r(NULL, ", ", &rest)) {
        const char *trained = lks_value_for(item, "train");
        if (trained && *trained)
            LKS_PUSH(e->arena, train, lks_of_string(e, trained));
        else if (strchr(item, '='))
            read_number(e, item, settings);
        else if (!item[strspn(item, "0123456789")])
            read_number(e, lks_format(e->arena, "rank=%s", item), settings);
        else
            LKS_PUSH(e->arena, targets, lks_of_string(e, item));
    }
    if (targets.count > 0) settings->targets = lks_of_list(e, targets.items, targets.count).list;
    if (train.count > 0) settings->train = lks_of_list(e, train.items, train.count).list;
    if (targets.count + train.count > 0) settings->where = NULL;
}

lks_lora_settings lks_read_lora_settings(lks_elaborator *e, const lks_expression *line) {
    lks_lora_settings settings = {.targets = lks_to_patterns(e, lks_of_string(e, "*"))};
    if (line) settings = read_line(e, line);
    if (e->shared->options->lora) read_option(e, e->shared->options->lora, &settings);
    if (settings.alpha == 0) settings.alpha = (double)settings.rank;
    return settings;
}
