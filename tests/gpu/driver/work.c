/* The scheduler. Work runs only when something needs it, and then in the order most likely to expose a missing wait. */
#include "tests/gpu/driver/driver.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <xmmintrin.h>

sim_work *sim_running;

static uint64_t visit, progress;
static sim_works offered; /* unfinished work that other ranks may come to wait for */
static bool is_served;

sim_work *sim_new_work(sim_job job, CUcontext context, int stream) {
    sim_work *work = sim_zeroed(sizeof *work + job.bytes);
    *work = (sim_work){.job = job, .context = context, .stream = stream, .references = 1};
    if (job.bytes) memcpy(work->data, job.data, job.bytes);
    work->job.data = work->data;
    return work;
}

static void let_go(sim_work *work) {
    sim_release_all(&work->after);
    while (work->body_count) sim_release_graph(work->bodies[--work->body_count]);
    free(work->bodies);
    work->bodies = NULL;
}

sim_work *sim_retain(sim_work *work) {
    work->references++;
    return work;
}

void sim_release(sim_work *work) {
    if (!work || --work->references) return;
    let_go(work);
    free(work);
}

void sim_add(sim_works *list, sim_work *work) {
    sim_work **at = realloc(list->at, (size_t)(list->count + 1) * sizeof *at);
    if (!at) abort();
    at[list->count++] = work;
    list->at = at;
}

void sim_add_all(sim_works *list, sim_works more) {
    for (int i = 0; i < more.count; i++) {
        int at = 0;
        while (at < list->count && list->at[at] != more.at[i]) at++;
        if (at == list->count) sim_add(list, more.at[i]);
    }
}

void sim_hold_all(sim_works *list, sim_works more) {
    for (int i = 0; i < more.count; i++)
        if (more.at[i] && !more.at[i]->done) sim_add(list, sim_retain(more.at[i]));
}

void sim_release_all(sim_works *list) {
    for (int i = 0; i < list->count; i++) sim_release(list->at[i]);
    sim_clear(list);
}

void sim_clear(sim_works *list) {
    free(list->at);
    *list = (sim_works){0};
}

bool sim_fault(CUresult status, const char *format, ...) {
    CUcontext context = sim_running->context;
    if (context->fault) return false;
    context->fault = status;
    char who[256], message[512];
    snprintf(who, sizeof who, "%s %s on gpu %d", sim_running->job.kind, sim_running->job.name, context->device);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    sim_say(who, message);
    return false;
}

static bool run(sim_work *work) {
    if (!work->started) {
        char name[256];
        snprintf(name, sizeof name, "%s %s", work->job.kind, work->job.name);
        sim_log("run", name, work->context->device, work->stream);
    }
    work->started = true;
    sim_work *outer = sim_running;
    const unsigned host_modes = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
    sim_running = work;
    sim_expose_memory(true);
    const bool finished = work->job.run(work->data);
    sim_running = outer;
    _mm_setcsr(host_modes);
    return finished || work->context->fault;
}

/* Other streams go first, so that a side stream overtakes the work that it forgot to wait for. In the backward order
 * they go last, so that the main stream overwrites what they still need. */
bool sim_advance(sim_work *work) {
    if (work->done || work->visit == visit) return work->done;
    work->visit = visit;
    bool ready = true;
    for (int i = 0; i < work->after.count; i++)
        ready &= sim_advance(work->after.at[sim_knobs.backward ? i : work->after.count - 1 - i]);
    if (!work->context->fault && (!ready || (work->job.run && !run(work)))) return false;
    work->done = true;
    work->finished_at = sim_now();
    if (!work->graph) let_go(work);
    return true;
}

void sim_progress(void) {
    progress++;
}

static bool meets_peers(const sim_work *work, bool awaited) {
    if (work->job.link) return !awaited || work->job.link->awaited(work->job.link);
    for (int i = 0; work->body_count && i < work->bodies[0]->nodes.count; i++)
        if (meets_peers(work->bodies[0]->nodes.at[i], awaited)) return true;
    return false;
}

static void serve_peers(void) {
    int kept = 0;
    for (int i = 0; i < offered.count; i++) {
        sim_work *work = offered.at[i];
        if (!work->done && (work->context->fault || meets_peers(work, true))) sim_advance(work);
        if (work->done)
            sim_release(work);
        else
            offered.at[kept++] = work;
    }
    offered.count = kept;
}

bool sim_poll(sim_work *work) {
    for (uint64_t before = progress - 1; work && before != progress;) {
        before = progress;
        visit++;
        if (sim_advance(work)) break;
        serve_peers();
    }
    return !work || work->done;
}

/* A device goes on while its host is busy elsewhere, and a rank in another process may depend on that. */
static void *serve_in_background(void *unused) {
    for (bool more = true; more;) {
        usleep(1000);
        sim_lock();
        visit++;
        serve_peers();
        more = is_served = offered.count > 0;
        sim_unlock();
    }
    return unused;
}

void sim_offer_to_peers(sim_work *work) {
    if (!meets_peers(work, false)) return;
    sim_add(&offered, sim_retain(work));
    if (is_served) return;
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve_in_background, NULL) || pthread_detach(thread)) abort();
    is_served = true;
}

CUresult sim_wait(sim_work *work) {
    if (!work) return CUDA_SUCCESS;
    CUcontext context = sim_retain(work)->context;
    sim_log("wait", "host", context->device, work->stream);
    double since = sim_now();
    for (uint64_t seen = progress; !sim_poll(work);) {
        if (seen != progress) since = sim_now();
        seen = progress;
        if (!sim_pause(since, sim_knobs.patience) && seen == progress && !work->done)
            context->fault =
                sim_refuse(CUDA_ERROR_LAUNCH_TIMEOUT, "gpu %d has been stuck for %g s; hardware would hang",
                           context->device, sim_knobs.patience);
    }
    sim_release(work);
    return context->fault;
}

/* The first query finds unfinished work unfinished, as it well may on hardware. */
CUresult sim_query(sim_work *work) {
    if (!work) return CUDA_SUCCESS;
    const bool done = work->queried ? sim_poll(work) : work->done;
    work->queried = true;
    if (work->context->fault) return work->context->fault;
    return done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
