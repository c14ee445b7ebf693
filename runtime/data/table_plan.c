#include "runtime/data/table_plan.h"

#include "runtime/data/number.h"
#include "support/text.h"

#include <inttypes.h>
#include <string.h>

/* Finding each name in a header takes time in the square of their number. */
enum { MOST_HEADINGS = 2048 };

typedef struct {
    lks_reader *reader;
    const lks_cells *first;
    bool is_header;
    bool *taken; /* for each column */
    lks_table_plan plan;
} planner;

static lks_span choices_of(const lks_want *want) {
    return lks_span_of(lks_want_key(want));
}

/* 0 unless the choice is a column's number. */
static int64_t number_of(lks_span choice) {
    lks_number number;
    return lks_parse_number(choice.bytes, choice.size, &number) && number.is_integer && number.integer > 0
               ? number.integer
               : 0;
}

/* A header that NumPy writes starts with "# ". */
static lks_span heading(const lks_cells *row, int at) {
    const lks_span cell = row->items[at];
    return at == 0 && lks_span_starts(cell, "#") ? lks_span_trim(lks_span_after(cell, 1)) : cell;
}

static bool is_listed(lks_span list, lks_span name) {
    for (lks_span rest = list; rest.size > 0;) {
        const lks_span choice = lks_span_trim(lks_take_until(&rest, ','));
        if (!number_of(choice) && lks_same_name(choice, name)) return true;
    }
    return false;
}

static bool is_chosen(const lks_want *want, lks_span name) {
    if (is_listed(choices_of(want), name)) return true;
    if (!want->column) return want->headings && is_listed(lks_span_of(want->headings), name);
    return !number_of(name) && lks_same_name(choices_of(want), name);
}

/* By any input, also one that another file feeds. */
static bool is_claimed(const lks_reader *reader, lks_span name) {
    for (int i = 0; i < reader->options->want_count; i++) {
        const lks_want *want = &reader->options->wants[i];
        if (want->has_rows && (is_chosen(want, name) || lks_same_name(lks_span_of(want->form.name), name))) return true;
    }
    return false;
}

bool lks_names_a_column(const lks_reader *reader, const lks_cells *row) {
    for (int at = 0; at < row->count; at++)
        if (is_claimed(reader, heading(row, at))) return true;
    return false;
}

static _Noreturn void refuse_columns(const planner *table, const char *problem) {
    lks_arena *arena = table->reader->arena;
    lks_text cells = {.arena = arena};
    for (int at = 0; at < table->plan.width; at++)
        lks_append(&cells, "%s%s", at ? ", " : "", lks_span_quote(arena, table->first->items[at]));
    const char *fix = table->is_header ? "choose with --column NAME=COLUMN, or add --no-header if this line is data"
                                       : "add a header with the inputs' names, or choose with --column NAME=NUMBER";
    if (table->plan.width == 1)
        fix = "put tabs between the columns, add --format csv, or choose with --column NAME=COLUMN";
    lks_refuse(table->reader, "%s; %s. The line has %d column%s: %s", problem, fix, table->plan.width,
               table->plan.width == 1 ? "" : "s", cells.chars);
}

/* -1 if there is none. An exact spelling wins over a loose one. */
static int find_column(const planner *table, lks_span name) {
    for (int loose = 0; table->is_header && loose <= 1; loose++) {
        int found = -1;
        for (int at = 0; at < table->plan.width; at++) {
            const lks_span cell = heading(table->first, at);
            if (!lks_same_name(cell, name) || (!loose && memcmp(cell.bytes, name.bytes, name.size) != 0)) continue;
            if (found >= 0)
                lks_refuse(table->reader,
                           "columns %d and %d are both named %s; rename one, or choose with --column NAME=NUMBER",
                           found + 1, at + 1, lks_span_quote(table->reader->arena, name));
            found = at;
        }
        if (found >= 0) return found;
    }
    return -1;
}

static void assign(planner *table, int input, int column) {
    LKS_PUSH(table->reader->arena, table->plan.sources[input], column);
    table->taken[column] = true;
}

static void assign_stated(planner *table, int input) {
    lks_arena *arena = table->reader->arena;
    const lks_want *want = table->reader->wants.items[input];
    const int whole = find_column(table, choices_of(want));
    if (whole >= 0) assign(table, input, whole);
    for (lks_span rest = choices_of(want); whole < 0 && want->column && rest.size > 0;) {
        const lks_span choice = lks_span_trim(lks_take_until(&rest, ','));
        int64_t column = find_column(table, choice);
        if (column < 0) column = number_of(choice) - 1;
        if (column < 0 || column >= table->first->count)
            refuse_columns(table, lks_format(arena, "there is no column %s for '%s' (numbers start at 1)",
                                             lks_span_quote(arena, choice), want->form.name));
        if (column >= table->plan.width) table->plan.width = (int)column + 1;
        assign(table, input, (int)column);
    }
}

