/* A thread that waits takes pieces of another's share, and that changes no bit. */
#include "runtime/device/cpu/stealing.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROUNDS = 200 };

typedef struct {
    lks_thread_pool *pool;
    lks_offers *offers;
    lks_thread threads[2];
    char scratches[2];
    atomic_int runs[LKS_PIECES], stolen, mistakes;
} team;

/* The owner's first piece lasts until another thread has come to help. */
static bool count_runs(lks_thread *thread, void *const *buffers) {
    team *t = buffers[0];
    t->mistakes += thread->in_group != 0;
    t->stolen += thread->scratch != &t->scratches[0];
    while (thread->first_piece == 0 && !t->stolen && lks_pool_can_help(t->pool)) sched_yield();
    for (int64_t piece = thread->first_piece; piece < thread->end_piece; piece++) t->runs[piece]++;
    return true;
}

static void work_alone(void *context, int member) {
    team *t = context;
    for (int round = 1; round <= ROUNDS; round++) {
        if (member == 0) {
            if (round % 50 == 0) usleep(20000); /* the other goes to sleep */
            t->stolen = 0;
            lks_run_stealable(t->offers, t->pool, 0, &t->threads[0], count_runs, (void *[]){t});
            for (int piece = 0; piece < LKS_PIECES; piece++) t->mistakes += t->runs[piece] != round;
        }
        lks_wait_stealing(t->offers, t->pool, -1, &t->threads[member]);
    }
}

START_TEST(each_piece_runs_once_before_its_owner_goes_on) {
    static _Alignas(lks_offers) char room[sizeof(lks_offers) + 2 * sizeof(lks_offer)];
    team t = {.offers = (lks_offers *)room};
    t.offers->count = 2;
    for (int i = 0; i < 2; i++) t.threads[i] = (lks_thread){.in_group = i, .scratch = &t.scratches[i]};
    ck_assert_int_eq(lks_pool_open(2, 1, &t.pool, NULL), LKS_OK);
    lks_pool_run(t.pool, work_alone, &t);
    ck_assert_int_eq(t.mistakes, 0);
    ck_assert_int_eq(t.runs[LKS_PIECES - 1], ROUNDS);
    ck_assert_int_eq(t.offers->idle, 0);
    lks_pool_close(t.pool);
}

/* Its kernels are long enough. With one row, the second replica has nothing to do but to steal. */
static const char model[] = "import nn\n"
                            "step s(x: f32[batch, 601, 300]) {\n"
                            "  y = nn.softmax(nn.dense(nn.dropout(sin(x), 0.5, true), 1000))\n"
                            "  z = sum(exp(y[:, :, :, None] * f32(arange(4))), axis=[2, 3])\n"
                            "  return y, z\n"
                            "}";

START_TEST(stolen_pieces_give_the_same_bits) {
    test_run *alone = test_open(model, (test_way){.engine = &test_compiled, .batch = 1});
    test_run *helped =
        test_open(model, (test_way){.engine = &test_compiled, .batch = 1, .replicas = 1 + _i, .threads = 2 - _i});
    for (int call = 0; call < 5; call++) {
        test_call(alone);
        test_call(helped);
        test_assert_same(helped, alone, 0);
    }
    test_close(alone);
    test_close(helped);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("stealing");
    TCase *all = tcase_create("all");
    tcase_add_test(all, each_piece_runs_once_before_its_owner_goes_on);
    tcase_add_loop_test(all, stolen_pieces_give_the_same_bits, 0, 2);
    suite_add_tcase(suite, all);
    return suite;
}
