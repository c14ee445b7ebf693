#include "api/plan.h"

#include "data/json.h"
#include "support/escape.h"

#include <math.h>
#include <string.h>

static const char *const streams[] = {"compute", "exchange", "upload"};

/* As "gpt2.mir:15 gradient of block0.up". */
static const char *source_of(lks_arena *arena, const lks_location *where) {
    const lks_location *user = lks_user_location(where);
    if (!user) return "";
    const char *slash = strrchr(user->source->path, '/'), *owner = lks_owner_text(arena, where);
    return lks_plain_text(arena, lks_format(arena, "%s:%d%s%s", slash ? slash + 1 : user->source->path, user->line,
                                            *owner ? " " : "", owner));
}

static void print_event(lks_text *text, const lks_timeline_event *event) {
    const bool is_exposed = event->stream == LKS_STREAM_EXCHANGE && !event->overlapped;
    lks_append(text, "%9.3f %9.1f %5.0f  %-8s  %-10s %9.2f %9.2f  %s%s", 1e3 * event->begin, 1e6 * event->seconds,
               event->times, streams[event->stream], event->kind, event->bytes / 1e6, event->flops / 1e9, event->what,
               is_exposed ? " (not overlapped)" : "");
    const char *source = source_of(text->arena, event->where);
    lks_append(text, "%s%s%s%s\n", *event->shape ? "; " : "", event->shape, *source ? "; " : "", source);
}

void lks_print_timeline(lks_text *text, const lks_timeline *timeline, const lks_card_rates *card) {
    lks_append(text, "# plan for one %s; the times are estimates, not measurements\n", card->name);
    lks_append(text, "%9s %9s %5s  %-8s  %-10s %9s %9s  what\n", "at ms", "us", "times", "stream", "kind", "MB",
               "GFLOP");
    for (int i = 0; i < timeline->events.count; i++) print_event(text, &timeline->events.items[i]);
    lks_append(text, "\n%.0f launches move %.3f GB and make %.3f TFLOP; collectives give %.3f GB\n", timeline->launches,
               timeline->bytes / 1e9, timeline->flops / 1e12, timeline->exchanged_bytes / 1e9);
    lks_append(text, "memory: an arena of %.3f GB, and %.3f GB of variables\n", (double)timeline->arena_bytes / 1e9,
               (double)timeline->variable_bytes / 1e9);
    lks_append(text, "estimate: %.3f ms, of which %.3f wait for collectives\n", 1e3 * timeline->seconds,
               1e3 * timeline->waiting_seconds);
}

/* Loops can make a count too large for JSON's integers. */
static json_int_t whole(double count) {
    return (json_int_t)fmin(count, 0x1p62);
}

static json_t *event_json(const lks_timeline_event *event, const char *source) {
    json_t *overlapped = event->stream == LKS_STREAM_EXCHANGE ? json_boolean(event->overlapped) : NULL;
    return json_pack("{ss ss ss ss ss sI si sI sI sf sf so*}", "kind", event->kind, "stream", streams[event->stream],
                     "what", event->what, "shape", event->shape, "source", source, "times", whole(event->times),
                     "launches", event->launches, "bytes", whole(event->bytes), "flops", whole(event->flops),
                     "begin_ms", 1e3 * event->begin, "estimate_ms", 1e3 * event->seconds, "overlapped", overlapped);
}

char *lks_timeline_json(lks_arena *arena, const lks_timeline *timeline, const lks_card_rates *card) {
    const char **sources = LKS_NEW(arena, const char *, timeline->events.count);
    for (int i = 0; i < timeline->events.count; i++) sources[i] = source_of(arena, timeline->events.items[i].where);
    json_t *events = json_array();
    bool complete = true;
    for (int i = 0; i < timeline->events.count && complete; i++)
        complete = json_array_append_new(events, event_json(&timeline->events.items[i], sources[i])) == 0;
    json_t *plan = json_pack(
        "{ss sI sI sI sI sI sI sf sf so}", "card", card->name, "launches", whole(timeline->launches), "bytes",
        whole(timeline->bytes), "flops", whole(timeline->flops), "exchanged_bytes", whole(timeline->exchanged_bytes),
        "arena_bytes", (json_int_t)timeline->arena_bytes, "variable_bytes", (json_int_t)timeline->variable_bytes,
        "estimate_ms", 1e3 * timeline->seconds, "waiting_ms", 1e3 * timeline->waiting_seconds, "events", events);
    char *text = complete ? lks_dump_json(plan, JSON_INDENT(2) | JSON_REAL_PRECISION(7)) : NULL;
    json_decref(plan);
    return text;
}
