/* The three files of a bundle: the library, its header and the weights. */
#include "api/export/export.h"

#include "api/export/elf.h"
#include "executable/bundle.h"
#include "model/inputs/inputs.h"
#include "model/weights/destination.h"
#include "support/escape.h"
#include "support/file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

static const char *name_from_path(lks_arena *arena, const char *path) {
    char *name = lks_format(arena, "%.*s", (int)strcspn(path, "."), path);
    for (char *at = name; *at; at++)
        if (!strchr(NAME_CHARACTERS, *at)) *at = '_';
    return strchr(DIGITS, *name) ? lks_format(arena, "model_%s", name) : name;
}

/* The library's headers, and those of the C library that most programs need. `-I` would put a bundle's before them. */
static bool hides_a_header(lks_arena *arena, const char *name) {
    static const char taken[] =
        " lockstep lockstep_types alloca assert complex ctype dirent dlfcn endian errno fcntl features fenv float"
        " inttypes limits locale malloc math pthread sched setjmp signal stdalign stdarg stdatomic stdbool stddef"
        " stdint stdio stdlib string strings threads time unistd wchar wctype ";
    return strstr(taken, lks_format(arena, " %s ", name)) != NULL;
}

static void settle_name(void *context) {
    lks_export *e = context;
    if (!e->name) e->name = name_from_path(&e->arena, lks_archive_text(&e->bundle.archive, LKS_ARCHIVE_FACT, "model"));
    if (strchr(DIGITS, *e->name) || e->name[strspn(e->name, NAME_CHARACTERS)])
        lks_raise_by(&e->arena, LKS_MISUSE, lks_option_cause("name"), "must be a C identifier, not '%s'", e->name);
    if (hides_a_header(&e->arena, e->name))
        lks_raise(&e->arena, LKS_INVALID, "a bundle called %s would hide the header <%s.h>; give it another --name",
                  e->name, e->name);
    e->paths[LKS_EXPORT_LIBRARY] = lks_format(&e->arena, "%s/lib%s.so", e->folder, e->name);
    e->paths[LKS_EXPORT_HEADER] = lks_format(&e->arena, "%s/%s.h", e->folder, e->name);
    e->paths[LKS_EXPORT_WEIGHTS] = lks_format(&e->arena, "%s/%s.safetensors", e->folder, e->name);
}

/* The header tells which weights went with it, since training may have saved others in their place. */
static const char header_start[] = "/* Written by `lockstep export` ", digest_start[] = "\n/* The weights' digest: ";

static bool were_exported(const lks_occupant *header, const lks_occupant *weights) {
    if (!header->exists) return false;
    char line[sizeof digest_start + 16];
    snprintf(line, sizeof line, "%s%016" PRIx64, digest_start, lks_digest_variables(&weights->variables));
    const lks_file *text = &header->bytes;
    return memmem(text->bytes, text->size, line, strlen(line)) ||
           !memmem(text->bytes, text->size, digest_start, strlen(digest_start));
}

static lks_status check_weights(lks_export *e, const lks_occupant *old, lks_error *err) {
    const lks_occupant *weights = &old[LKS_EXPORT_WEIGHTS];
    const char *path = e->paths[LKS_EXPORT_WEIGHTS];
    const lks_data *variables = NULL;
    LKS_TRY(lks_model_get(e->model, &variables, err));
    e->digest = lks_digest_variables(variables);
    LKS_TRY(lks_check_occupant(e->model, weights, path, LKS_CONTENT_WEIGHTS, err));
    LKS_TRY(lks_check_training_is_kept(e->model, weights, path, err));
    if (!weights->exists || were_exported(&old[LKS_EXPORT_HEADER], weights) ||
        lks_digest_variables(&weights->variables) == e->digest ||
        lks_holds_initial_values(&weights->file, &weights->variables))
        return LKS_OK;
    return lks_fail(err, LKS_INVALID,
                    "will not overwrite %s, which holds other weights than the last export wrote; export those with "
                    "--weights %s, choose another folder, or remove the file first",
                    path, path);
}

static lks_status check_files(lks_export *e, lks_occupant *old, lks_error *err) {
    for (int i = 0; i < LKS_EXPORT_FILES; i++) {
        LKS_TRY(lks_check_writable(e->paths[i], err));
        LKS_TRY(lks_read_occupant(&old[i], e->paths[i], err));
        if (old[i].exists && i != LKS_EXPORT_WEIGHTS) { /* what tells them may lie anywhere */
            lks_file_close(&old[i].bytes);
            LKS_TRY(lks_file_read(e->paths[i], &old[i].bytes, err));
        }
        const lks_file *library = &old[LKS_EXPORT_LIBRARY].bytes;
        const bool is_ours = i == LKS_EXPORT_HEADER
                                 ? lks_span_starts((lks_span){old[i].bytes.bytes, old[i].bytes.size}, header_start)
                                 : library->bytes && lks_find_packed_archive(library->bytes, library->size);
        if (old[i].exists && !is_ours)
            return lks_fail(err, LKS_INVALID,
                            "%s exists and is not from an earlier export; choose another folder, or give a --name",
                            e->paths[i]);
    }
    return check_weights(e, old, err);
}

