/* Compares a product with the interpreter's on small whole numbers, whose sums are exact in any order. If the text cuts
 * off the last item of an axis, that is NaN. */
#ifndef TESTS_BACKENDS_EXACT_PRODUCTS_H
#define TESTS_BACKENDS_EXACT_PRODUCTS_H

#include "tests/helpers/compiled.h"

#include <math.h>
#include <string.h>

enum { CAPACITY = 41 };

static inline bool is_on_far_side(const lks_type *type, int64_t at) {
    for (int i = type->rank - 1; i >= 0 && !type->dims[i].symbol; at /= type->dims[i--].offset)
        if ((at + 1) % type->dims[i].offset == 0) return true;
    return false;
}

static inline test_run *run_on_whole_numbers(const char *text, test_way way) {
    test_run *run = test_open(text, way);
    const bool cuts = strstr(text, ":-1") != NULL;
    for (int i = 0; i < run->feeds.count; i++) {
        const test_tensor *x = &run->feeds.items[i];
        for (int64_t at = 0; at < x->count; at++)
            test_put(x, at, cuts && is_on_far_side(&x->type, at) ? NAN : floor(test_random(i ? "w" : "x", at) * 9) - 4);
    }
    test_call(run);
    return run;
}

static inline void assert_exact(const char *text, test_way way) {
    way.engine = &test_compiled;
    way.capacity = CAPACITY;
    test_run *got = run_on_whole_numbers(text, way), *wanted = run_on_whole_numbers(text, test_reference(way));
    test_assert_same(got, wanted, 0);
    test_close(got);
    test_close(wanted);
}

#endif
