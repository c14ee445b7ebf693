/* The threads take whole rows. Where those are few and long, each ranks a piece of every row, and then merges its share
 * of the result from all the pieces. */
#include "runtime/device/cpu/sort.h"

#include "executable/extent.h"
#include "runtime/device/cpu/ranking.h"

#include <string.h>

enum { LEAST_PIECE = 8192 }; /* items, which pay for two barriers; chosen, not tuned */

typedef struct {
    lks_thread *thread;
    lks_thread_set threads;
    int64_t worker, length;
    int64_t first, end; /* the ranks that are wanted; if the row is read backward, they are counted from its end */
} job;

/* Sorted items of one piece. Each thread keeps its own at the start of its scratch, for the others to find. */
typedef struct {
    const lks_sort_item *next, *end;
} run;

static int64_t share_start(int64_t count, int64_t worker, const job *j) {
    return count * worker / j->threads.count;
}

static void put(const job *j, const lks_sort_row *row, int32_t *order, int64_t rank, const lks_sort_item *item) {
    order[row->backward ? j->end - 1 - rank : rank - j->first] = (int32_t)item->position;
}

static void sort_alone(const job *j, const lks_sort_row *row, int32_t *order) {
    const lks_sort_item *item = lks_rank(row, j->first, j->end, (lks_sort_item *)j->thread->scratch);
    for (int64_t rank = j->first; rank < j->end; rank++) put(j, row, order, rank, item++);
}

static int64_t count_below(run r, int64_t key, bool or_equal) {
    int64_t low = 0, high = r.end - r.next;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (r.next[middle].key < key || (or_equal && r.next[middle].key == key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Passes over the items that a merge would give before that rank. Of equal keys, the earlier run's come first. */
static void skip_to(run *runs, int count, int64_t rank) {
    int64_t low = INT64_MIN, high = INT64_MAX;
    while (low < high) {
        const int64_t middle = low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
        int64_t reached = 0;
        for (int i = 0; i < count; i++) reached += count_below(runs[i], middle, true);
        if (reached > rank)
            high = middle;
        else
            low = middle + 1;
    }
    for (int ties = 0; ties < 2; ties++)
        for (int i = 0; i < count; i++) {
            const int64_t below = count_below(runs[i], low, ties), skipped = below < rank ? below : rank;
            runs[i].next += skipped;
            rank -= skipped;
        }
}

static void merge_share(const job *j, const lks_sort_row *row, int32_t *order) {
    const int count = j->threads.count;
    run runs[count];
    for (int i = 0; i < count; i++) {
        const int64_t owner = row->backward ? count - 1 - i : i;
        memcpy(&runs[i], j->thread->scratch + (owner - j->worker) * j->thread->scratch_stride, sizeof(run));
    }
    int64_t rank = j->first + share_start(j->end - j->first, j->worker, j);
    skip_to(runs, count, rank);
    for (const int64_t end = j->first + share_start(j->end - j->first, j->worker + 1, j); rank < end; rank++) {
        int best = 0;
        while (best + 1 < count && runs[best].next == runs[best].end) best++;
        for (int i = best + 1; i < count; i++)
            if (runs[i].next < runs[i].end) best = runs[i].next->key < runs[best].next->key ? i : best;
        put(j, row, order, rank, runs[best].next++);
    }
}

static bool sort_together(const job *j, lks_sort_row row, int32_t *order) {
    row.begin = share_start(j->length, j->worker, j);
    row.end = share_start(j->length, j->worker + 1, j);
    const int64_t count = j->end < row.end - row.begin ? j->end : row.end - row.begin;
    run *own = (run *)j->thread->scratch;
    own->next = lks_rank(&row, 0, count, (lks_sort_item *)(own + 1));
    own->end = own->next + count;
    if (!j->thread->wait(j->thread, j->threads.whole_group)) return false;
    merge_share(j, &row, order);
    return j->thread->wait(j->thread, j->threads.whole_group);
}

/* A barrier counts all the threads. And the pieces sort every rank up to the last, which a median has no use for. */
static bool pays_to_cooperate(const job *j, const lks_device_program *program, int64_t rows) {
    const int count = j->threads.count;
    const bool sorts_little_more = j->end * count <= j->length / 8 || j->first <= j->end / 4;
    return count == program->threads * (j->threads.whole_group ? program->replicas : 1) && 2 * rows <= count &&
           j->length / count >= LEAST_PIECE && sorts_little_more;
}

bool lks_sort(const lks_device_program *program, const lks_command *command, lks_thread *thread,
              const lks_sizes *sizes) {
    job j = {thread, command->threads, .worker = command->threads.whole_group ? thread->in_group : thread->in_device};
    if (j.worker >= j.threads.count) return true;
    const lks_type *keys = command->operands.items[1].type, leading = lks_remove_axis(*keys, keys->rank - 1);
    const lks_dim along = keys->dims[leading.rank], ranks = command->operands.items[0].type->dims[leading.rank];
    j.length = lks_dim_size(along, sizes);
    const int64_t size = lks_dim_size(ranks, sizes), first = command->first_rank;
    const int64_t end = first + size < j.length ? first + size : j.length;
    /* The last ranks are the first of the opposite order. */
    const bool backward = j.length - first < end;
    j.first = backward ? j.length - end : first;
    j.end = backward ? j.length - first : end;

    void *const *operands = thread->arguments + command->first_argument;
    const int64_t rows = lks_extent(&leading, sizes, &program->capacity);
    const int64_t row_bytes = lks_dim_size(along, &program->capacity) * (int64_t)lks_dtype_bytes(keys->dtype);
    const int64_t order_stride = lks_dim_size(ranks, &program->capacity);
    const bool together = end == first + size && size > 0 && pays_to_cooperate(&j, program, rows);
    const int64_t end_row = together ? rows : share_start(rows, j.worker + 1, &j);
    for (int64_t i = together ? 0 : share_start(rows, j.worker, &j); i < end_row; i++) {
        const lks_sort_row row = {(const char *)operands[1] + i * row_bytes, keys->dtype, .end = j.length,
                                  .descends = command->descends != backward, .backward = backward};
        int32_t *order = (int32_t *)operands[0] + i * order_stride;
        if (end < first + size) memset(order, 0, (size_t)size * sizeof *order);
        if (together && !sort_together(&j, row, order)) return false;
        if (!together && first < end) sort_alone(&j, &row, order);
    }
    return true;
}
