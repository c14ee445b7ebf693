/* Tensors to and from files. */
#include "model/inputs/inputs.h"

#include "api/text_options.h"
#include "data/formats/folder.h"
#include "model/inputs/headings.h"
#include "model/inputs/tokenization.h"
#include "model/inputs/windows.h"
#include "support/c_locale.h"
#include "support/encoding.h"
#include "support/file.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static lks_status parse_split(const char *value, lks_split *split, lks_error *err) {
    int choice = 0;
    const lks_option option = lks_split_option(&choice);
    LKS_TRY(lks_parse_option(&option, value, err));
    *split = (lks_split)choice;
    return LKS_OK;
}

/* Options of the form NAME=VALUE must name an input of some step. */
static lks_status check_named_options(const lks_model *model, const lks_entry *entry, const char *const *options,
                                      const char *option, bool needs_name, lks_error *err) {
    const char *value = NULL;
    for (int at = 0; (value = lks_next_option(options, option, &at));) {
        const char *equals = strchr(value, '=');
        if (!equals && needs_name)
            return lks_refuse_option(err, option, "takes an input's name and a value, such as x=%s, not '%s'", value,
                                     value);
        if (!equals) continue;
        char name[256];
        snprintf(name, sizeof name, "%.*s", (int)(equals - value), value);
        LKS_TRY(lks_check_known(model, entry, name, err));
    }
    return LKS_OK;
}

static lks_status make_want(const lks_model *model, const lks_port *port, const char *const *options, lks_want *want,
                            lks_error *err) {
    *want = port->want;
    want->classes = lks_classes_of(&model->classes, want->form.name);
    want->split = lks_split_of(model, want->form.name);
    for (int axis = 0; axis < want->form.rank; axis++)
        if (port->dims[axis] != LKS_UNBOUND) want->form.shape[axis] = model->dims.items[port->dims[axis]].given;
    const char *value = NULL;
    for (int at = 0; (value = lks_next_option(options, "column", &at));)
        if (lks_value_for(value, want->form.name)) want->column = lks_value_for(value, want->form.name);
    for (int at = 0; (value = lks_next_option(options, "split", &at));) {
        const char *way = strchr(value, '=') ? lks_value_for(value, want->form.name) : value;
        if (way) LKS_TRY(parse_split(way, &want->split, err));
    }
    return LKS_OK;
}

typedef struct reading {
    lks_data *data;
    lks_model *model;
    lks_entry *entry; /* NULL without a model */
    const char *const *options;
    lks_read_options how;
    lks_want *wants;
    const char *name; /* from the options, or NULL */
    bool append;
    int sharding;
    const lks_dataset *noted; /* the last file that had notes */
} reading;

static bool lacks_rows(const reading *r) {
    for (int i = 0; i < r->entry->port_count; i++) {
        const lks_want *want = &r->entry->ports[i].want;
        if (want->has_rows && !want->optional && !lks_data_item(r->data, want->form.name)) return true;
    }
    return false;
}

/* A file supplies the inputs that have no rows yet. Once all have some, it goes on where the file before it ended. */
static bool is_open(const reading *r, const lks_port *port) {
    const lks_item *held = lks_data_item(r->data, port->want.form.name);
    if (!held) return true;
    if (r->how.only) return strcmp(r->how.only, held->name) == 0;
    return r->append && port->want.has_rows && held->file && held->file == r->data->last_file && !lacks_rows(r);
}

static bool starts_like(const char *text, const char *start) {
    locale_t before = lks_enter_c_locale();
    const bool alike = strncasecmp(text, start, strlen(start)) == 0;
    lks_leave_c_locale(before);
    return alike;
}

/* The input for which a file such as x.npy or x-007.npy is named, or NULL. */
static const char *input_of_file(const lks_model *model, const char *path) {
    if (!lks_has_extension(path, ".npy") && !lks_has_extension(path, ".npy.gz")) return NULL;
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path, *best = NULL;
    for (int s = 0; s < model->entries.count; s++) {
        for (int i = 0; i < model->entries.items[s].port_count; i++) {
            const char *name = model->entries.items[s].ports[i].want.form.name;
            if (!starts_like(base, name) || (best && strlen(name) < strlen(best))) continue;
            const char *rest = base + strlen(name);
            rest += strspn(rest, "0123456789-_.");
            const bool is_better = !best || strlen(name) > strlen(best) || strncmp(base, name, strlen(name)) == 0;
            if (rest[-1] == '.' && starts_like(rest, "npy") && is_better) best = name;
        }
    }
    return best;
}

static lks_status add_want(const reading *r, const lks_port *port, lks_want *want, lks_error *err) {
    LKS_TRY(make_want(r->model, port, r->options, want, err));
    const lks_item *held = lks_data_item(r->data, want->form.name);
    want->headings = held && held->array.headings ? held->array.headings : lks_headings_of(r->model, want->form.name);
    if (held && held->file == r->data->last_file && r->append && !r->how.only && !is_open(r, port) && want->has_rows)
        want->held_in = held->file;
    return LKS_OK;
}

