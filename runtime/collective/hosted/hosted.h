/* What the communicators have in common whose exchanges need the host: those by copies, and through a job's engine.
 *
 * A small exchange is carried out by the group's own thread, in a GPU's main stream. A large one has a channel of its
 * own, and if the step can go on meanwhile, a further thread and a GPU's side stream. Every wait has a deadline. */
#ifndef LKS_RUNTIME_COLLECTIVE_HOSTED_HOSTED_H
#define LKS_RUNTIME_COLLECTIVE_HOSTED_HOSTED_H

#include "runtime/cluster/job.h"
#include "runtime/collective/meeting.h"
#include "runtime/device/group.h"

typedef struct lks_hosted lks_hosted;

/* Makes one whole exchange, though a GPU's part may still be in its stream. `group` may be a GPU's twin. */
typedef lks_status lks_carry_function(lks_hosted *hosted, lks_device_group *group, lks_channel channel,
                                      const lks_exchange *exchange, lks_error *err);

/* Such a communicator embeds this at the start of its own. */
struct lks_hosted {
    lks_communicator communicator;
    lks_carry_function *carry;
    lks_job *job; /* may be NULL */
    double timeout;
    lks_cancellation *cancellation;

    int count;
    struct lks_courier *couriers; /* by group */
    lks_meeting meetings[LKS_CHANNEL_COUNT];
    atomic_bool timed_out;
    _Atomic(const lks_error *) cause; /* the first failure on a further thread */
};

/* The fields up to `cancellation` are set, and of the communicator `name`, `sums` and `close`. Close it even if this
 * fails. */
lks_status lks_hosted_open(lks_hosted *hosted, lks_device_group *const *groups, int count, lks_error *err);
void lks_hosted_close(lks_hosted *hosted);

/* A barrier for the process's groups, in one channel. It fails at once for a GPU that has failed. */
lks_status lks_hosted_meet(lks_hosted *hosted, lks_device_group *group, lks_channel channel, lks_error *err);

#endif
