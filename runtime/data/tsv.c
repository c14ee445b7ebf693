/* Tab-separated text, and plain lines as the case of one column. */
#include "runtime/data/column.h"
#include "runtime/data/formats.h"
#include "runtime/data/table.h"
#include "support/file.h"

enum { MOST_TITLE_ROWS = 10 };

/* Takes the header into `first`, after any title rows of one cell above it. Without a header, `first` gets the first
 * row, which is left to be read. */
static bool take_header(lks_records *records, lks_cells *first) {
    lks_reader *reader = records->reader;
    const lks_records start = *records;
    for (int row = 0;
         reader->options->header != LKS_HEADER_ABSENT && row <= MOST_TITLE_ROWS && lks_take_record(records, first);
         row++) {
        const bool is_wide = lks_filled_width(first) > 1;
        if ((row == 0 || is_wide) && lks_names_a_column(reader, first)) return true;
        if (is_wide) break;
    }
    *records = start;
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
    const char *fix = "put a tab before each cell but the first, even if it is empty";
    if (width > records->width)
        fix = records->width == 1 ? "if each line is one text, tabs and all, add --format lines"
                                  : "put a cell that holds a tab in quotes";
    lks_refuse(records->reader, "the row that starts %s has %d cell%s, and the first has %d; %s",
               lks_span_quote(records->reader->arena, cells->items[0]), width, width == 1 ? "" : "s", records->width,
               fix);
}

static void add_row(lks_column *column, const lks_positions *sources, const lks_cells *cells) {
    for (int i = 0; i < sources->count; i++) {
        const lks_span cell = cells->items[sources->items[i]];
        if (sources->count > 1 && column->array.layout == LKS_DENSE)
            lks_column_add_text(column, cell);
        else
            lks_column_add_cell(column, cell);
    }
    lks_column_end_row(column, NULL, 0);
}

static void refuse_commas(lks_reader *reader, const lks_cells *first) {
    if (first->count > 1) return;
    const bool is_csv = lks_has_extension(reader->path, ".csv") || lks_has_extension(reader->path, ".csv.gz");
    for (const char *separator = ",;"; *separator; separator++) {
        lks_cells pieces = {0};
        for (lks_span rest = first->items[0]; rest.size > 0;)
            LKS_PUSH(reader->arena, pieces, lks_span_trim(lks_take_until(&rest, *separator)));
        if (pieces.count > 1 && !reader->options->format && (is_csv || lks_names_a_column(reader, &pieces)))
            lks_refuse(reader,
                       "the columns have '%c' between them, and only tabs are read; save the table as "
                       "tab-separated text, or add --format lines if each line is one text",
                       *separator);
    }
}

static void read_table(lks_records records) {
    lks_reader *reader = records.reader;
    lks_cells first = {0}, cells = {0};
    const bool has_header = take_header(&records, &first);
    refuse_commas(reader, &first);
    const lks_table_plan plan = lks_plan_table(reader, &first, has_header);
    records.width = plan.width;
    lks_column *columns = LKS_NEW(reader->arena, lks_column, reader->wants.count);
    for (int i = 0; i < reader->wants.count; i++) columns[i] = lks_column_start(reader, reader->wants.items[i]);
    for (bool may_be_header = !has_header; lks_take_record(&records, &cells); may_be_header = false) {
        if (has_header && repeats_header(&first, &cells)) continue;
        check_width(&records, &cells);
        for (int i = 0; i < reader->wants.count; i++) {
            columns[i].hint = may_be_header ? ". If this line is a header, add --header or --column NAME=COLUMN" : "";
            if (plan.sources[i].count > 0) add_row(&columns[i], &plan.sources[i], &cells);
        }
    }
    for (int i = 0; i < reader->wants.count; i++)
        if (plan.sources[i].count > 0) lks_column_finish(&columns[i]);
}

void lks_read_lines(lks_reader *reader, lks_span text) {
    read_table((lks_records){.reader = reader, .rest = text});
}

void lks_read_tsv(lks_reader *reader, lks_span text) {
    read_table((lks_records){.reader = reader, .rest = text, .separator = '\t'});
}
