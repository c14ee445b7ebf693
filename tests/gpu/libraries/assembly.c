/* Rewrites what the host's compiler would misread: inline PTX, and the declaration of dynamic shared memory. */
#include "tests/gpu/libraries/compile.h"

#include "tests/gpu/sim.h"

#include <ctype.h>

enum { MOST_OPERANDS = 32 };

typedef struct {
    const char *start, *end;
} span;

static const char *skip_spaces(const char *at) {
    while (isspace((unsigned char)*at)) at++;
    return at;
}

/* The parenthesis that closes the one at `open`, or the end of the text. */
static const char *closing(const char *open) {
    for (int depth = 0; *open; open++) {
        depth += (*open == '(') - (*open == ')');
        if (depth == 0) break;
    }
    return open;
}

/* Each is a constraint and then an expression in parentheses. */
static int find_operands(span text, span *operands) {
    int count = 0;
    for (const char *at = text.start; at < text.end && count < MOST_OPERANDS; at++) {
        if (*at != '(') continue;
        operands[count] = (span){at, closing(at) + 1};
        at = operands[count++].end - 1;
    }
    return count;
}

static void write_call(span instruction, const span *operands, int count, sim_text *out) {
    const char *at = skip_spaces(instruction.start);
    sim_print(out, "ptx_");
    for (; at < instruction.end && !strchr(" ;", *at); at++) sim_append(out, *at == '.' ? "_" : at, 1);
    sim_print(out, "(");
    while (at < instruction.end) {
        char *after = NULL;
        const long number = *at == '%' ? strtol(at + 1, &after, 10) : count;
        if (number < count && after > at + 1) {
            sim_append(out, operands[number].start, (size_t)(operands[number].end - operands[number].start));
            at = after;
        } else {
            if (!strchr("{}[];", *at)) sim_append(out, at, 1);
            at++;
        }
    }
    sim_print(out, ")");
}

/* These give the end of what they have rewritten, or NULL if it does not start here. */
static const char *rewrite_asm(const char *start, sim_text *out) {
    if (strncmp(start, "asm", 3) != 0) return NULL;
    const char *open = skip_spaces(start + 3);
    if (strncmp(open, "volatile", 8) == 0) open = skip_spaces(open + 8);
    const char *quote = *open == '(' ? skip_spaces(open + 1) : "";
    const char *unquote = *quote == '"' ? strchr(quote + 1, '"') : NULL, *close = unquote ? closing(open) : "";
    if (!*close) return NULL;
    span operands[MOST_OPERANDS];
    write_call((span){quote + 1, unquote}, operands, find_operands((span){unquote, close}, operands), out);
    for (const char *at = start; at < close; at++)
        if (*at == '\n') sim_print(out, at[-1] == '\\' ? "\\\n" : "\n");
    return close + 1;
}

static const char *rewrite_dynamic_shared(const char *start, sim_text *out) {
    static const char words[] = "extern __shared__";
    const char *end = strncmp(start, words, strlen(words)) == 0 ? strchr(start, ';') : NULL;
    if (end)
        sim_print(out, "extern%.*s asm(\"sim_dynamic_shared\")", (int)(end - start - strlen(words)),
                  start + strlen(words));
    return end;
}

void sim_rewrite_assembly(const char *source, sim_text *out) {
    for (const char *at = source; *at;) {
        const char *end = rewrite_asm(at, out);
        if (!end) end = rewrite_dynamic_shared(at, out);
        if (!end) {
            for (end = at; isalnum((unsigned char)*end) || *end == '_';) end++;
            if (end == at) end++;
            sim_append(out, at, (size_t)(end - at));
        }
        at = end;
    }
}
