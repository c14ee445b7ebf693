#include "runtime/train/schedule.h"

#include "runtime/data/number.h"
#include "runtime/model/inputs.h"
#include "support/thread.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef enum schedule_kind { LIST, CONSTANT, STEPS, EXPONENTIAL, COSINE } schedule_kind;

static const struct {
    const char *name, *example;
} kinds[] = {
    [LIST] = {"", "0.1,0.05,0.01"},
    [CONSTANT] = {"constant", "constant:0.1"},
    [STEPS] = {"steps", "steps:0.1,500=0.01,8e=0.001"},
    [EXPONENTIAL] = {"exponential", "exponential:0.1,rate=0.9,every=500,staircase"},
    [COSINE] = {"cosine", "cosine:0.1,warmup=500,end=0.001,over=10e"},
};

typedef struct duration {
    double count;
    bool in_epochs;
} duration;

typedef struct stair {
    duration from;
    double value;
} stair;

typedef struct lks_schedule {
    const char *option, *name;
    schedule_kind kind;
    lks_dtype dtype;
    double first, rate, end;
    duration every, warmup, over; /* `over` is 0 for the whole training */
    bool staircase;
    LKS_LIST(stair) stairs;
    double value; /* f64, which each step that takes it converts to its own type */
} lks_schedule;

typedef struct parser {
    lks_schedules *schedules;
    const char *const *options;
    const lks_entry *entry;
    const lks_data *data;
    lks_arena *arena;
    lks_schedule *s;
} parser;

static _Noreturn void refuse(const parser *p, const char *word, const char *fault) {
    lks_raise(p->arena, LKS_MISUSE, "in the schedule %s, '%s' %s; an example is %s=%s", p->s->option, word, fault,
              p->s->name, kinds[p->s->kind].example);
}

static char *trim(char *text) {
    text += strspn(text, " ");
    for (size_t length = strlen(text); length > 0 && text[length - 1] == ' ';) text[--length] = '\0';
    return text;
}

static double read_number(const parser *p, const char *text) {
    lks_number number;
    if (!lks_parse_number(text, strlen(text), &number)) refuse(p, text, "is not a number");
    return number.real;
}

static duration read_duration(const parser *p, const char *text, bool may_be_zero) {
    const size_t length = strlen(text);
    const bool in_epochs = length > 0 && text[length - 1] == 'e';
    lks_number number;
    if (!lks_parse_number(text, length - in_epochs, &number) || number.real < 0)
        refuse(p, text, "is not a number of steps, or of epochs as in 2e");
    if (number.real == 0 && !may_be_zero) refuse(p, text, "must be above 0");
    return (duration){number.real, in_epochs};
}

static void add_stair(const parser *p, const char *key, const char *value) {
    lks_schedule *s = p->s;
    const duration from = read_duration(p, key, false);
    for (int i = 0; i < s->stairs.count; i++) {
        const duration earlier = s->stairs.items[i].from;
        if (earlier.in_epochs == from.in_epochs && earlier.count >= from.count)
            refuse(p, key, "must be later than the points before it");
    }
    LKS_PUSH(p->arena, s->stairs, (stair){from, read_number(p, value)});
}

static void read_setting(const parser *p, char *text) {
    lks_schedule *s = p->s;
    const char *key = trim(strsep(&text, "=")), *value = text ? trim(text) : "";
    if (s->kind == LIST && !text)
        LKS_PUSH(p->arena, s->stairs, (stair){.value = read_number(p, key)});
    else if (s->kind == STEPS && text)
        add_stair(p, key, value);
    else if (s->kind == EXPONENTIAL && strcmp(key, "rate") == 0)
        s->rate = read_number(p, value);
    else if (s->kind == EXPONENTIAL && strcmp(key, "every") == 0)
        s->every = read_duration(p, value, false);
    else if (s->kind == EXPONENTIAL && strcmp(key, "staircase") == 0 && !text)
        s->staircase = true;
    else if (s->kind == COSINE && strcmp(key, "warmup") == 0)
        s->warmup = read_duration(p, value, true);
    else if (s->kind == COSINE && strcmp(key, "over") == 0)
        s->over = read_duration(p, value, false);
    else if (s->kind == COSINE && strcmp(key, "end") == 0)
        s->end = read_number(p, value);
    else
        refuse(p, key, "is not a setting of this kind");
}

