#include "tests/random/inputs.h"

#include "tests/helpers/feeds.h"
#include "tests/random/trial.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

static double element(const test_tensor *feed, uint64_t bits) {
    static const double odd[] = {NAN, INFINITY, -INFINITY, INFINITY, 0, -0.0, 0, 1, -1, 100, -100, 1e-30, 1e30};
    const double fraction = signed_fraction(bits);
    /* About three in a tensor, so that they don't swamp every sum. */
    if (feed->name[0] == 'n' && bits % (uint64_t)(feed->count + 8) < 3) return odd[scramble(bits, 0) % LKS_COUNT(odd)];
    switch (feed->type.dtype) {
    case LKS_BOOL: return fraction < 0;
    case LKS_U8: return round(6 + 6 * fraction);
    case LKS_I32:
    case LKS_I64: return round(9 * fraction);
    default: return feed->name[0] == 'q' ? round(4 * fraction) / 2 : fraction;
    }
}

test_tensor make_feed(const lks_step *step, int position, int batch, uint64_t seed) {
    const test_tensor feed = test_make_up_feed(step, position, batch);
    if (step->inputs.items[step->feeds.items[position].input].layout != LKS_DENSE) return feed;
    const uint64_t key = XXH3_64bits_withSeed(feed.name, strlen(feed.name), seed);
    for (int64_t i = 0; i < feed.count; i++) test_put(&feed, i, element(&feed, scramble(key, (uint64_t)i)));
    return feed;
}
