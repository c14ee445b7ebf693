#include "train/schedule.h"

#include "data/number.h"
#include "model/inputs/inputs.h"
#include "support/float_mode.h"
#include "support/portable_math.h"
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

/* A cosine's phase goes from 0 to 1 in the warm-up, and on to 2 as it falls. */
enum { WARM = 1, ENDED = 2 };

/* The phase of a cosine at the step where its epoch map last changed. It spreads the rest over the steps left. */
typedef struct anchor {
    double step, phase; /* `step` is 0 if there is none */
} anchor;

typedef struct lks_input_schedule {
    const char *option, *name, *form;
    schedule_kind kind;
    lks_dtype dtype;
    double first, rate, end;
    duration every, warmup, over; /* `over` is 0 for the whole training */
    bool staircase;
    LKS_LIST(stair) stairs;
    anchor anchor;
    bool is_new;  /* the checkpoint had no such schedule */
    double value; /* f64, which each step that takes it converts to its own type */
} lks_input_schedule;

typedef struct parser {
    lks_schedules *schedules;
    const char *const *options;
    const lks_entry *entry;
    const lks_data *data;
    lks_arena *arena;
    lks_input_schedule *s;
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
    lks_input_schedule *s = p->s;
    const duration from = read_duration(p, key, false);
    for (int i = 0; i < s->stairs.count; i++) {
        const duration earlier = s->stairs.items[i].from;
        if (earlier.in_epochs == from.in_epochs && earlier.count >= from.count)
            refuse(p, key, "must be later than the points before it");
    }
    LKS_PUSH(p->arena, s->stairs, (stair){from, read_number(p, value)});
}

static void read_setting(const parser *p, char *text) {
    lks_input_schedule *s = p->s;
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
    lks_input_schedule *s = p->s;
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
        lks_input_schedule *s = p->s = LKS_NEW(p->arena, lks_input_schedule, 1);
        *s = (lks_input_schedule){
            .option = option, .name = trim(strsep(&text, "=")), .every = {1, true}, .warmup = {0, true}};
        if (!text || strchr(s->name, ':'))
            lks_raise_by(p->arena, LKS_MISUSE, lks_option_cause("schedule"),
                         "must start with an input's name, as in lr=cosine:0.1, not '%s'", option);
        s->form = lks_format(p->arena, "%s", trim(text));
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
        const lks_input_schedule *s = schedules->list.items[i];
        LKS_TRY(
            lks_data_show(&schedules->inputs, &(lks_array){s->name, .dtype = LKS_F64, .values = &s->value}, NULL, err));
    }
    return LKS_OK;
}

void lks_schedules_release(lks_schedules *schedules) {
    lks_data_release(&schedules->inputs);
    lks_arena_release(&schedules->arena);
}

const char *lks_schedule_of(const lks_schedules *schedules, const char *name) {
    const char *form = NULL;
    for (int i = 0; i < schedules->list.count; i++)
        if (strcmp(schedules->list.items[i]->name, name) == 0) form = schedules->list.items[i]->form;
    return form;
}

static double step_at(duration time, const lks_epoch_map *epoch_map) {
    return time.in_epochs ? lks_step_at_epoch(epoch_map, time.count) : time.count;
}

/* How many times `time` has passed. */
static double times_passed(duration time, const lks_epoch_map *epoch_map, double step) {
    return time.in_epochs ? lks_even_steps(epoch_map, step) / (time.count * epoch_map->epoch_steps) : step / time.count;
}

static bool spans_all(const lks_input_schedule *s) {
    return s->kind == COSINE && s->over.count == 0;
}

static double phase_at(const lks_input_schedule *s, const lks_epoch_map *epoch_map, double step) {
    const double warm = step_at(s->warmup, epoch_map);
    const double end = step_at(spans_all(s) ? (duration){epoch_map->all_epochs, true} : s->over, epoch_map);
    anchor from = s->anchor.step > 0 ? s->anchor : (anchor){step_at((duration){0, s->warmup.in_epochs}, epoch_map), 0};
    step = fmax(step, from.step);
    if (from.phase < WARM && step < warm)
        return from.phase + (WARM - from.phase) * (step - from.step) / (warm - from.step);
    if (step >= end) return ENDED;
    if (from.phase < WARM) from = (anchor){fmax(warm, from.step), WARM};
    return from.phase + (ENDED - from.phase) * (step - from.step) / (end - from.step);
}

static double cosine_at(const lks_input_schedule *s, double phase) {
    if (phase < WARM) return s->first * phase;
    return phase >= ENDED ? s->end : s->end + (s->first - s->end) * (1 + lks_cos(M_PI * (phase - WARM))) / 2;
}

