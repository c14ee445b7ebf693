/* A step's inputs. Small ones go up in the main stream, which is the quickest, and large ones through the uploader.
 *
 * A graph holds the addresses of its feeds, and reads them until the backward pass ends. So the next call's go to
 * landings, from which that call copies them. Bytes land there too, and a kernel makes numbers of them. */
#include "executable/extent.h"
#include "runtime/device/cuda/group.h"
#include "runtime/device/cuda/step.h"
#include "runtime/device/cuda/uploader.h"
#include "support/parts.h"

enum { WIDENED_AT_ONCE = 4, MOST_WIDENING_BLOCKS = 4096 };

static bool is_sparse(const lks_operand *feed) {
    return lks_find_axis(feed->type, LKS_ENTRIES) >= 0;
}

static bool is_sent(const lks_gpu_step *step, const lks_operand *transfer) {
    return transfer->allocation->space == LKS_SPACE_FEED && !lks_is_cancellation(step, transfer->allocation);
}

static bool has_large_rows(const lks_operand *transfer) {
    return transfer->allocation->space == LKS_SPACE_FEED && transfer->allocation->bytes >= LKS_LARGE_FEED_BYTES &&
           (lks_find_axis(transfer->type, LKS_BATCH) == 0 || lks_find_axis(transfer->type, LKS_LOCAL_BATCH) == 0);
}

bool lks_has_large_rows(const lks_device_program *program) {
    for (int i = 0; i < program->transfers.count; i++)
        if (has_large_rows(&program->transfers.items[i])) return true;
    return false;
}

static bool comes_as_bytes(const lks_call *call, const lks_operand *feed) {
    return call->as_bytes && call->as_bytes[feed->allocation->index];
}

/* What this GPU needs of a feed in that call. */
static lks_feed_part part_of(const lks_gpu_step *step, const lks_call *call, const lks_operand *feed) {
    const lks_device_program *program = step->loaded.program;
    const lks_allocation *allocation = feed->allocation;
    const int replica = step->gpu->group.first_replica;
    const int64_t first_row = lks_share_start(call, program->all_replicas, replica) - call->first_fed;
    lks_sizes sizes = lks_replica_sizes(program, call, replica);
    const int64_t rows = program->own_rows ? first_row + sizes.of[LKS_LOCAL_BATCH] : call->batch;
    if (is_sparse(feed))
        sizes.of[LKS_ENTRIES] = lks_count_entries(&step->loaded.executable->signature, call, allocation->index, rows);
    const bool as_bytes = comes_as_bytes(call, feed);
    const size_t narrower = as_bytes ? lks_dtype_bytes(feed->type->dtype) : 1;
    const size_t bytes = (size_t)lks_extent_bytes(feed->type, &sizes, &program->capacity) / narrower;
    if (bytes == 0) return (lks_feed_part){0};
    const char *from = call->feeds[allocation->index];
    return (lks_feed_part){from + (size_t)(allocation->row_stride * first_row) / narrower, bytes, as_bytes};
}

static void enlarge(lks_gpu *gpu, lks_landing *landing, size_t bytes) {
    if (!lks_gpu_ok(gpu)) return;
    LKS_CU_FREE(gpu, cuMemFree_v2, landing->room.address);
    const uint64_t address = lks_gpu_allocate(gpu, bytes, "an input");
    *landing = (lks_landing){.room = {address, address ? bytes : 0}};
}

/* The bytes that its landing should have. */
static size_t room_for(const lks_gpu_step *step, const lks_call *call, const lks_operand *feed) {
    const size_t bytes = (size_t)feed->allocation->bytes;
    if (comes_as_bytes(call, feed)) return bytes / lks_dtype_bytes(feed->type->dtype);
    return call->next && !step->lacks_room_ahead && has_large_rows(feed) ? bytes : 0;
}

lks_status lks_gpu_make_room(lks_loaded *loaded, const lks_call *call, int threads, lks_error *err) {
    lks_gpu_step *step = (lks_gpu_step *)loaded;
    lks_gpu *gpu = step->gpu;
    for (int i = 0; i < loaded->program->transfers.count; i++) {
        const lks_operand *feed = &loaded->program->transfers.items[i];
        if (!is_sent(step, feed)) continue;
        const size_t room = room_for(step, call, feed);
        const bool grows = room > step->landings[i].room.bytes;
        if (!grows &&
            (gpu->uploader || step->lacks_room_ahead || part_of(step, call, feed).bytes < LKS_LARGE_FEED_BYTES))
            continue;
        lks_gpu_enter(gpu);
        lks_uploader_open(gpu, threads);
        if (grows) enlarge(gpu, &step->landings[i], room);
        if (gpu->error.status == LKS_NO_MEMORY && !comes_as_bytes(call, feed)) {
            step->lacks_room_ahead = true;
            lks_gpu_do_without(gpu, "uploading the next batch during a step");
        }
        LKS_TRY(lks_gpu_leave(gpu, err));
    }
    return LKS_OK;
}

