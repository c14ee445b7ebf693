/* The settings of a trial in exact mode. Nearly all of its time goes into LLVM, once for each configuration. So most
 * trials have two, which differ in many ways at once. */
#include "tests/end_to_end/random/writer.h"

void draw_exact_settings(writer *w, trial *t, trial_kind kind) {
    const int scale = kind == LARGE ? 99 : draw(w, 100);
    w->most_elements = scale < 40 ? 1500 : scale < 65 ? 25000 : 300000;
    w->longest = scale < 40 ? 34 : scale < 65 ? 300 : LONGEST_AXIS;
    const int most_rows = one_in(w, scale < 40 ? 6 : 3) ? 130 : one_in(w, 4) ? 9 : 36;
    t->batch = 1 + draw(w, most_rows);
    t->batch2 = scale >= 65 && one_in(w, 2) ? 0 : 1 + draw(w, most_rows);
    t->batch3 = scale >= 40 || one_in(w, 2) ? 0 : 1 + draw(w, 3);
    t->exact = true;
    t->half = one_in(w, 10) ? 1 + draw(w, 2) : 0;
    t->named = one_in(w, 4);
    t->judged = one_in(w, scale < 40 ? 5 : scale < 65 ? 15 : 40);
    w->wild = one_in(w, 7);
    w->real = one_in(w, 7) ? LKS_F64 : one_in(w, 12) ? (lks_dtype)(LKS_F16 + draw(w, 2)) : LKS_F32;
}

static void draw_devices(writer *w, configuration *on) {
    on->replicas = one_in(w, 3) ? 1
                                : 2 + draw(w, one_in(w, 12)  ? MOST_REPLICAS - 1
                                              : one_in(w, 2) ? 2
                                                             : USUAL_REPLICAS - 1);
    on->threads = on->replicas > 4 || one_in(w, 2) ? 1 : 2 + draw(w, on->replicas == 1 ? 7 : 2);
    on->folded = on->replicas == 1 && on->threads > 1 && one_in(w, 2);
    on->uneven = on->replicas > 1 && one_in(w, 6);
    on->groups = on->replicas > 1 && one_in(w, 5) ? 2 + draw(w, on->replicas < 5 ? on->replicas - 1 : 3) : 1;
    on->unlike = on->groups > 1 && one_in(w, 5);
    on->cpu = one_in(w, 3);
    on->tuning = !on->cpu && one_in(w, 3) ? 1 + draw(w, 2) : 0;
    on->cache = one_in(w, 3) ? 128 << draw(w, 6) : 0;
}

/* A large capacity costs no time, and makes the passes treat a short batch as they would a long one. */
static configuration draw_configuration(writer *w, const trial *t) {
    configuration on = plain_configuration();
    draw_devices(w, &on);
    const int rows = trial_capacity(t, &on);
    on.spare = one_in(w, 2) ? 0 : one_in(w, 2) ? 1 + draw(w, 8) : draw(w, INT64_C(8) * rows);
    on.room = t->named && !one_in(w, 4) ? 1 + draw(w, one_in(w, 3) ? 300 : 23) : 0;
    on.trips = one_in(w, 6) ? 1 + draw(w, one_in(w, 4) ? 4 : 400) : 0;
    return on;
}

/* Most orders would follow the replicas or the vectors, so the second configuration seldom has the first one's. */
void draw_configurations(writer *w, trial *t) {
    t->configurations = one_in(w, 40) ? 3 + draw(w, MOST_CONFIGURATIONS - 2) : 2;
    for (int i = 0; i < t->configurations; i++) t->on[i] = draw_configuration(w, t);
    while ((t->on[1].replicas == t->on->replicas || t->on[1].cpu == t->on->cpu) && !one_in(w, 10))
        t->on[1] = draw_configuration(w, t);
    t->on[t->configurations - 1].unfused = one_in(w, 10);
}
