#include "runtime/model/text_options.h"

#include "runtime/data/dataset.h"

static const char *const formats[] = {"auto", "tsv", "csv", "lines", "jsonl", "libsvm", "bytes", NULL};

lks_option lks_split_option(int *split) {
    static const char *const ways[] = {[LKS_SPLIT_WORDS] = "words", [LKS_SPLIT_CHARACTERS] = "characters", NULL};
    return (lks_option){"split", .choice = split, .choices = ways};
}

lks_option lks_header_option(int *header) {
    static const char *const answers[] = {
        [LKS_HEADER_DETECT] = "auto", [LKS_HEADER_PRESENT] = "true", [LKS_HEADER_ABSENT] = "false", NULL};
    return (lks_option){"header", .choice = header, .choices = answers};
}

lks_option lks_format_option(int *format) {
    return (lks_option){"format", .choice = format, .choices = formats};
}

const char *lks_format_name(int format) {
    return format ? formats[format] : NULL;
}
