/* Edits the text, knowing only the generator's layout: an input or a statement a line, each with its type. The front
 * end refuses the edits that make no sense, and that takes little time. */
#include "tests/end_to_end/random/shrink.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define TEXT(...) lks_format(s->arena, __VA_ARGS__)

enum { MOST_ROUNDS = 6, LARGEST_SIZE = 100000 };

enum { SECONDS_FOR_AN_ATTEMPT = 5 }; /* a program that is cut down may hang where the whole one was only wrong */

typedef struct {
    lks_arena *arena;
    examination how;
    trial best;
    finding *found;
    int gains;
} shrinker;

/* A line of the best program, with its line break. */
typedef struct {
    const char *start, *end;
} span;

static bool same_kind(const finding *a, const finding *b) {
    const size_t length = strcspn(a->message, ":");
    return a->verdict == b->verdict && strcmp(a->way, b->way) == 0 && strncmp(a->message, b->message, length) == 0;
}

static bool try_trial(shrinker *s, trial t) {
    const finding found = examine(&t, s->how);
    if (!same_kind(s->found, &found)) return false;
    s->best = t;
    *s->found = found;
    s->gains++;
    return true;
}

static span line_at(const char *text, int number) {
    for (; number > 0 && *text; number--) text = strchrnul(text, '\n') + (strchr(text, '\n') != NULL);
    return (span){text, strchrnul(text, '\n') + (strchr(text, '\n') != NULL)};
}

static int line_count(const char *text) {
    int count = 0;
    for (; *text; text++) count += *text == '\n';
    return count;
}

static const char *replaced(shrinker *s, const char *text, span old, const char *new) {
    return TEXT("%.*s%s%s", (int)(old.start - text), text, new, old.end);
}

static bool in_word(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '.';
}

static int occurrences(const char *text, const char *word) {
    int count = 0;
    for (const char *at = text; (at = strstr(at, word)); at++)
        count += (at == text || !in_word(at[-1]) || at[-1] == '.') && !isalnum((unsigned char)at[strlen(word)]) &&
                 at[strlen(word)] != '_';
    return count;
}

/* The name that a line declares, as an input, a variable, an import or a typed binding; or NULL. */
static const char *declared(shrinker *s, span line) {
    const char *at = line.start + strspn(line.start, " ");
    const bool keyword = !strncmp(at, "param ", 6) || !strncmp(at, "state ", 6) || !strncmp(at, "import ", 7);
    if (keyword) at = strchr(at, ' ') + 1;
    int length = 0;
    while (in_word(at[length])) length++;
    return length > 0 && (keyword || at[length] == ':') ? TEXT("%.*s", length, at) : NULL;
}

static const char *without_dead_lines(shrinker *s, const char *text) {
    for (int number = line_count(text); number-- > 0;) {
        const span line = line_at(text, number);
        const char *name = declared(s, line);
        if (name && occurrences(text, name) == 1) text = replaced(s, text, line, "");
    }
    return text;
}

static bool try_program(shrinker *s, const char *program) {
    trial t = s->best;
    t.program = without_dead_lines(s, program);
    return strcmp(t.program, s->best.program) != 0 && try_trial(s, t);
}

static void drop_configurations(shrinker *s) {
    for (int i = s->best.configurations; i-- > 0 && s->best.configurations > 2;) {
        trial t = s->best;
        t.on[i] = t.on[--t.configurations];
        try_trial(s, t);
    }
}

static void lower_settings(shrinker *s) {
    for (int i = 0; trial_setting(&s->best, i).name; i++)
        for (bool lowered = true; lowered;) {
            trial t = s->best;
            const setting one = trial_setting(&t, i);
            const int old = *one.value, lower[] = {one.least, (old + one.least) / 2, old - 1};
            /* Without `aware` the reference is another, without `exact` bits may differ, and any seed is as good. */
            if (one.value == &t.aware || one.value == &t.exact || one.value == &t.seed) break;
            lowered = false;
            for (int k = 0; k < LKS_COUNT(lower) && !lowered && old > one.least; k++) {
                *one.value = lower[k];
                lowered = (k == 0 || lower[k] > lower[k - 1]) && try_trial(s, t);
            }
        }
}

/* Returns one value alone, the earliest that shows the fault; else drops outputs one by one. */
static void narrow_outputs(shrinker *s) {
    const char *text = s->best.program, *names = strstr(text, "  return ");
    if (!names) return;
    names += strlen("  return ");
    const span outputs = {names, strchrnul(names, '\n')};
    for (int number = 0; number < line_count(text); number++) {
        const span line = line_at(text, number);
        const char *name = declared(s, line);
        if (name && line.end[-2] != ',' && try_program(s, replaced(s, text, outputs, name))) return;
    }
    for (const char *at = names; at < outputs.end && strchr(names, ','); at += strcspn(at, ",\n") + 2) {
        const char *end = at + strcspn(at, ",\n");
        if (!try_program(s, replaced(s, text, at == names ? (span){at, end + 2} : (span){at - 2, end}, ""))) continue;
        narrow_outputs(s);
        return;
    }
}

