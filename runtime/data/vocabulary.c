#include "runtime/data/vocabulary.h"

#include "runtime/data/decode.h"
#include "support/file.h"
#include "support/map.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

int32_t lks_hash_bucket(const char *word, size_t length, int64_t buckets) {
    return (int32_t)(XXH3_64bits(word, length) % (uint64_t)buckets);
}

typedef struct {
    const char *word;
    int64_t number; /* its line when reading, and its count when writing */
} entry;

struct lks_vocabulary {
    lks_dataset memory;
    lks_map by_word;
    LKS_LIST(entry *) entries;
};

/* Spaces around a word are stray, but a line of one character is that character, even a space. */
static lks_span word_on(lks_span line) {
    lks_span rest = line, character;
    return lks_take_token(&rest, LKS_SPLIT_CHARACTERS, &character) && rest.size == 0 ? line : lks_span_trim(line);
}

/* If a word comes twice, the first stays the one that is found. */
static entry *add_entry(lks_vocabulary *vocabulary, lks_span word, int64_t number) {
    lks_arena *arena = &vocabulary->memory.arena;
    entry *added = LKS_NEW(arena, entry, 1);
    *added = (entry){lks_span_copy(arena, word), number};
    if (!lks_map_get(&vocabulary->by_word, word.bytes, word.size))
        lks_map_put(&vocabulary->by_word, word.bytes, word.size, added);
    LKS_PUSH(arena, vocabulary->entries, added);
    return added;
}

typedef struct {
    lks_vocabulary *vocabulary;
    const char *path;
    lks_span file;
} loading;

static void load(void *context) {
    loading *job = context;
    lks_vocabulary *vocabulary = job->vocabulary;
    lks_reader reader = {.set = &vocabulary->memory, .arena = &vocabulary->memory.arena, .path = job->path};
    const lks_buffer decoded = lks_decode_text(&reader, job->file);
    lks_span rest = {decoded.bytes, decoded.size};
    lks_require_utf8(&reader, rest);
    /* A blank line keeps its number, but those at the end are not part of the list. */
    int blanks = 0;
    while (rest.size > 0) {
        const lks_span word = word_on(lks_take_until(&rest, '\n'));
        for (; word.size > 0 && blanks > 0; blanks--) add_entry(vocabulary, lks_span_of(""), vocabulary->entries.count);
        if (word.size > 0) add_entry(vocabulary, word, vocabulary->entries.count);
        blanks += word.size == 0 && blanks < INT32_MAX;
    }
    lks_drop(decoded.holding);
    if (vocabulary->entries.count == 0) lks_refuse(&reader, "the vocabulary is empty; put one word on each line");
}

lks_status lks_vocabulary_parse(const char *path, lks_span file, lks_vocabulary **out, lks_error *err) {
    *out = NULL;
    loading job = {.path = path, .file = file};
    lks_vocabulary *vocabulary = job.vocabulary = calloc(1, sizeof *vocabulary);
    if (vocabulary) vocabulary->by_word.arena = &vocabulary->memory.arena;
    const lks_status status = vocabulary ? lks_guard(&vocabulary->memory.arena, err, load, &job)
                                         : lks_fail(err, LKS_NO_MEMORY, "out of memory while reading '%s'", path);
    if (status == LKS_OK)
        *out = vocabulary;
    else
        lks_vocabulary_close(vocabulary);
    return status;
}

lks_status lks_vocabulary_open(const char *path, lks_vocabulary **out, lks_error *err) {
    *out = NULL;
    lks_file file;
    LKS_TRY(lks_file_read(path, &file, err));
    const lks_status status = lks_vocabulary_parse(path, (lks_span){file.bytes, file.size}, out, err);
    lks_file_close(&file);
    return status;
}

void lks_vocabulary_close(lks_vocabulary *vocabulary) {
    if (vocabulary) lks_dataset_release(&vocabulary->memory);
    free(vocabulary);
}

int32_t lks_vocabulary_size(const lks_vocabulary *vocabulary) {
    return vocabulary->entries.count;
}

int32_t lks_vocabulary_find(const lks_vocabulary *vocabulary, const char *word, size_t length) {
    const entry *found = lks_map_get(&vocabulary->by_word, word, length);
    return found ? (int32_t)found->number : vocabulary->entries.count;
}

