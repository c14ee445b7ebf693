#include "tests/end_to_end/random/trial.h"

#include <stdlib.h>
#include <string.h>

#define OPENING "# random:"
#define VERSUS "# versus:"

#define SETTING(name, least) {#name, &owner->name, least},
static setting configuration_setting(configuration *owner, int position) {
    const setting all[] = {RANDOM_CONFIGURATION(SETTING){0}};
    return all[position];
}

static setting own_setting(trial *owner, int position) {
    const setting all[] = {RANDOM_SETTINGS(SETTING){0}};
    return all[position];
}
#undef SETTING

enum { CONFIGURATION_SETTINGS = sizeof(configuration) / sizeof(int) };

setting trial_setting(trial *t, int position) {
    const int own = position - t->configurations * CONFIGURATION_SETTINGS;
    if (own >= 0) return own_setting(t, own);
    return configuration_setting(&t->on[position / CONFIGURATION_SETTINGS], position % CONFIGURATION_SETTINGS);
}

int trial_batch(const trial *t, int call) {
    const int batches[MOST_CALLS + 1] = {t->batch, t->batch2, t->batch2 ? t->batch3 : 0, 0};
    return batches[call];
}

int trial_capacity(const trial *t, const configuration *on) {
    int largest = 0;
    for (int call = 0; call < MOST_CALLS; call++)
        if (trial_batch(t, call) > largest) largest = trial_batch(t, call);
    return largest + on->spare;
}

configuration plain_configuration(void) {
#define SETTING(name, least) .name = (least),
    return (configuration){RANDOM_CONFIGURATION(SETTING)};
#undef SETTING
}

static void append_setting(lks_text *text, setting s) {
    if (*s.value != s.least) lks_append(text, " %s=%d", s.name, *s.value);
}

const char *configuration_text(lks_arena *arena, configuration on) {
    lks_text text = {.arena = arena};
    lks_append(&text, "replicas=%d", on.replicas);
    for (int i = 1; i < CONFIGURATION_SETTINGS; i++) append_setting(&text, configuration_setting(&on, i));
    return text.chars;
}

const char *trial_text(lks_arena *arena, trial t) {
    lks_text text = {.arena = arena};
    lks_append(&text, OPENING);
    for (int i = 0; own_setting(&t, i).name; i++) append_setting(&text, own_setting(&t, i));
    for (int i = 0; i < t.configurations; i++)
        lks_append(&text, "%s %s\n", i ? VERSUS : "", configuration_text(arena, t.on[i]));
    lks_append(&text, "%s", t.program);
    return text.chars;
}

/* Gives whether the line has a sound value for it. */
static bool read_setting(lks_arena *arena, const char *line, setting s) {
    const char *found = strstr(line, lks_format(arena, " %s=", s.name));
    *s.value = found ? (int)strtol(strchr(found, '=') + 1, NULL, 10) : s.least;
    return found && *s.value >= s.least;
}

/* Adds a configuration, and gives the text after its line. */
static const char *read_line(lks_arena *arena, trial *t, const char *text) {
    const char *end = strchrnul(text, '\n'), *line = lks_format(arena, "%.*s", (int)(end - text), text);
    if (t->configurations == MOST_CONFIGURATIONS)
        lks_raise(arena, LKS_INVALID, "a trial has at most %d configurations", MOST_CONFIGURATIONS);
    configuration *on = &t->on[t->configurations++];
    int unknown = 0;
    for (const char *at = line; *at; at++) unknown += *at == '=';
    for (int i = 0; on == t->on && own_setting(t, i).name; i++) unknown -= read_setting(arena, line, own_setting(t, i));
    for (int i = 0; i < CONFIGURATION_SETTINGS; i++) unknown -= read_setting(arena, line, configuration_setting(on, i));
    if (unknown || on->replicas > MOST_REPLICAS)
        lks_raise(arena, LKS_INVALID, "\"%s\" has a wrong setting; see trial.h", line);
    return end + (*end != '\0');
}

trial read_trial(lks_arena *arena, const char *text) {
    if (strncmp(text, OPENING, strlen(OPENING)) != 0)
        lks_raise(arena, LKS_INVALID, "a trial's first line starts with \"" OPENING "\"");
    trial t = {0};
    do text = read_line(arena, &t, text);
    while (strncmp(text, VERSUS, strlen(VERSUS)) == 0);
    t.program = lks_format(arena, "%s", text);
    if (!(t.stages || t.fused || t.onnx || t.on->unfused || t.on->gpu || t.configurations > 1))
        lks_raise(arena, LKS_INVALID, "the trial has no way to run; see trial.h");
    return t;
}
