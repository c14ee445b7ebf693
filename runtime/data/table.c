/* Text with tabs, semicolons or commas between its cells, and plain lines as the case of one column. */
#include "runtime/data/column.h"
#include "runtime/data/formats.h"
#include "runtime/data/table_plan.h"

enum { MOST_TITLE_ROWS = 10 };

/* Takes a row that names a column, after any title rows of one cell above it. If there is none, takes nothing. */
static bool take_named_header(lks_records *records, lks_cells *header) {
    if (records->reader->options->header == LKS_HEADER_ABSENT) return false;
    const lks_records start = *records;
    for (int row = 0; row <= MOST_TITLE_ROWS && lks_take_record(records, header); row++) {
        const bool is_wide = lks_filled_width(header) > 1;
        if ((row == 0 || is_wide) && lks_names_a_column(records->reader, header)) return true;
        if (is_wide) break;
    }
    *records = start;
    return false;
}

/* Without a header, `first` gets the first row, which is left to be read. */
static bool take_header(lks_records *records, lks_cells *first) {
    lks_reader *reader = records->reader;
    if (take_named_header(records, first)) return true;
    const lks_records start = *records;
    if (!lks_take_record(records, first)) {
        reader->line = 0;
        lks_refuse(reader, "the file has no rows of data");
    }
    if (reader->options->header == LKS_HEADER_PRESENT) return true;
    *records = start;
    return false;
}

/* Files that were joined with `cat` repeat their header. */
static bool repeats_header(const lks_cells *header, const lks_cells *cells) {
    const int width = lks_filled_width(header);
    if (width < 2 || width != lks_filled_width(cells)) return false;
    for (int at = 0; at < width; at++)
        if (!lks_same_name(header->items[at], cells->items[at])) return false;
    return true;
}

static void check_width(const lks_records *records, const lks_cells *cells) {
    const int width = cells->count < records->width ? cells->count : lks_filled_width(cells);
    if (cells->count >= records->width && width <= records->width) return;
    const char *fix = "give every row all its cells, even empty ones";
    if (width > records->width)
        fix = records->width == 1 ? "if each line is one text, add --format lines"
                                  : "put a cell that holds the separator in quotes";
    lks_refuse(records->reader, "the row that starts %s has %d cell%s, and the first has %d; %s",
               lks_span_quote(records->reader->arena, cells->items[0]), width, width == 1 ? "" : "s", records->width,
               fix);
}

static bool has_one_value_a_cell(const lks_want *want, const lks_positions *sources) {
    return lks_holds_one_value(&want->form) || (sources->count > 1 && want->form.layout == LKS_DENSE);
}

/* The first number that leaves no doubt decides for the whole table. */
static bool has_decimal_commas(lks_records records, const lks_table_plan *plan) {
    const lks_reader *reader = records.reader;
    if (!lks_span_has(records.rest, records.separator == ',' ? '"' : ',')) return false;
    for (lks_cells cells = {0}; lks_take_record(&records, &cells) && cells.count >= plan->width;) {
        for (int input = 0; input < reader->wants.count; input++) {
            const lks_want *want = reader->wants.items[input];
            const lks_positions *sources = &plan->sources[input];
            if (want->form.is_text || !has_one_value_a_cell(want, sources)) continue;
            for (int i = 0; i < sources->count; i++) {
                const lks_span cell = cells.items[sources->items[i]];
                if (lks_span_has(cell, '.')) return false;
                if (lks_has_sure_decimal_comma(cell.bytes, cell.size)) return true;
            }
        }
    }
    return false;
}

static void add_row(lks_column *column, const lks_positions *sources, const lks_cells *cells) {
    for (int i = 0; i < sources->count; i++) {
        column->reader->column = sources->items[i] + 1;
        if (has_one_value_a_cell(&column->want, sources))
            lks_column_add_text(column, cells->items[sources->items[i]]);
        else
            lks_column_add_cell(column, cells->items[sources->items[i]]);
    }
    column->reader->column = 0;
    lks_column_end_row(column, NULL, 0);
}