static void widen(const lks_gpu_step *step, const lks_operand *feed, const lks_landing *landing) {
    lks_cuda_widening wanted = {
        lks_allocation_address(step, feed->allocation), landing->room.address,           (int64_t)landing->held.bytes,
        (int32_t)lks_dtype_bytes(feed->type->dtype),    lks_is_float(feed->type->dtype), feed->type->dtype == LKS_BF16};
    const int64_t blocks = lks_divide_up(wanted.count, (int64_t)WIDENED_AT_ONCE * LKS_BLOCK_THREADS);
    lks_gpu_log(step->gpu, "upload widened", 0);
    LKS_CU(step->gpu, cuLaunchKernel, step->kernels[step->loaded.program->widening_kernel],
           (unsigned)(blocks < MOST_WIDENING_BLOCKS ? blocks : MOST_WIDENING_BLOCKS), 1, 1, LKS_BLOCK_THREADS, 1, 1, 0,
           step->gpu->stream, (void *[]){&wanted}, NULL);
}

static void land(lks_gpu *gpu, lks_landing *landing, lks_feed_part part) {
    lks_uploader_send(gpu, landing->room.address, part.from, part.bytes);
    landing->held = part;
}

/* Gives whether the uploader has had a hand in it. */
static bool send(lks_gpu_step *step, const lks_operand *feed, lks_landing *landing) {
    lks_gpu *gpu = step->gpu;
    const lks_feed_part part = part_of(step, step->call, feed), held = landing->held;
    if (is_sparse(feed)) lks_gpu_reserve(gpu, &step->entries[feed->allocation->index], part.bytes, "a sparse input");
    if (part.bytes > 0 && step->call->was_announced && held.from == part.from && held.bytes == part.bytes &&
        held.as_bytes == part.as_bytes) {
        lks_gpu_log(gpu, "upload ahead", 0);
        return true;
    }
    landing->held.bytes = 0;
    const bool is_large = part.bytes >= LKS_LARGE_FEED_BYTES && gpu->uploader;
    if (part.as_bytes)
        land(gpu, landing, part);
    else if (part.bytes > 0)
        (is_large ? lks_uploader_send : lks_gpu_upload)(gpu, lks_allocation_address(step, feed->allocation), part.from,
                                                        part.bytes);
    return part.as_bytes || is_large;
}

static void empty_landing(const lks_gpu_step *step, const lks_operand *feed, lks_landing *landing) {
    if (landing->held.bytes == 0) return;
    if (landing->held.as_bytes)
        widen(step, feed, landing);
    else
        LKS_CU(step->gpu, cuMemcpyDtoDAsync_v2, lks_allocation_address(step, feed->allocation), landing->room.address,
               landing->held.bytes, step->gpu->stream);
    landing->held.bytes = 0;
}

/* Every call ends with a wait, so nothing reads the feeds' places any more. */
void lks_send_feeds(lks_gpu_step *step) {
    lks_gpu *gpu = step->gpu;
    const lks_call *call = step->call;
    const lks_operand *transfers = step->loaded.program->transfers.items;
    const int count = step->loaded.program->transfers.count;
    lks_gpu_upload(gpu, step->random, (const uint64_t[]){call->seed, call->call_count}, 2 * sizeof(uint64_t));
    bool joins = false, has_landings = false;
    for (int i = 0; i < count; i++)
        if (is_sent(step, &transfers[i])) joins |= send(step, &transfers[i], &step->landings[i]);
    if (joins) lks_uploader_join(gpu);
    for (int i = 0; i < count; i++) {
        empty_landing(step, &transfers[i], &step->landings[i]);
        has_landings |= step->landings[i].room.address != 0;
    }
    step->next_call = has_landings ? call->next : NULL;
    if (step->next_call) lks_uploader_follow(gpu);
}

void lks_send_next_feeds(lks_gpu_step *step) {
    const lks_call *next = step->next_call && lks_gpu_ok(step->gpu) ? step->next_call->await(step->next_call) : NULL;
    step->next_call = NULL;
    for (int i = 0; next && i < step->loaded.program->transfers.count; i++) {
        const lks_operand *feed = &step->loaded.program->transfers.items[i];
        if (!step->landings[i].room.address || !next->feeds[feed->allocation->index]) continue;
        const lks_feed_part part = part_of(step, next, feed);
        if (part.bytes <= step->landings[i].room.bytes) land(step->gpu, &step->landings[i], part);
    }
}