/* From a line that opens a block to the one that closes it. */
static span closing_line(const char *text, int number) {
    for (int depth = 0;; number++) {
        const span line = line_at(text, number);
        for (const char *at = line.start; at < line.end; at++) depth += (*at == '{') - (*at == '}');
        if (depth <= 0 || !*line.start) return line;
    }
}

static bool try_dropping(shrinker *s, int number) {
    const char *text = s->best.program;
    const span line = line_at(text, number), last = closing_line(text, number);
    if (declared(s, line)) return false;
    if (try_program(s, replaced(s, text, (span){line.start, last.end}, ""))) return true;
    const char *inside = TEXT("%.*s", (int)(last.start > line.end ? last.start - line.end : 0), line.end);
    return *inside && try_program(s, replaced(s, text, (span){line.start, last.end}, inside));
}

/* Puts one of an expression's own parts in its place: a name, a call, or what a bracket holds. */
static bool try_parts(shrinker *s, span whole) {
    for (const char *start = whole.start; start < whole.end; start++) {
        if (start > whole.start && (in_word(start[-1]) || !(isalpha((unsigned char)*start) || *start == '('))) continue;
        const char *end = start;
        while (in_word(*end)) end++;
        for (int depth = 0; end < whole.end && (depth > 0 || *end == '('); end++)
            depth += (*end == '(') - (*end == ')');
        const char *part = TEXT("%.*s", (int)(end - start), start);
        if (end - start < whole.end - whole.start && try_program(s, replaced(s, s->best.program, whole, part)))
            return true;
    }
    return false;
}

static bool try_simpler_value(shrinker *s, int number) {
    const char *text = s->best.program, *inputs = strstr(text, "(\n");
    const span line = line_at(text, number);
    const char *equals = strstr(line.start, "= "), *name = declared(s, line);
    if (name && strncmp(name, ZERO_PREFIX, strlen(ZERO_PREFIX)) == 0) return false;
    if (!equals || equals > line.end || !inputs || line.start < inputs || line.end[-2] == '{') return false;
    /* As an input, a gradient would not match its jvp. */
    if (strncmp(equals, "= grad(", 7) == 0 && strcmp(s->found->way, "the reference") == 0) return false;
    if (name) {
        const char *type = strchr(line.start, ':'), *rest = replaced(s, text, line, "");
        const char *at = rest + (inputs - text) + 2, *input = TEXT("  %s%.*s,\n", name, (int)(equals - 1 - type), type);
        if (try_program(s, replaced(s, rest, (span){at, at}, input))) return true;
    }
    return try_parts(s, (span){equals + 2, line.end - 1});
}

static const char *with_size(shrinker *s, const char *text, long old, long new) {
    lks_text result = {.arena = s->arena};
    for (const char *at = text; *at;) {
        char *end = NULL;
        const bool starts = at > text && isdigit((unsigned char)*at) && !in_word(at[-1]);
        if (starts && strtol(at, &end, 10) == old && !in_word(*end)) {
            lks_append(&result, "%ld", new);
            at = end;
        } else {
            lks_append_bytes(&result, at++, 1);
        }
    }
    return result.chars;
}

static long largest_number_below(const char *text, long bound) {
    long largest = 0;
    for (const char *at = text + 1; *at; at++) {
        const long number = isdigit((unsigned char)*at) && !in_word(at[-1]) ? strtol(at, NULL, 10) : 0;
        if (number < bound && number > largest) largest = number;
    }
    return largest;
}

static void lower_sizes(shrinker *s) {
    for (long size = LARGEST_SIZE; (size = largest_number_below(s->best.program, size)) > 2;) {
        const long lower[] = {2, size / 2, size - 1 - size / 16};
        for (int k = 0; k < LKS_COUNT(lower); k++)
            if (try_program(s, with_size(s, s->best.program, size, lower[k]))) break;
    }
}

trial shrink(lks_arena *arena, trial t, finding *found, examination how) {
    how.cpu_seconds = SECONDS_FOR_AN_ATTEMPT;
    shrinker s = {.arena = arena, .how = how, .best = t, .found = found, .gains = 1};
    for (int round = 0; round < MOST_ROUNDS && s.gains > 0; round++) {
        s.gains = 0;
        drop_configurations(&s);
        narrow_outputs(&s);
        lower_settings(&s);
        for (int number = line_count(s.best.program); number-- > 0;)
            if (number < line_count(s.best.program) && !try_dropping(&s, number)) try_simpler_value(&s, number);
        if (round > 0 || s.gains == 0) lower_sizes(&s);
    }
    return s.best;
}