static double value_at(const lks_input_schedule *s, const lks_epoch_map *epoch_map, double step, int64_t epochs) {
    if (s->kind == COSINE) return cosine_at(s, phase_at(s, epoch_map, step));
    if (s->kind == EXPONENTIAL) {
        const double decays = times_passed(s->every, epoch_map, step);
        return s->first * lks_pow(s->rate, s->staircase ? floor(decays) : decays);
    }
    double value = s->first;
    for (int i = 0; i < s->stairs.count; i++)
        if (s->kind == LIST ? epochs > i : times_passed(s->stairs.items[i].from, epoch_map, step) >= 1)
            value = s->stairs.items[i].value;
    return value;
}

lks_status lks_schedules_set(lks_schedules *schedules, int64_t steps, int64_t epochs, lks_error *err) {
    for (int i = 0; i < schedules->list.count; i++) {
        lks_input_schedule *s = schedules->list.items[i];
        const uint32_t mode = lks_enter_ieee_mode();
        s->value = value_at(s, &schedules->epoch_map, (double)steps, epochs);
        if (!lks_is_float(s->dtype)) s->value = round(s->value);
        lks_leave_ieee_mode(mode);
        if (!isfinite(s->value) || !lks_number_fits((lks_number){.real = s->value}, s->dtype))
            return lks_fail(err, LKS_INVALID, "the schedule %s gives %g for step %" PRId64 ", but %s", s->option,
                            s->value, steps + 1, lks_dtype_limits(s->dtype));
    }
    return LKS_OK;
}

json_t *lks_schedules_describe(const lks_schedules *schedules) {
    const lks_epoch_map *c = &schedules->epoch_map;
    json_t *cosines = json_object();
    int failed = 0;
    for (int i = 0; i < schedules->list.count; i++) {
        const lks_input_schedule *s = schedules->list.items[i];
        if (s->kind == COSINE)
            failed |= json_object_set_new(
                cosines, s->name,
                json_pack("{s:s, s:f, s:f}", "form", s->form, "step", s->anchor.step, "phase", s->anchor.phase));
    }
    json_t *state = failed ? NULL
                           : json_pack("{s:f, s:f, s:[f, f], s:[f, f], s:O}", "epoch_steps", c->epoch_steps,
                                       "all_epochs", c->all_epochs, "from", c->from.step, c->from.epoch, "to",
                                       c->to.step, c->to.epoch, "cosines", cosines);
    json_decref(cosines);
    return state;
}

bool lks_schedules_restore(lks_schedules *schedules, json_t *state) {
    lks_epoch_map c = {0};
    if (json_unpack(state, "{s:F, s:F, s:[F, F], s:[F, F]}", "epoch_steps", &c.epoch_steps, "all_epochs", &c.all_epochs,
                    "from", &c.from.step, &c.from.epoch, "to", &c.to.step, &c.to.epoch) != 0 ||
        !lks_is_valid_epoch_map(&c))
        return false;
    schedules->epoch_map = c;
    for (int i = 0; i < schedules->list.count; i++) {
        lks_input_schedule *s = schedules->list.items[i];
        const char *form = "";
        s->is_new = json_unpack(json_object_get(json_object_get(state, "cosines"), s->name), "{s:s, s:F, s:F}", "form",
                                &form, "step", &s->anchor.step, "phase", &s->anchor.phase) != 0 ||
                    strcmp(form, s->form) != 0;
        if (s->is_new) s->anchor = (anchor){0};
    }
    return true;
}

static void note_new_end(const lks_input_schedule *s, const lks_model *model, double epochs) {
    if (s->anchor.phase < ENDED)
        lks_note(model, "the schedule of '%s' goes on from %.6g, and now ends with epoch %.0f", s->name,
                 cosine_at(s, s->anchor.phase), epochs);
    else
        lks_note(model,
                 "the schedule of '%s' has ended, so it stays at %.6g; to raise it again, give another, such as "
                 "--schedule %s=%s,over=%.0fe",
                 s->name, s->end, s->name, s->form, epochs);
}

void lks_schedules_replan(lks_schedules *schedules, const lks_model *model, lks_epoch_map epoch_map, int64_t steps) {
    const bool other_pace = !lks_same_epoch_length(&epoch_map, &schedules->epoch_map);
    for (int i = 0; i < schedules->list.count; i++) {
        lks_input_schedule *s = schedules->list.items[i];
        const bool other_end = spans_all(s) && epoch_map.all_epochs != schedules->epoch_map.all_epochs;
        if (s->kind != COSINE || s->is_new || !(other_pace || other_end)) continue;
        s->anchor = (anchor){(double)steps, phase_at(s, &schedules->epoch_map, (double)steps)};
        if (other_end) note_new_end(s, model, epoch_map.all_epochs);
    }
    schedules->epoch_map = epoch_map;
}

const char *lks_schedule_over_all(const lks_schedules *schedules) {
    for (int i = 0; i < schedules->list.count; i++)
        if (spans_all(schedules->list.items[i])) return schedules->list.items[i]->name;
    return NULL;
}
