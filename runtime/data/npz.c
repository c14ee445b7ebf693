/* A zip archive of .npy files. */
#include "runtime/data/formats.h"
#include "support/file.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>

enum { CHUNK = 1 << 16, FIRST_DOS_DATE = 1 << 5 | 1 };

static const char extension[] = ".npy";

bool lks_is_npz(lks_span file) {
    return lks_span_starts(file, "PK\3\4") || lks_span_starts(file, "PK\5\6");
}

static void close_archive(void *archive) {
    zip_discard(archive);
}

static void close_member(void *member) {
    zip_fclose(member);
}

static zip_t *open_archive(lks_reader *reader, lks_span file) {
    zip_source_t *source = zip_source_buffer_create(file.bytes, file.size, 0, NULL);
    /* No checksum covers a name, so only comparing its two copies shows damage there. */
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY | ZIP_CHECKCONS, NULL) : NULL;
    if (archive) return archive;
    zip_source_free(source);
    lks_refuse(reader, "the zip archive is cut short or damaged; fetch or copy it again");
}

/* The buffer grows with what really comes, since the archive may lie about the size. */
static lks_span unpack(lks_reader *reader, zip_t *archive, zip_uint64_t index) {
    lks_holding *holding = lks_hold(reader->set, close_member);
    zip_file_t *member = zip_fopen_index(archive, index, 0);
    holding->resource = member;
    if (!member) lks_refuse(reader, "it can't be unpacked (%s)", zip_strerror(archive));
    lks_buffer bytes = {.set = reader->set};
    for (zip_int64_t got = 1; got > 0; bytes.size += (size_t)got) {
        char *end = lks_buffer_reserve(&bytes, 1);
        const size_t room = bytes.capacity - bytes.size;
        got = zip_fread(member, end, room < CHUNK ? room : CHUNK);
        if (got < 0) lks_refuse(reader, "the file is damaged (%s)", zip_file_strerror(member));
    }
    lks_drop(holding);
    return (lks_span){bytes.bytes, bytes.size};
}

static void read_member(lks_reader *reader, zip_t *archive, zip_uint64_t index) {
    const char *name = zip_get_name(archive, index, 0);
    /* macOS adds a shadow of each file when it packs a folder. */
    if (!name || !lks_has_extension(name, extension) || lks_span_starts(lks_span_of(name), "__MACOSX/")) return;
    reader->member = lks_keep_string(reader, (lks_span){name, strlen(name) - strlen(extension)});
    const lks_span bytes = unpack(reader, archive, index);
    if (!lks_is_npy(bytes)) lks_refuse(reader, "the file is damaged: this is not a .npy array");
    lks_read_npy(reader, bytes);
}

void lks_read_npz(lks_reader *reader, lks_span file) {
    lks_holding *holding = lks_hold(reader->set, close_archive);
    zip_t *archive = open_archive(reader, file);
    holding->resource = archive;
    const zip_int64_t count = zip_get_num_entries(archive, 0);
    for (zip_int64_t index = 0; index < count; index++) read_member(reader, archive, (zip_uint64_t)index);
    reader->member = NULL;
    if (count > 0 && reader->found.count == 0)
        lks_refuse(reader, "this zip archive holds no .npy arrays; save a workbook as CSV, a PyTorch "
                           "or Keras file as .safetensors, or unpack the archive");
    lks_drop(holding);
    lks_join_scipy(reader);
}

static zip_source_t *npy_source(zip_t *archive, const lks_array *array) {
    char *bytes = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&bytes, &size);
    if (!stream) return NULL;
    lks_put_npy(stream, array);
    const bool failed = ferror(stream);
    zip_source_t *source = fclose(stream) != 0 || failed ? NULL : zip_source_buffer(archive, bytes, size, 1);
    if (!source) free(bytes);
    return source;
}

static bool add_member(zip_t *archive, const lks_array *array) {
    char *name = NULL;
    if (asprintf(&name, "%s%s", array->name, extension) < 0) return false;
    zip_source_t *source = npy_source(archive, array);
    const zip_int64_t index = source ? zip_file_add(archive, name, source, ZIP_FL_ENC_UTF_8) : -1;
    free(name);
    if (index < 0) zip_source_free(source);
    /* A fixed date makes equal arrays give equal files. */
    return index >= 0 && zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_dostime(archive, (zip_uint64_t)index, 0, FIRST_DOS_DATE, 0) == 0;
}

static bool pack(zip_source_t *memory, const lks_array *arrays, int count) {
    zip_t *archive = zip_open_from_source(memory, ZIP_TRUNCATE, NULL);
    if (!archive) return false;
    zip_source_keep(memory);
    int added = 0;
    while (added < count && add_member(archive, &arrays[added])) added++;
    if (added == count && zip_close(archive) == 0) return true;
    zip_discard(archive);
    return false;
}

static bool copy_out(zip_source_t *memory, FILE *stream) {
    if (zip_source_open(memory) != 0) return false;
    char bytes[CHUNK];
    zip_int64_t got = 0;
    while ((got = zip_source_read(memory, bytes, sizeof bytes)) > 0) fwrite(bytes, 1, (size_t)got, stream);
    return zip_source_close(memory) == 0 && got == 0;
}

lks_status lks_put_npz(FILE *stream, const lks_array *arrays, int count, lks_error *err) {
    static const char empty_archive[22] = "PK\5\6"; /* libzip writes nothing for one */
    if (count == 0) {
        fwrite(empty_archive, 1, sizeof empty_archive, stream);
        return LKS_OK;
    }
    zip_source_t *memory = zip_source_buffer_create(NULL, 0, 0, NULL);
    const bool done = memory && pack(memory, arrays, count) && copy_out(memory, stream);
    zip_source_free(memory);
    return done ? LKS_OK
                : lks_fail(err, LKS_NO_MEMORY, "out of memory while packing the archive; .safetensors needs less");
}