static lks_status add_open_want(reading *r, const lks_port *port, lks_error *err) {
    lks_want *want = &r->wants[r->how.want_count++];
    const lks_feed *tokens = NULL;
    LKS_TRY(add_want(r, port, want, err));
    LKS_TRY(lks_find_token_feed(r->model, r->entry, port, &tokens, err));
    want->takes_ids = tokens != NULL;
    want->takes_documents = lks_wants_token_windows(tokens);
    return LKS_OK;
}

static lks_status list_wants(reading *r, lks_error *err) {
    LKS_TRY(check_named_options(r->model, r->entry, r->options, "column", true, err));
    LKS_TRY(check_named_options(r->model, r->entry, r->options, "split", false, err));
    if (r->how.only) LKS_TRY(lks_check_known(r->model, r->entry, r->how.only, err));
    free(r->wants);
    size_t ports = (size_t)r->entry->port_count;
    for (int s = 0; s < r->model->entries.count; s++) ports += (size_t)r->model->entries.items[s].port_count;
    r->how.want_count = r->how.other_count = 0;
    r->how.wants = r->wants = calloc(ports + 1, sizeof *r->wants);
    if (!r->wants) return lks_no_memory(err);
    for (int i = 0; i < r->entry->port_count; i++)
        if (is_open(r, &r->entry->ports[i])) LKS_TRY(add_open_want(r, &r->entry->ports[i], err));
    lks_want *others = r->wants + r->how.want_count;
    r->how.others = others;
    for (int s = 0; s < r->model->entries.count; s++)
        for (int i = 0; i < r->model->entries.items[s].port_count; i++)
            LKS_TRY(add_want(r, &r->model->entries.items[s].ports[i], &others[r->how.other_count++], err));
    return LKS_OK;
}

/* The input of that name in the step, else in any other. */
static const lks_port *find_any_port(const reading *r, const char *name) {
    const lks_port *port = r->entry ? lks_find_port(r->entry, name) : NULL;
    for (int s = 0; r->entry && !port && s < r->model->entries.count; s++)
        port = lks_find_port(&r->model->entries.items[s], name);
    return port;
}

static lks_status fit_array(const reading *r, lks_backing *backing, lks_array *array, lks_error *err) {
    const lks_item *held = lks_data_item(r->data, array->name);
    const lks_port *any = find_any_port(r, array->name);
    if (held && !(r->append && r->entry && held->file && (!any || any->want.has_rows)))
        return lks_fail(err, LKS_INVALID, "'%s' is given twice%s%s", array->name, held->file ? ", here and in " : "",
                        held->file ? held->file : "");
    const lks_port *port = r->entry ? lks_find_port(r->entry, array->name) : NULL;
    if (!port) return LKS_OK;
    /* An option gives a named dimension its size only where the array can't. */
    lks_want want = port->want;
    LKS_TRY(make_want(r->model, port, r->options, &want, err));
    if (want.form.layout == LKS_DENSE) want.form = port->want.form;
    const lks_feed *tokens = NULL;
    LKS_TRY(lks_find_token_feed(r->model, r->entry, port, &tokens, err));
    if (tokens && lks_could_be_ids(array))
        want.form = (lks_array){want.form.name, LKS_RAGGED, .dtype = LKS_I32, .rank = 2, .shape = {-1, -1}};
    LKS_TRY(lks_dataset_fit(&backing->set, &want, array, err));
    if (!array->is_text || !lks_wants_token_windows(tokens)) return LKS_OK;
    return lks_cut_into_windows(r->model, tokens, r->how.window_stride, &backing->set, array, err);
}

static bool went_by_position(const reading *r, const lks_array *array) {
    for (const lks_want *want = r->wants; array->headings && want < r->wants + r->how.want_count; want++)
        if (strcmp(want->form.name, array->name) == 0)
            return !want->column && !want->headings &&
                   !lks_same_name(lks_span_of(array->headings), lks_span_of(array->name));
    return false;
}

static lks_status add_array(const reading *r, const lks_array *array, const char *file, lks_error *err) {
    lks_item *held = lks_data_item(r->data, array->name);
    if (!held) {
        LKS_TRY(lks_data_show(r->data, array, file, err));
        lks_data_item(r->data, array->name)->by_position = went_by_position(r, array);
        return LKS_OK;
    }
    /* What no step takes need not have rows, or the same shape in each file. */
    return find_any_port(r, array->name) ? lks_item_append(held, array, file, err) : LKS_OK;
}

/* Each input's files are dealt out in turn, so x-003.npy and y-003.npy go to one worker. What has no rows goes to all.
 */
static lks_status deal(const reading *r, bool *is_own, lks_error *err) {
    int workers = 1;
    const int worker = lks_model_worker(r->model, &workers);
    const lks_port *port = r->entry && r->how.only ? lks_find_port(r->entry, r->how.only) : NULL;
    *is_own = true;
    if (r->sharding != LKS_SHARD_FILES || workers == 1 || !r->entry || (r->how.only && (!port || !port->want.has_rows)))
        return LKS_OK;
    lks_host_buffer *dealt = &r->data->dealt;
    if (dealt->size < ((size_t)r->entry->port_count + 1) * sizeof(int)) {
        LKS_TRY(lks_host_buffer_reserve(dealt, r->entry->port_count + 1, sizeof(int), err));
        memset(dealt->bytes, 0, dealt->size);
    }
    *is_own = ((int *)dealt->bytes)[port ? port - r->entry->ports : r->entry->port_count]++ % workers == worker;
    return LKS_OK;
}