/* A header with none of them has other names for the same things, but one with only some is a slip. */
static void assign_remembered(planner *table, int input) {
    const lks_want *want = table->reader->wants.items[input];
    if (!want->headings || table->plan.sources[input].count > 0) return;
    lks_span missing = {0};
    for (lks_span rest = lks_span_of(want->headings); rest.size > 0;) {
        const lks_span name = lks_take_until(&rest, ',');
        const int column = find_column(table, name);
        if (column >= 0) assign(table, input, column);
        if (column < 0 && !missing.bytes) missing = name;
    }
    if (missing.bytes && table->plan.sources[input].count > 0)
        refuse_columns(table, lks_format(table->reader->arena, "there is no column %s, which '%s' had before",
                                         lks_span_quote(table->reader->arena, missing), want->form.name));
}

/* NULL unless they would find the same columns again. */
static const char *list_headings(const planner *table, const lks_positions *sources) {
    lks_text list = {.arena = table->reader->arena};
    if (!table->is_header || sources->count > MOST_HEADINGS) return NULL;
    for (int i = 0; i < sources->count; i++) {
        const lks_span name = heading(table->first, sources->items[i]);
        lks_number number;
        if (name.size == 0 || lks_span_has(name, ',') || lks_parse_number(name.bytes, name.size, &number)) return NULL;
        for (int at = 0; at < table->first->count; at++)
            if (at != sources->items[i] && lks_same_name(heading(table->first, at), name)) return NULL;
        lks_append(&list, "%s%.*s", i ? "," : "", (int)name.size, name.bytes);
    }
    return list.chars;
}

static bool lacks_columns(const planner *table, int input) {
    return table->plan.sources[input].count == 0 &&
           (!table->reader->wants.items[input]->optional || table->reader->options->only);
}

/* The columns that an input fills with one value in each, or -1 if any number will do. */
static int64_t natural_width(const lks_want *want) {
    if (want->form.layout != LKS_DENSE) return 1;
    for (int axis = 1; axis < want->form.rank; axis++)
        if (want->form.shape[axis] < 0) return -1;
    return lks_array_unit(&want->form);
}

typedef struct {
    int inputs, elastic; /* those that lack columns, and those of them whose width is free */
    int64_t columns;     /* that they need, with one for each elastic input */
    const char *names;
} shortfall;

static shortfall find_shortfall(const planner *table) {
    shortfall need = {.names = ""};
    for (int input = 0; input < table->reader->wants.count; input++) {
        if (!lacks_columns(table, input)) continue;
        const lks_want *want = table->reader->wants.items[input];
        need.names =
            lks_format(table->reader->arena, "%s%s'%s'", need.names, need.inputs++ ? ", " : "", want->form.name);
        need.elastic += natural_width(want) < 0;
        need.columns += natural_width(want) < 0 ? 1 : natural_width(want);
    }
    return need;
}

static int count_left(const planner *table) {
    int left = 0;
    for (int at = 0; at < table->plan.width; at++) left += !table->taken[at];
    return left;
}

/* Deals the columns that are left, in order, to the inputs that lack any: one for each value, or one for each input. */
static void assign_rest(planner *table, shortfall need) {
    /* A first row of data may end in empty cells that count. */
    while (!table->is_header && table->plan.width < table->first->count && count_left(table) < need.columns)
        table->plan.width++;
    const int left = count_left(table);
    if (left != need.inputs && left != need.columns && (need.elastic != 1 || left < need.columns))
        refuse_columns(table,
                       lks_format(table->reader->arena,
                                  "no column is named %s, which would need %" PRId64 " of the others, and there are %d",
                                  need.names, need.columns, left));
    for (int input = 0, at = 0; input < table->reader->wants.count; input++) {
        if (!lacks_columns(table, input)) continue;
        int64_t count = left == need.inputs ? 1 : natural_width(table->reader->wants.items[input]);
        if (count < 0) count = left - need.columns + 1;
        for (; count > 0; at++) {
            if (table->taken[at]) continue;
            assign(table, input, at);
            count--;
        }
    }
}

lks_table_plan lks_plan_table(lks_reader *reader, const lks_cells *first, bool is_header) {
    planner table = {
        .reader = reader, .first = first, .is_header = is_header, .taken = LKS_NEW(reader->arena, bool, first->count)};
    table.plan = (lks_table_plan){lks_filled_width(first), LKS_NEW(reader->arena, lks_positions, reader->wants.count),
                                  LKS_NEW(reader->arena, const char *, reader->wants.count)};
    for (int input = 0; input < reader->wants.count; input++) {
        assign_stated(&table, input);
        assign_remembered(&table, input);
    }
    /* A column without a name is a row index, as pandas writes one. */
    for (int at = 0; is_header && at < table.plan.width; at++)
        table.taken[at] |= first->items[at].size == 0 || is_claimed(reader, heading(first, at));
    const shortfall need = find_shortfall(&table);
    /* Where a header has some of the names, its order says nothing about the rest. */
    if (need.inputs > 1 && is_header && lks_names_a_column(reader, first))
        refuse_columns(&table, lks_format(reader->arena, "no columns are named %s", need.names));
    if (need.inputs > 0) assign_rest(&table, need);
    for (int input = 0; input < reader->wants.count; input++)
        table.plan.headings[input] = list_headings(&table, &table.plan.sources[input]);
    return table.plan;
}
