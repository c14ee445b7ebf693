/* A GPU's timeline as `--emit plan` shows it. */
#ifndef LKS_API_PLAN_H
#define LKS_API_PLAN_H

#include "compiler/timeline.h"

/* Both raise. */
void lks_print_timeline(lks_text *text, const lks_timeline *timeline, const lks_card_rates *card);
/* For free(). NULL if memory runs out. */
char *lks_timeline_json(lks_arena *arena, const lks_timeline *timeline, const lks_card_rates *card);

#endif
