/* One line for each row of an array, with no header. */
#include "runtime/data/formats.h"
#include "runtime/data/number.h"

void lks_put_csv(FILE *stream, const lks_array *array) {
    const size_t count = (size_t)lks_array_count(array), width = (size_t)lks_array_unit(array);
    for (size_t at = 0; at < count; at++) {
        fputs(lks_format_number(lks_get_number(array->dtype, array->values, at), array->dtype).text, stream);
        fputc((at + 1) % width ? ',' : '\n', stream);
    }
}
