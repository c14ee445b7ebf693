/* lockstep summary. */
#include "print.h"
#include "session.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MOST_COLUMNS = 8, CELL_BYTES = 256 };

/* Each row is given twice: first to measure the columns, then to print. */
typedef struct table {
    int text_columns, columns; /* the rest hold numbers */
    int widths[MOST_COLUMNS];
    int column;
    bool printing;
} table;

PRINTF(2) static void cell(table *t, const char *format, ...) {
    char text[CELL_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    int width = 0;
    const plain_text shown = plain(text);
    for (const char *at = shown.text; *at; at++) width += (*at & 0xC0) != 0x80;
    if (width > t->widths[t->column]) t->widths[t->column] = width;
    const int spare = t->widths[t->column] - width, before = t->column < t->text_columns ? 0 : spare;
    if (t->printing) printf("  %*s%s%*s", before, "", shown.text, spare - before, "");
    t->column = (t->column + 1) % t->columns;
    if (t->printing && t->column == 0) putchar('\n');
}

static void type_cell(table *t, const json_t *tensor) {
    const json_t *shape = json_object_get(tensor, "shape");
    char sizes[CELL_BYTES] = "";
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        const size_t used = strlen(sizes);
        snprintf(sizes + used, sizeof sizes - used, "%s%.0f", axis ? ", " : "[",
                 json_number_value(json_array_get(shape, axis)));
    }
    cell(t, "%s%s%s", text_at(tensor, "dtype"), sizes, *sizes ? "]" : "");
}

static void amount_cell(table *t, double amount, label text) {
    cell(t, "%s", amount > 0 ? text.text : "-");
}

static void variable_rows(table *t, const json_t *variables) {
    static const char *const headings[] = {"variable", "kind", "type", "elements"};
    for (int i = 0; i < COUNT(headings); i++) cell(t, "%s", headings[i]);
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const json_t *variable = json_array_get(variables, i);
        cell(t, "%s", text_at(variable, "name"));
        cell(t, "%s", json_is_true(json_object_get(variable, "trained")) ? "param" : "state");
        type_cell(t, variable);
        cell(t, "%s", with_commas((int64_t)number_at(variable, "elements")).text);
    }
}

static void layer_rows(table *t, const json_t *layers) {
    static const char *const headings[] = {"layer", "function", "output", "parameters", "state", "work", "memory"};
    for (int i = 0; i < COUNT(headings); i++) cell(t, "%s", headings[i]);
    double totals[4] = {0};
    for (size_t i = 0; i <= json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const double own[] = {number_at(layer, "parameters"), number_at(layer, "state"), number_at(layer, "flops"),
                              number_at(layer, "variable_bytes") + number_at(layer, "output_bytes")};
        const double *amounts = layer ? own : totals;
        const bool named = json_is_string(json_object_get(layer, "name"));
        for (int k = 0; k < COUNT(own); k++) totals[k] += own[k];
        if (layer && !named && own[2] + own[3] == 0) continue;
        cell(t, "%s", named ? text_at(layer, "name") : layer ? "(other ops)" : "total");
        cell(t, "%s", text_at(layer, "function"));
        cell(t, "%s", text_at(layer, "output"));
        for (int k = 0; k < 2; k++) amount_cell(t, amounts[k], with_commas((int64_t)amounts[k]));
        amount_cell(t, amounts[2], in_units(amounts[2], "FLOP"));
        amount_cell(t, amounts[3], in_bytes(amounts[3]));
    }
}

static void print_table(table t, void (*rows)(table *, const json_t *), const json_t *items) {
    rows(&t, items);
    t.printing = true;
    rows(&t, items);
}

static void print_totals(const json_t *variables) {
    double elements[2] = {0}, bytes[2] = {0}; /* by whether they are trained */
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const json_t *variable = json_array_get(variables, i);
        const bool trained = json_is_true(json_object_get(variable, "trained"));
        elements[trained] += number_at(variable, "elements");
        bytes[trained] += number_at(variable, "bytes");
    }
    printf("parameters: %s (%s); state: %s (%s)\n", with_commas((int64_t)elements[true]).text,
           in_bytes(bytes[true]).text, with_commas((int64_t)elements[false]).text, in_bytes(bytes[false]).text);
}

static void print_step(const json_t *step) {
    const json_t *inputs = json_object_get(step, "inputs"), *outputs = json_object_get(step, "outputs");
    printf("step %s(", plain_at(step, "name").text);
    for (size_t i = 0; i < json_array_size(inputs); i++)
        printf("%s%s: %s", i ? ", " : "", plain_at(json_array_get(inputs, i), "name").text,
               plain_at(json_array_get(inputs, i), "type").text);
    putchar(')');
    for (size_t i = 0; i < json_array_size(outputs); i++)
        printf("%s%s", i ? ", " : " returns ", plain(json_string_value(json_array_get(outputs, i))).text);
    printf("\n  ");
    if (number_at(step, "capacity") > 0) printf("at batch %.0f: ", number_at(step, "capacity"));
    printf("%s", in_units(number_at(step, "flops"), "FLOP").text);
    if (json_object_get(step, "kernels"))
        printf(", %s of working memory; kernels: %.0f, collectives: %.0f",
               in_bytes(number_at(step, "arena_bytes")).text, number_at(step, "kernels"),
               number_at(step, "collectives"));
    printf("\n\n");
    if (json_array_size(json_object_get(step, "layers")) < 2) return;
    print_table((table){.text_columns = 3, .columns = 7}, layer_rows, json_object_get(step, "layers"));
    putchar('\n');
}

lks_status command_summary(session *s) {
    TRY(open_and_bind(s));
    TRY(describe_model(s));
    const json_t *steps = json_object_get(s->description, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const char *name = text_at(json_array_get(steps, i), "name");
        if (!s->step || strcmp(s->step, name) == 0)
            TRY(lks_model_prepare(s->model, name, NULL, s->args.options[TO_SIZE], s->err));
    }
    TRY(describe_model(s));
    if (s->json) {
        print_json(s->description);
        return LKS_OK;
    }
    steps = json_object_get(s->description, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (json_object_get(json_array_get(steps, i), "flops")) print_step(json_array_get(steps, i));
    const json_t *variables = json_object_get(s->description, "variables");
    if (flag_value(&s->args, "--variables") && json_array_size(variables) > 0) {
        print_table((table){.text_columns = 3, .columns = 4}, variable_rows, variables);
        putchar('\n');
    }
    print_totals(variables);
    return LKS_OK;
}