lks_status lks_check_export_files(lks_export *e, lks_error *err) {
    LKS_TRY(lks_guard(&e->arena, err, settle_name, e));
    if (mkdir(e->folder, ACCESSPERMS) != 0 && errno != EEXIST)
        return lks_fail(err, LKS_IO, "can't make the folder '%s': %s", e->folder, strerror(errno));
    lks_occupant old[LKS_EXPORT_FILES] = {0};
    const lks_status status = check_files(e, old, err);
    for (int i = 0; i < LKS_EXPORT_FILES; i++) lks_occupant_release(&old[i]);
    return status;
}

/* An option's value, or a name in a printed stage, may hold what would end a comment or start one. */
static void append_in_comment(lks_text *out, const char *text) {
    for (text = lks_plain_text(out->arena, text); *text; text++)
        lks_append(out, *text == '*' ? " %c " : *text == '?' && text[1] == '?' ? "%c " : "%c", *text);
}

static const char *signature_of(lks_arena *arena, const lks_signature *step) {
    lks_text text = {.arena = arena}, *out = &text;
    lks_append(out, "step %s(", step->name);
    for (int i = 0; i < step->inputs.count; i++)
        lks_append(out, "%s%s: %s", i ? ", " : "", step->inputs.items[i].name,
                   lks_describe_input(&step->inputs.items[i]).text);
    lks_append(out, ")");
    for (int i = 0; i < step->outputs.count; i++)
        lks_append(out, "%s%s", i ? ", " : " returns ", step->outputs.items[i]);
    return text.chars;
}

/* Letters beyond ASCII are spelt by their bytes, since compilers differ on which they take. */
static const char *as_identifier(lks_arena *arena, const char *name) {
    lks_text text = {.arena = arena};
    for (; *name; name++) lks_append(&text, strchr(NAME_CHARACTERS, *name) ? "%c" : "_%02X", (unsigned char)*name);
    return text.chars;
}

static void write_header(const lks_export *e, lks_text *out) {
    const char *name = e->name;
    char *capitals = lks_format(out->arena, "%s", name);
    for (char *at = capitals; *at; at++)
        if (*at >= 'a' && *at <= 'z') *at = (char)(*at - 'a' + 'A');
    lks_append(out, "%s" LKS_VERSION ", for ", header_start);
    append_in_comment(out, lks_archive_text(&e->bundle.archive, LKS_ARCHIVE_FACT, "summary"));
    lks_append(out, ".\n *\n");
    for (int i = 0; i < e->programs.count; i++) {
        lks_append(out, " *   ");
        append_in_comment(out, signature_of(out->arena, e->programs.items[i]->signature));
        lks_append(out, "\n");
    }
    lks_append(out,
               " *\n * Link with -l%s -llockstep, and then:\n *\n"
               " *   lks_model_open_bundle(%s_bundle(), NULL, &model, &err);\n"
               " *   lks_model_load(model, \"%s.safetensors\", NULL, &err); */",
               name, name, name);
    lks_append(out, "%s%016" PRIx64 " */\n", digest_start, e->digest);
    lks_append(out, "#ifndef %s_BUNDLE_H\n#define %s_BUNDLE_H\n\n#include <lockstep.h>\n\n", capitals, capitals);
    lks_append(out, "#define %s_BATCH %" PRId64 " /* the most rows in one call */\n", capitals, e->bundle.batch);
    for (int i = 0; i < e->model->dims.count; i++) {
        const lks_dim_binding dim = lks_exported_dim(e, i);
        const char *dim_name = as_identifier(out->arena, dim.name);
        lks_append(out, "#define %s_DIM_%s %" PRId64 "\n", capitals, dim_name, dim.most);
        if (lks_varies(&dim)) lks_append(out, "#define %s_LEAST_%s %" PRId64 "\n", capitals, dim_name, dim.least);
    }
    lks_append(out, "\n#ifdef __cplusplus\nextern \"C\"\n#endif\nconst lks_bundle *%s_bundle(void);\n\n#endif\n", name);
}

typedef struct {
    lks_export *e;
    lks_text library, header;
} writing;

static void write_texts(void *context) {
    writing *w = context;
    lks_export *e = w->e;
    lks_text packed = {.arena = &e->arena};
    lks_pack_archive(&packed, &e->bundle.archive);
    lks_write_library(&w->library, &e->cpu, strrchr(e->paths[LKS_EXPORT_LIBRARY], '/') + 1,
                      lks_format(&e->arena, "%s_bundle", e->name), &packed);
    write_header(e, &w->header);
}

/* The library goes first, as it marks the others as ours to replace. */
lks_status lks_write_export_files(lks_export *e, lks_error *err) {
    writing w = {.e = e, .library.arena = &e->arena, .header.arena = &e->arena};
    LKS_TRY(lks_guard(&e->arena, err, write_texts, &w));
    LKS_TRY(lks_file_write(e->paths[LKS_EXPORT_LIBRARY], w.library.chars, w.library.length, err));
    LKS_TRY(lks_file_write(e->paths[LKS_EXPORT_HEADER], w.header.chars, w.header.length, err));
    return lks_model_save(e->model, e->paths[LKS_EXPORT_WEIGHTS], NULL, err);
}
