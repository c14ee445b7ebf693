/* Shows a training's events on standard error. A terminal gets a bar that changes; a log gets a line now and then. */
#ifndef LOCKSTEP_PROGRESS_H
#define LOCKSTEP_PROGRESS_H

#include <lockstep.h>

#include <stdbool.h>

typedef struct progress {
    double epoch_start, last_shown;
    /* The pace is measured from the end of the first step, which includes compiling. */
    double first_step_end;
    int64_t steps_seen;
    bool on_terminal, bar_shown;
} progress;

progress start_progress(void);
/* An lks_observer, whose context is a `progress`. */
int show_progress(void *context, const lks_event *event);
/* Before anything else is printed. */
void clear_progress(progress *p);

#endif