const char *lks_vocabulary_word(const lks_vocabulary *vocabulary, int64_t line) {
    return line >= 0 && line < vocabulary->entries.count ? vocabulary->entries.items[line]->word : NULL;
}

typedef struct {
    lks_vocabulary vocabulary;
    const lks_array *texts;
    int count;
    const lks_vocabulary_options *options;
} building;

/* Whether it would read back as itself. */
static bool fits_a_line(lks_span word) {
    return word.size > 0 && word_on(word).size == word.size && !lks_span_has(word, '\n') && !lks_span_has(word, '\r');
}

static void add_reserved(lks_vocabulary *vocabulary, const lks_vocabulary_options *options) {
    lks_arena *arena = &vocabulary->memory.arena;
    if (options->max_size > 0 && options->max_size < options->reserved_count)
        lks_raise(arena, LKS_INVALID,
                  "a vocabulary of %" PRId64 " lines has no room for %d reserved words; raise its size",
                  options->max_size, options->reserved_count);
    for (int i = 0; i < options->reserved_count; i++) {
        const lks_span word = lks_span_of(options->reserved[i]);
        if (!fits_a_line(word) || lks_map_get(&vocabulary->by_word, word.bytes, word.size))
            lks_raise(arena, LKS_INVALID, "%s can't be reserved; give each word once, with no spaces around it",
                      lks_span_quote(arena, word));
        add_entry(vocabulary, word, 0);
    }
}

static void count_words(lks_vocabulary *vocabulary, const lks_array *text) {
    if (!text->is_text)
        lks_raise(&vocabulary->memory.arena, LKS_INVALID, "a vocabulary is made from text, not from %s",
                  lks_array_describe(text).text);
    const int64_t count = lks_array_count(text);
    for (int64_t at = 0; at < count; at++) {
        const lks_span word = lks_span_of(((const char *const *)text->values)[at]);
        entry *found = lks_map_get(&vocabulary->by_word, word.bytes, word.size);
        if (found)
            found->number++;
        else if (fits_a_line(word))
            add_entry(vocabulary, word, 1);
    }
}

static int by_frequency(const void *left, const void *right) {
    const entry *a = *(entry *const *)left, *b = *(entry *const *)right;
    if (a->number != b->number) return a->number > b->number ? -1 : 1;
    return strcmp(a->word, b->word);
}

static void build(void *context) {
    building *job = context;
    lks_vocabulary *vocabulary = &job->vocabulary;
    const lks_vocabulary_options *options = job->options;
    add_reserved(vocabulary, options);
    for (int i = 0; i < job->count; i++) count_words(vocabulary, &job->texts[i]);
    entry **entries = vocabulary->entries.items;
    int kept = options->reserved_count;
    if (entries)
        qsort((void *)(entries + kept), (size_t)(vocabulary->entries.count - kept), sizeof(entry *), by_frequency);
    while (entries && kept < vocabulary->entries.count && (options->max_size <= 0 || kept < options->max_size) &&
           entries[kept]->number >= options->min_count)
        kept++;
    if (kept == 0)
        lks_raise(&vocabulary->memory.arena, LKS_INVALID,
                  "the vocabulary would be empty; lower the minimum count, or choose other text");
    vocabulary->entries.count = kept;
}

static lks_status write_lines(const char *path, const lks_vocabulary *vocabulary, lks_error *err) {
    lks_output output;
    LKS_TRY(lks_output_open(path, &output, err));
    for (int i = 0; i < vocabulary->entries.count; i++)
        fprintf(output.stream, "%s\n", vocabulary->entries.items[i]->word);
    return lks_output_commit(&output, err);
}

lks_status lks_vocabulary_write(const char *path, const lks_array *texts, int count,
                                const lks_vocabulary_options *options, int64_t *size, lks_error *err) {
    const lks_vocabulary_options defaults = {0};
    building job = {.texts = texts, .count = count, .options = options ? options : &defaults};
    lks_vocabulary *vocabulary = &job.vocabulary;
    vocabulary->by_word.arena = &vocabulary->memory.arena;
    lks_status status = lks_guard(&vocabulary->memory.arena, err, build, &job);
    if (status == LKS_OK) status = write_lines(path, vocabulary, err);
    if (status == LKS_OK && size) *size = vocabulary->entries.count;
    lks_dataset_release(&vocabulary->memory);
    return status;
}