static void read_form(const parser *p, char *text) {
    lks_schedule *s = p->s;
    const char *kind = strchr(text, ':') ? trim(strsep(&text, ":")) : "";
    while (strcmp(kinds[s->kind].name, kind) != 0) {
        if (s->kind == COSINE) refuse(p, kind, "is not one of constant, steps, exponential and cosine");
        s->kind++;
    }
    for (int k = CONSTANT; s->kind == LIST && k <= COSINE; k++)
        if (strncmp(text, kinds[k].name, strlen(kinds[k].name)) == 0) {
            s->kind = (schedule_kind)k;
            refuse(p, kinds[k].name, "needs a colon and a first value");
        }
    s->first = read_number(p, trim(strsep(&text, ",")));
    while (text) read_setting(p, strsep(&text, ","));
    if (s->kind == EXPONENTIAL && s->rate <= 0) refuse(p, "rate", "must be given, and above 0");
}

static lks_dtype find_input(const parser *p, const char *name) {
    lks_names scalars = {0};
    for (int i = 0; i < p->entry->port_count; i++) {
        const lks_array *form = &p->entry->ports[i].want.form;
        if (form->rank > 0 || form->is_text) continue;
        if (strcmp(form->name, name) == 0) return form->dtype;
        lks_names_add(&scalars, form->name);
    }
    lks_raise(p->arena, LKS_INVALID, "step '%s' has no scalar input '%s' to schedule; its scalar inputs are: %s",
              p->entry->name, name, lks_names_text(&scalars));
}

static void read_schedules(void *context) {
    parser *p = context;
    const char *option = NULL;
    for (int at = 0; (option = lks_next_option(p->options, "schedule", &at));) {
        char *text = lks_format(p->arena, "%s", option);
        lks_schedule *s = p->s = LKS_NEW(p->arena, lks_schedule, 1);
        *s = (lks_schedule){.option = option, .name = trim(strsep(&text, "=")), .every = {1, true}};
        if (!text || strchr(s->name, ':'))
            lks_raise(p->arena, LKS_MISUSE, "schedule must start with an input's name, as in lr=cosine:0.1, not '%s'",
                      option);
        read_form(p, text);
        s->dtype = find_input(p, s->name);
        if (lks_data_item(p->data, s->name))
            lks_raise(p->arena, LKS_MISUSE, "'%s' has both a value and a schedule; give one of them", s->name);
        LKS_PUSH(p->arena, p->schedules->list, s);
    }
}

lks_status lks_schedules_open(lks_schedules *schedules, const char *const *options, const lks_entry *entry,
                              const lks_data *data, lks_error *err) {
    parser p = {schedules, options, entry, data, &schedules->arena, NULL};
    LKS_TRY(lks_guard_sheltered(p.arena, err, read_schedules, &p));
    for (int i = 0; i < schedules->list.count; i++) {
        const lks_schedule *s = schedules->list.items[i];
        LKS_TRY(
            lks_data_show(&schedules->inputs, &(lks_array){s->name, .dtype = LKS_F64, .values = &s->value}, NULL, err));
    }
    return LKS_OK;
}

void lks_schedules_release(lks_schedules *schedules) {
    lks_data_release(&schedules->inputs);
    lks_arena_release(&schedules->arena);
}

static double in_steps(duration time, const lks_clock *clock) {
    return time.in_epochs ? time.count * (double)clock->epoch_steps : time.count;
}

static double cosine_at(const lks_schedule *s, const lks_clock *clock) {
    const double step = (double)clock->steps, warmup = in_steps(s->warmup, clock);
    const double over = in_steps(s->over.count > 0 ? s->over : (duration){(double)clock->all_epochs, true}, clock);
    if (step < warmup) return s->first * step / warmup;
    if (step >= over) return s->end;
    return s->end + (s->first - s->end) * (1 + cos(M_PI * (step - warmup) / (over - warmup))) / 2;
}

static double value_at(const lks_schedule *s, const lks_clock *clock) {
    if (s->kind == COSINE) return cosine_at(s, clock);
    if (s->kind == EXPONENTIAL) {
        const double decays = (double)clock->steps / in_steps(s->every, clock);
        return s->first * pow(s->rate, s->staircase ? floor(decays) : decays);
    }
    double value = s->first;
    for (int i = 0; i < s->stairs.count; i++)
        if (s->kind == LIST ? clock->epochs > i : (double)clock->steps >= in_steps(s->stairs.items[i].from, clock))
            value = s->stairs.items[i].value;
    return value;
}

lks_status lks_schedules_set(lks_schedules *schedules, const lks_clock *clock, lks_error *err) {
    for (int i = 0; i < schedules->list.count; i++) {
        lks_schedule *s = schedules->list.items[i];
        s->value = lks_is_float(s->dtype) ? value_at(s, clock) : round(value_at(s, clock));
        if (!isfinite(s->value) || !lks_number_fits((lks_number){.real = s->value}, s->dtype))
            return lks_fail(err, LKS_INVALID, "the schedule %s gives %g for step %" PRId64 ", but %s", s->option,
                            s->value, clock->steps + 1, lks_dtype_limits(s->dtype));
    }
    return LKS_OK;
}
