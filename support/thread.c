#include "support/thread.h"

#include "support/c_locale.h"

#include <fenv.h>
#include <signal.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

/* The deepest nesting that the front end allows takes about 1 MB. */
enum { ENOUGH_STACK_BYTES = 4 << 20, STACK_BYTES = 8 << 20 };

int lks_start_thread(pthread_t *thread, void *(*run)(void *context), void *context) {
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int problem = pthread_create(thread, &attributes, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return problem;
}

static bool has_room(uintptr_t here, uintptr_t top, size_t size) {
    return here <= top && size >= ENOUGH_STACK_BYTES && top - here <= size - ENOUGH_STACK_BYTES;
}

/* A coroutine's stack lies outside its thread's, and so counts as small. */
static bool has_enough_stack(void) {
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    /* For the main thread, pthread_getattr_np would read /proc. The program's name is at the top of its stack. */
    struct rlimit limit;
    if (gettid() == getpid() && getrlimit(RLIMIT_STACK, &limit) == 0)
        return has_room(here, getauxval(AT_EXECFN), limit.rlim_cur < STACK_BYTES ? limit.rlim_cur : STACK_BYTES);
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
    void *bottom = NULL;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
    return has_room(here, (uintptr_t)bottom + size, size);
}

typedef struct {
    void (*work)(void *context);
    void *context;
} task;

static void *run_plainly(void *argument) {
    const task *t = argument;
    fenv_t mode;
    fegetenv(&mode);
    fesetenv(FE_DFL_ENV);
    locale_t before = lks_enter_c_locale();
    t->work(t->context);
    lks_leave_c_locale(before);
    fesetenv(&mode);
    return NULL;
}

lks_status lks_run_sheltered(void (*work)(void *context), void *context, lks_error *err) {
    task t = {work, context};
    pthread_t thread;
    if (has_enough_stack())
        run_plainly(&t);
    else if (lks_start_thread(&thread, run_plainly, &t) == 0)
        pthread_join(thread, NULL);
    else
        return lks_fail(err, LKS_NO_MEMORY, "out of memory: this thread's stack is small, and no other can be started");
    return LKS_OK;
}

typedef struct {
    task task;
    lks_arena *arena;
    lks_error *err;
    lks_status status;
} guarded_task;

static void run_guarded(void *context) {
    guarded_task *g = context;
    g->status = lks_guard(g->arena, g->err, g->task.work, g->task.context);
}

lks_status lks_guard_sheltered(lks_arena *arena, lks_error *err, void (*work)(void *context), void *context) {
    guarded_task g = {.task = {work, context}, .arena = arena, .err = err};
    LKS_TRY(lks_run_sheltered(run_guarded, &g, err));
    return g.status;
}