/* The files of a folder are mostly alike, and a note is not repeated for each. */
static void give_notes(reading *r, const lks_dataset *set, const char *path) {
    for (int i = 0; r->model && i < set->notes.count; i++)
        if (!r->noted || i >= r->noted->notes.count || strcmp(r->noted->notes.items[i], set->notes.items[i]) != 0)
            lks_note(r->model, "%s: %s", path, set->notes.items[i]);
    if (set->notes.count > 0) r->noted = set;
}

static lks_status read_file(reading *r, const char *path, lks_error *err) {
    lks_backing *backing = NULL;
    r->how.only = r->name || !r->append || !r->model ? r->name : input_of_file(r->model, path);
    bool is_own = true;
    LKS_TRY(deal(r, &is_own, err));
    if (!is_own) return LKS_OK;
    if (r->entry) LKS_TRY(list_wants(r, err));
    r->how.encoding = lks_encoding_of_data(r->options, path);
    if (!r->how.encoding && r->model) r->how.encoding = lks_encoding_of_data(r->model->settings.given, path);
    LKS_TRY(lks_data_add_backing(r->data, path, &backing, err));
    lks_dataset *set = &backing->set;
    lks_status status = lks_dataset_read(set, path, &r->how, err);
    give_notes(r, set, path);
    for (int i = 0; status == LKS_OK && i < set->arrays.count; i++) {
        status = fit_array(r, backing, &set->arrays.items[i], err);
        if (status == LKS_OK) status = add_array(r, &set->arrays.items[i], backing->path, err);
        if (status != LKS_OK) lks_add_context(err, "%s", path);
    }
    if (!r->how.only) r->data->last_file = backing->path;
    return status;
}

static lks_status read_folder(reading *r, const char *path, lks_error *err) {
    lks_arena arena = {0};
    lks_folder folder;
    lks_status status = lks_list_folder(&arena, path, &folder, err);
    r->append = true;
    for (int i = 0; status == LKS_OK && i < folder.files.count; i++) status = read_file(r, folder.files.items[i], err);
    if (status == LKS_OK && r->model && folder.others.count > 0) {
        lks_names names = {0};
        for (int i = 0; i < folder.others.count; i++) lks_names_add(&names, folder.others.items[i]);
        lks_note(r->model, "not read as data: %s", names.text);
    }
    lks_arena_release(&arena);
    return status;
}

static lks_status read_all_or_nothing(reading *r, const char *path, lks_error *err) {
    lks_data *data = r->data;
    const lks_data before = *data;
    struct {
        lks_array array;
        const char *file;
    } *items = calloc((size_t)before.count + 1, sizeof *items);
    if (!items) return lks_no_memory(err);
    for (int i = 0; i < before.count; i++) {
        items[i].array = data->items[i]->array;
        items[i].file = data->items[i]->file;
    }
    const lks_status status = (lks_is_folder(path) ? read_folder : read_file)(r, path, err);
    if (status != LKS_OK) {
        lks_data_truncate(data, before.count);
        for (int i = 0; i < before.count; i++) lks_item_restore(data->items[i], items[i].array, items[i].file);
        for (lks_backing *added = data->backings; added != before.backings; added = added->next)
            lks_dataset_release(&added->set);
        data->last_file = before.last_file;
    }
    free(items);
    return status;
}

lks_status lks_data_read(lks_data *data, const char *path, const lks_model *model, const char *step,
                         const char *const *options, lks_error *err) {
    LKS_REQUIRE(data, err);
    LKS_REQUIRE(path, err);
    /* It changes only in what it has found out: how its steps take their text, and its tokenizers. */
    reading r = {.data = data, .model = (lks_model *)model, .options = options};
    int format = 0, header = LKS_HEADER_DETECT, totals = LKS_TOTALS_REFUSE;
    const lks_option known[] = {
        {"name", .text = &r.name},
        {"append", .flag = &r.append},
        lks_shard_option(&r.sharding),
        lks_format_option(&format),
        lks_header_option(&header),
        {"separator", .text = &r.how.separator},
        lks_totals_option(&totals),
        {.name = "encoding"},
        {.name = "column"},
        {.name = "split"},
        {"zero-based", .flag = &r.how.zero_based},
        {"window-stride", .count = &r.how.window_stride, .least = 1},
    };
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    LKS_TRY(lks_check_encodings(options, err));
    r.how.maps_files = data->maps_files;
    r.how.format = lks_format_name(format);
    r.how.header = (lks_header)header;
    r.how.totals = (lks_total_rows)totals;
    LKS_TRY(lks_resolve_separator(&r.how.separator, err));
    if (model) LKS_TRY(lks_find_entry(model, step, &r.entry, err));
    const lks_status status = read_all_or_nothing(&r, path, err);
    free(r.wants);
    return status;
}
