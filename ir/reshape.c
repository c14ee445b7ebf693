#include "ir/reshape.h"

lks_axis_groups lks_group_axes(const lks_type *from, const lks_type *to) {
    lks_axis_groups groups = {0};
    lks_type from_prefix = *from, to_prefix = *to;
    for (from_prefix.rank = 1; from_prefix.rank <= from->rank; from_prefix.rank++) {
        for (to_prefix.rank = groups.to[groups.count]; to_prefix.rank <= to->rank; to_prefix.rank++) {
            if (!lks_same_count(&from_prefix, &to_prefix)) continue;
            groups.count++;
            groups.from[groups.count] = from_prefix.rank;
            groups.to[groups.count] = to_prefix.rank;
            break;
        }
    }
    return groups;
}

lks_axes lks_inverse_order(const lks_axes *order) {
    lks_axes undone = {.count = order->count};
    for (int i = 0; i < order->count; i++) undone.at[order->at[i]] = i;
    return undone;
}
