#include "backends/call.h"

#include <inttypes.h>

lks_status lks_fail_check(lks_error *err, const lks_node *check, int64_t value, const lks_sizes *sizes) {
    if (check->attrs.check == LKS_CHECK_DIVISOR)
        return lks_fail_at(err, LKS_FAILED, check->where, "integer division by zero: the divisor is 0");
    const int64_t end = lks_dim_size(check->attrs.size, sizes);
    return lks_fail_at(err, LKS_FAILED, check->where,
                       "index %" PRId64 " is out of range: it must be at least 0 and below %" PRId64, value, end);
}
