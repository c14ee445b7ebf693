#include "runtime/data/records.h"

int lks_filled_width(const lks_cells *cells) {
    int width = cells->count;
    while (width > 0 && cells->items[width - 1].size == 0) width--;
    return width;
}

static bool ends_cell(const lks_records *records, char byte) {
    return byte == '\n' || byte == records->separator;
}

static size_t skip_spaces(const char *text, size_t at) {
    while (text[at] == ' ') at++;
    return at;
}

static lks_span undouble_quotes(lks_arena *arena, lks_span inside) {
    if (!lks_span_has(inside, '"')) return inside;
    char *bytes = LKS_NEW(arena, char, inside.size);
    size_t size = 0;
    for (size_t at = 0; at < inside.size; at += inside.bytes[at] == '"' ? 2 : 1) bytes[size++] = inside.bytes[at];
    return (lks_span){bytes, size};
}

/* A cell counts as quoted only if it is so as a spreadsheet writes it, since corpora have bare quotes in their text.
 * Gives its size in `text`, or 0. The text ends in a newline, which stops every scan here. */
static size_t take_quoted(const lks_records *records, lks_span text, bool may_span, lks_span *cell) {
    const size_t start = skip_spaces(text.bytes, 0) + 1;
    if (!records->separator || text.bytes[start - 1] != '"') return 0;
    for (size_t at = start; at < text.size; at++) {
        if (!may_span && ends_cell(records, text.bytes[at])) return 0;
        if (text.bytes[at] != '"') continue;
        if (text.bytes[++at] == '"') continue;
        const size_t end = skip_spaces(text.bytes, at);
        if (!ends_cell(records, text.bytes[end])) return 0;
        *cell = undouble_quotes(records->reader->arena, (lks_span){text.bytes + start, at - 1 - start});
        return end;
    }
    return 0;
}

/* Gives the text of the row, with its newline. `may_span` lets quotes enclose separators and line ends. */
static lks_span split_row(const lks_records *records, lks_span text, bool may_span, lks_cells *cells) {
    cells->count = 0;
    for (lks_span rest = text;;) {
        lks_span cell = {rest.bytes, 0};
        /* A cell too many stays on its line, or each line could start a row that runs to the end of the file. */
        const bool has_place = records->width == 0 || cells->count < records->width;
        size_t size = take_quoted(records, rest, may_span && has_place, &cell);
        if (size == 0) {
            while (!ends_cell(records, rest.bytes[size])) size++;
            cell.size = size;
        }
        LKS_PUSH(records->reader->arena, *cells, lks_span_trim(cell));
        const bool is_last = rest.bytes[size] == '\n';
        rest = lks_span_after(rest, size + 1);
        if (is_last) return (lks_span){text.bytes, text.size - rest.size};
    }
}

static bool has_width(const lks_records *records, const lks_cells *cells) {
    return cells->count >= records->width && lks_filled_width(cells) <= records->width;
}

static int64_t count_lines(lks_span text) {
    int64_t lines = 0;
    for (; text.size > 0; lines++) lks_take_until(&text, '\n');
    return lines;
}

/* Whether each line of `row` would be a whole row if its quotes were text. */
static bool splits_into_rows(const lks_records *records, lks_span row) {
    lks_cells cells = {0};
    while (row.size > 0) {
        row = lks_span_after(row, split_row(records, row, false, &cells).size);
        if (!has_width(records, &cells) && lks_filled_width(&cells) > 0) return false;
    }
    return true;
}

bool lks_take_record(lks_records *records, lks_cells *cells) {
    while (records->rest.size > 0) {
        records->reader->line = records->lines_read + 1;
        lks_span row = split_row(records, records->rest, true, cells);
        if (!has_width(records, cells) && records->width > 0) row = split_row(records, records->rest, false, cells);
        const int64_t lines = count_lines(row);
        if (lines > 1 && records->width > 0 && splits_into_rows(records, row))
            lks_refuse(records->reader,
                       "the quotes in %s may enclose a line break or be text; if they are text, put "
                       "each such cell in quotes and double the quotes within it",
                       lks_span_quote(records->reader->arena, row));
        records->lines_read += lines;
        records->rest = lks_span_after(records->rest, row.size);
        if (lks_filled_width(cells) > 0) return true;
    }
    return false;
}