static void read_table(lks_records records) {
    lks_reader *reader = records.reader;
    lks_cells first = {0}, cells = {0};
    const bool has_header = take_header(&records, &first);
    const lks_table_plan plan = lks_plan_table(reader, &first, has_header);
    records.width = plan.width;
    lks_column *columns = LKS_NEW(reader->arena, lks_column, reader->wants.count);
    const bool commas = has_decimal_commas(records, &plan);
    for (int i = 0; i < reader->wants.count; i++) {
        columns[i] = lks_column_start(reader, reader->wants.items[i]);
        columns[i].array.headings = plan.headings[i];
        if (commas && has_one_value_a_cell(&columns[i].want, &plan.sources[i])) columns[i].decimal_mark = ',';
    }
    for (bool may_be_header = !has_header; lks_take_record(&records, &cells); may_be_header = false) {
        if (has_header && repeats_header(&first, &cells)) continue;
        check_width(&records, &cells);
        for (int i = 0; i < reader->wants.count; i++) {
            columns[i].hint = may_be_header ? ". If this line is a header, add --header or --column NAME=COLUMN" : "";
            if (plan.sources[i].count > 0) add_row(&columns[i], &plan.sources[i], &cells);
        }
    }
    bool may_have_header = !has_header && reader->options->header == LKS_HEADER_DETECT;
    for (int i = 0; i < reader->wants.count; i++)
        may_have_header &= columns[i].array.is_text || plan.sources[i].count == 0;
    for (int i = 0; i < reader->wants.count; i++) {
        if (may_have_header) lks_column_doubt_header(&columns[i]);
        if (plan.sources[i].count > 0) lks_column_finish(&columns[i]);
    }
}

void lks_read_lines(lks_reader *reader, lks_span text) {
    read_table((lks_records){.reader = reader, .rest = text});
}

/* The one of `separators` that gives a header of several columns, or '\0'. */
static char separator_of_header(lks_reader *reader, lks_span text, const char *separators) {
    for (lks_cells cells = {0}; *separators; separators++) {
        lks_records records = {.reader = reader, .rest = text, .separator = *separators};
        if (take_named_header(&records, &cells) && cells.count > 1) return *separators;
    }
    return '\0';
}

/* Excel takes a first line such as "sep=;" for the separator, so exporters write one. */
static bool read_as_declared(lks_reader *reader, lks_span text) {
    static const char declaration[] = "sep=";
    const lks_span line = lks_take_until(&text, '\n');
    if (line.size != sizeof declaration || !lks_span_starts(line, declaration)) return false;
    const char separator = line.bytes[line.size - 1];
    if (!lks_span_has(lks_span_of("\t;,|"), separator)) return false;
    read_table((lks_records){.reader = reader, .rest = text, .separator = separator, .lines_read = 1});
    return true;
}

void lks_read_csv(lks_reader *reader, lks_span text) {
    if (read_as_declared(reader, text)) return;
    /* A comma comes last, since it may be a decimal mark beside the others. */
    static const char separators[] = "\t;,";
    char separator = separator_of_header(reader, text, separators);
    lks_cells first = {0};
    for (const char *next = separators; !separator; next++) {
        lks_records records = {.reader = reader, .rest = text, .separator = *next};
        if (!next[1] || (lks_take_record(&records, &first) && first.count > 1)) separator = *next;
    }
    read_table((lks_records){.reader = reader, .rest = text, .separator = separator});
}

/* Prose has commas too, so here only a header can show that they part columns. */
static void read_unless_header_differs(lks_reader *reader, lks_span text, char usual) {
    if (read_as_declared(reader, text)) return;
    lks_records records = {.reader = reader, .rest = text};
    if (!lks_span_has(text, '\t')) records.separator = separator_of_header(reader, text, ";,");
    if (!records.separator) records.separator = usual;
    read_table(records);
}

void lks_read_tsv(lks_reader *reader, lks_span text) {
    read_unless_header_differs(reader, text, '\t');
}

void lks_read_any_table(lks_reader *reader, lks_span text) {
    read_unless_header_differs(reader, text, lks_span_has(text, '\t') ? '\t' : '\0');
}
