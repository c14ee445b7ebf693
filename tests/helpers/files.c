#include "tests/helpers/files.h"

#include "support/text.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_arena *arena;
    const char *pattern;
    test_cases cases;
} search;

static const char *read_text(lks_arena *arena, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) lks_raise(arena, LKS_IO, "can't open %s", path);
    lks_text text = {.arena = arena};
    char chunk[4096];
    for (size_t length = sizeof chunk; length == sizeof chunk;) {
        length = fread(chunk, 1, sizeof chunk, file);
        lks_append_bytes(&text, chunk, length);
    }
    fclose(file);
    return text.chars;
}

static void add_steps(search *s, const char *path) {
    const char *text = read_text(s->arena, path);
    const int before = s->cases.count;
    int line = 1;
    for (const char *at = text; *at; line++) {
        if (strncmp(at, "step ", 5) == 0) {
            const char *name = lks_format(s->arena, "%.*s", (int)strcspn(at + 5, "("), at + 5);
            LKS_PUSH(s->arena, s->cases, (test_case){path, text, name, at, line, 0});
        }
        if (s->cases.count > before) s->cases.items[s->cases.count - 1].line_count++;
        at += strcspn(at, "\n");
        at += *at == '\n';
    }
    if (s->cases.count == before) lks_raise(s->arena, LKS_INVALID, "%s has no step", path);
}

static void find(void *context) {
    search *s = context;
    glob_t found;
    if (glob(s->pattern, 0, NULL, &found) != 0) lks_raise(s->arena, LKS_IO, "no file matches %s", s->pattern);
    for (size_t i = 0; i < found.gl_pathc; i++) add_steps(s, lks_format(s->arena, "%s", found.gl_pathv[i]));
    globfree(&found);
}

test_cases test_find_cases(lks_arena *arena, const char *pattern) {
    search s = {.arena = arena, .pattern = pattern};
    lks_error err;
    if (lks_guard(arena, &err, find, &s) == LKS_OK) return s.cases;
    fprintf(stderr, "%s\n", err.message);
    abort();
}
