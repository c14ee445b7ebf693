/* Products of bf16 on the matrix unit of $TEST_CPU. */
#include "tests/backends/exact_products.h"
#include "tests/backends/only_kernel.h"
#include "tests/emulators/emulators.h"
#include "tests/helpers/suite.h"

#include <stdlib.h>

static const struct {
    const char *inputs, *product;
    const char *shows; /* more words of its schedule */
} products[] = {
    {"x: bf16[batch, 64], w: bf16[64, 96], b: bf16[96]", "relu(x @ w + b)", ""},
    {"x: bf16[batch, 62], w: bf16[62, 54]", "x[:, :-1] @ w[:-1, :-1]", ""},
    {"x: bf16[batch, 92], w: bf16[71, 92]", "x[:, :-1] @ transpose(w[:-1, :-1])", ""},
    {"x: bf16[batch, 51], w: bf16[batch, 301]", "transpose(f32(x[:, :-1])) @ f32(w[:, :-1])", ""},
    {"x: bf16[batch, 60], w: bf16[30, 80]", "transpose(x[:, ::-2] @ w[:, ::2])", ""},
    {"x: bf16[batch, 2, 15, 30], w: bf16[batch, 19, 2, 30]", "x @ transpose(w, [0, 2, 3, 1])", ""},
    {"x: bf16[16, 6002], w: bf16[6002, 66]", "f32(x[:-1, :-1]) @ f32(w[:-1, :-1])", "depth blocks"},
    {"x: bf16[8301, 12], w: bf16[8301, 16]", "transpose(f32(x)) @ f32(w)", "runs of"},
    {"x: bf16[batch, 5, 9, 9], w: bf16[3, 3, 9, 24]", "conv2d(x, w)", ""},
};

static const char *cpu(void) {
    return getenv("TEST_CPU");
}

static const char *program(lks_arena *arena, const char *inputs, const char *product) {
    return lks_format(arena, "step s(%s) { y = %s; return y }", inputs, product);
}

static bool takes_the_unit(const char *text, const char *words) {
    const only_kernel only = lower_only_kernel(text, CAPACITY);
    const lks_cpu target = cpu_called(cpu());
    const lks_schedule schedule = schedule_on(only.kernel, &target, 1);
    const bool takes = schedule.tiling && schedule.tiling->multiplier.unit == target.bf16;
    ck_assert_msg(strstr(key_of(&schedule), words), "%.1000s", strstr(key_of(&schedule), "sum order"));
    test_close(only.run);
    return takes;
}

START_TEST(a_product_is_exact) {
    lks_arena arena = {0};
    const char *text = program(&arena, products[_i].inputs, products[_i].product);
    ck_assert(takes_the_unit(text, products[_i].shows));
    assert_exact(text, (test_way){.cpu = cpu(), .batch = 37, .threads = 2});
    if (strstr(text, "batch")) assert_exact(text, (test_way){.cpu = cpu(), .batch = 1, .replicas = 2});
    lks_arena_release(&arena);
}

static const char plain[] = "step s(x: bf16[batch, 61], w: bf16[61, 45]) { y = f32(x) @ f32(w); return y }";

/* The last term has padding beside it, and a tile's other rows and columns. */
START_TEST(an_infinity_stays_in_its_row_or_column) {
    const test_way way = {.engine = &test_compiled, .cpu = cpu(), .batch = 35, .capacity = CAPACITY};
    test_run *runs[] = {test_open(plain, way), test_open(plain, test_reference(way))};
    for (int i = 0; i < LKS_COUNT(runs); i++) {
        for (int k = 0; k < runs[i]->feeds.count; k++)
            test_put(&runs[i]->feeds.items[k], runs[i]->feeds.items[k].count - 1, INFINITY);
        test_call(runs[i]);
    }
    test_assert_same(runs[0], runs[1], 1e-6);
    for (int i = 0; i < LKS_COUNT(runs); i++) test_close(runs[i]);
}

/* Two rows alone would not be worth the unit, which rounds in a way of its own. */
START_TEST(the_bits_are_the_same_on_many_replicas) {
    test_run *one = test_open(plain, (test_way){.engine = &test_compiled, .cpu = cpu(), .batch = 16}),
             *many = test_open(plain, (test_way){.engine = &test_compiled, .cpu = cpu(), .batch = 16, .replicas = 8});
    test_call(one);
    test_call(many);
    test_assert_same(many, one, 0);
    test_close(one);
    test_close(many);
}

START_TEST(it_is_declined_where_padding_or_packing_would_cost_more) {
    ck_assert(takes_the_unit(plain, ""));
    ck_assert(!takes_the_unit("step s(x: bf16[2, 64], w: bf16[64, 96]) { y = x @ w; return y }", ""));
    ck_assert(
        !takes_the_unit("step s(x: bf16[batch, 12, 12, 1], w: bf16[5, 1, 1, 8]) { y = conv2d(x, w); return y }", ""));
    ck_assert(!takes_the_unit("step s(x: f32[batch, 64], w: bf16[64, 96]) { y = x @ f32(w); return y }", ""));
}

Suite *test_suite(void) {
    test_skip_unless_runs(cpu());
    Suite *suite = suite_create(cpu());
    TCase *all = tcase_create("all");
    test_add_costly_loop(all, a_product_is_exact, LKS_COUNT(products));
    tcase_add_test(all, an_infinity_stays_in_its_row_or_column);
    tcase_add_test(all, the_bits_are_the_same_on_many_replicas);
    tcase_add_test(all, it_is_declined_where_padding_or_packing_would_cost_more);
    suite_add_tcase(suite, all);
    return suite;
}
