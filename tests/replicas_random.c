/* Random programs over the batch axis, with their gradients: replicated and optimized, each must give the one-device
 * result. They meet the mixtures of views, sums and control flow that nobody thinks to write down. */
#include "ir/builder.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

enum { PROGRAMS = 200, COMPILED_PROGRAMS = 40, OPS = 24, MAX_RANK = 4, MAX_ELEMENTS = 2000, MAX_DEPTH = 2 };

typedef struct {
    lks_builder b;
    lks_values pool; /* the f64 values within reach */
    int64_t seed, draws;
    int depth;
} writer;

static int draw(writer *w, int bound) {
    return (int)(test_random("program", w->seed * 100000 + w->draws++) * bound);
}

/* Mostly a recent one, so that chains grow long. */
static lks_value *pick(writer *w) {
    const int reach = draw(w, 3) > 0 && w->pool.count > 3 ? 3 : w->pool.count;
    return w->pool.items[w->pool.count - 1 - draw(w, reach)];
}

static lks_dim pick_dim(writer *w) {
    return draw(w, 3) == 0 ? lks_symbolic(LKS_BATCH) : lks_fixed(1 + draw(w, 3));
}

/* Sums the axes of `x` that `shape` has no place for, and broadcasts the rest. */
static lks_value *fitted(writer *w, lks_value *x, lks_type shape) {
    lks_axes summed = {0}, kept = {0};
    for (int axis = 0, next = 0; axis < x->type.rank; axis++) {
        int place = next;
        while (place < shape.rank && !lks_dim_equal(shape.dims[place], x->type.dims[axis])) place++;
        if (place == shape.rank) {
            summed.at[summed.count++] = axis;
        } else {
            kept.at[kept.count++] = place;
            next = place + 1;
        }
    }
    return lks_broadcast(&w->b, lks_reduce(&w->b, LKS_OP_SUM, x, summed), shape, kept);
}

static lks_value *operand_like(writer *w, lks_type shape) {
    static const double numbers[] = {0, 1, -1, 2, 0.3};
    if (draw(w, 4) == 0) return lks_full(&w->b, shape, numbers[draw(w, LKS_COUNT(numbers))]);
    return fitted(w, pick(w), shape);
}

static lks_value *write_elementwise(writer *w, lks_value *x) {
    static const lks_op ops[] = {LKS_OP_ADD, LKS_OP_ADD, LKS_OP_SUB, LKS_OP_MUL};
    if (draw(w, 4) == 0) return lks_unary(&w->b, draw(w, 2) ? LKS_OP_NEG : LKS_OP_TANH, x);
    return lks_binary(&w->b, ops[draw(w, LKS_COUNT(ops))], x, operand_like(w, x->type));
}

static lks_value *write_where(writer *w, lks_value *x) {
    lks_value *condition = lks_with_number(&w->b, LKS_OP_GT, operand_like(w, x->type), 0.123);
    return lks_where(&w->b, condition, x, operand_like(w, x->type));
}

static lks_value *write_new_axis(writer *w, lks_value *x) {
    const int axis = draw(w, x->type.rank + 1);
    const lks_type shape = lks_insert_axis(x->type, axis, pick_dim(w));
    if (lks_dim_is(shape.dims[axis], 1)) return lks_reshape(&w->b, x, shape);
    const lks_axes added = lks_axis_range(axis, axis + 1);
    return lks_broadcast(&w->b, x, shape, lks_other_axes(&added, shape.rank));
}

/* Each axis of `x` is its own, shared or summed over, and the other operand may have one more. */
static lks_value *write_product(writer *w, lks_value *x) {
    lks_type other = lks_scalar_type(LKS_F64);
    lks_axes labels = {.count = x->type.rank}, other_labels = {0};
    int rank = 0;
    for (int axis = 0; axis < x->type.rank; axis++) {
        const int role = draw(w, 3);
        labels.at[axis] = role == 0 ? LKS_MAX_RANK + axis : rank++;
        if (role == 1) continue;
        other.dims[other.rank++] = x->type.dims[axis];
        other_labels.at[other_labels.count++] = labels.at[axis];
    }
    if (draw(w, 3) > 0) {
        other.dims[other.rank++] = pick_dim(w);
        other_labels.at[other_labels.count++] = rank++;
    }
    return lks_dot(&w->b, x, labels, operand_like(w, other), other_labels, rank);
}

static void write_ops(writer *w, int count);

static lks_block *write_block(writer *w, const lks_value *like, bool carries) {
    const int reach = w->pool.count;
    lks_block *block = lks_begin_block(&w->b);
    lks_value *carried = NULL;
    if (carries) {
        lks_value *counter = lks_param(&w->b, lks_scalar_type(LKS_I32));
        carried = lks_param(&w->b, like->type);
        LKS_PUSH(w->b.arena, w->pool, lks_cast(&w->b, counter, LKS_F64));
        if (draw(w, 2)) LKS_PUSH(w->b.arena, w->pool, lks_unary(&w->b, LKS_OP_TANH, carried));
    }
    w->depth++;
    write_ops(w, draw(w, 5));
    w->depth--;
    lks_value *next = operand_like(w, like->type);
    lks_yield(&w->b, carried && draw(w, 3) > 0 ? lks_binary(&w->b, LKS_OP_ADD, carried, next) : next);
    lks_end_block(&w->b);
    w->pool.count = reach;
    return block;
}

static lks_value *write_control(writer *w, lks_value *x) {
    if (w->depth == MAX_DEPTH) return x;
    if (draw(w, 2)) {
        lks_value *begin = lks_integer(&w->b, LKS_I32, 1), *end = lks_integer(&w->b, LKS_I32, 1 + draw(w, 4));
        lks_block *body = write_block(w, x, true);
        return lks_emit_control(&w->b, LKS_OP_FOR, (lks_value *[]){begin, end, x}, 3, body, NULL)->results[0];
    }
    lks_value *condition = lks_with_number(&w->b, LKS_OP_GT, operand_like(w, lks_scalar_type(LKS_F64)), 0.123);
    lks_block *first = write_block(w, x, false), *second = write_block(w, x, false);
    return lks_emit_control(&w->b, LKS_OP_IF, &condition, 1, first, second)->results[0];
}

static lks_value *write_merge(writer *w, lks_value *x, int axis) {
    lks_dim merged;
    if (axis == 0 || !lks_dim_multiply(x->type.dims[axis - 1], x->type.dims[axis], &merged)) return x;
    return lks_reshape(&w->b, x, lks_with_dim(lks_remove_axis(x->type, axis), axis - 1, merged));
}

static lks_value *write_slice(writer *w, lks_value *x, int axis) {
    lks_dim size = x->type.dims[axis], last = size;
    last.offset--;
    if (!size.symbol && size.offset > 1 && draw(w, 2)) return lks_slice(&w->b, x, axis, lks_fixed(draw(w, 2)), last, 1);
    return draw(w, 2) ? lks_slice(&w->b, x, axis, last, size, -1) : lks_slice(&w->b, x, axis, last, lks_fixed(1), 1);
}

static lks_value *write_pad(writer *w, lks_value *x, int axis) {
    lks_dim size = x->type.dims[axis];
    size.offset += 2;
    const int fill = draw(w, 2);
    return lks_pad(&w->b, x, fill, axis, lks_fixed(draw(w, 3)), size, 1);
}

static lks_value *write_indexing(writer *w, lks_value *x, int axis) {
    const lks_attrs along = {.axis = axis};
    lks_value *last = lks_with_number(&w->b, LKS_OP_SUB, lks_size(&w->b, x->type.dims[axis], LKS_I32), 1);
    const lks_type slice = lks_with_dim(x->type, axis, lks_fixed(1));
    switch (draw(w, 4)) {
    case 0: return lks_index(&w->b, x, axis, last);
    case 1: return lks_emit(&w->b, LKS_OP_UPDATE, x, operand_like(w, slice), last, &along);
    case 2: return lks_emit(&w->b, LKS_OP_TAKE_ALONG, x, lks_splat(&w->b, last, slice), NULL, &along);
    default: {
        const lks_type ids = {.dtype = LKS_I32, .rank = 1, .dims = {pick_dim(w)}};
        lks_value *rows = lks_size(&w->b, x->type.dims[0], LKS_I32);
        return lks_emit(&w->b, LKS_OP_TAKE, x, lks_binary(&w->b, LKS_OP_MOD, lks_iota(&w->b, ids, 0), rows), NULL,
                        NULL);
    }
    }
}

static lks_value *write_along_an_axis(writer *w, lks_value *x) {
    if (x->type.rank == 0) return write_new_axis(w, x);
    const int axis = draw(w, x->type.rank);
    const lks_attrs along = {.axis = axis};
    switch (draw(w, 10)) {
    case 0: return lks_move_axis(&w->b, x, axis, draw(w, x->type.rank));
    case 1: return write_merge(w, x, axis);
    case 2: return write_slice(w, x, axis);
    case 3: return write_pad(w, x, axis);
    case 4: return lks_emit(&w->b, LKS_OP_CONCAT, x, operand_like(w, x->type), NULL, &along);
    case 5: return lks_emit(&w->b, LKS_OP_CUMSUM, x, NULL, NULL, &along);
    case 6: return write_indexing(w, x, axis);
    case 7:
        return lks_unary(&w->b, LKS_OP_STOP_GRADIENT, lks_reduce(&w->b, LKS_OP_MAX, x, lks_axis_range(axis, axis + 1)));
    default: return lks_reduce(&w->b, LKS_OP_SUM, x, lks_axis_range(axis, axis + 1));
    }
}

/* x * scale, which each replica comes to after another number of trips. */
static lks_value *write_divergent_loop(writer *w, lks_value *x, lks_value *scale) {
    lks_value *id = lks_emit(&w->b, LKS_OP_REPLICA_ID, NULL, NULL, NULL, NULL);
    lks_value *bounds[] = {lks_integer(&w->b, LKS_I32, -1), id, lks_unary(&w->b, LKS_OP_NEG, x)};
    lks_block *body = lks_begin_block(&w->b);
    lks_value *first = lks_with_number(&w->b, LKS_OP_LT, lks_param(&w->b, id->type), 0);
    lks_value *carried = lks_param(&w->b, x->type);
    lks_yield(&w->b, lks_where(&w->b, first, lks_binary(&w->b, LKS_OP_MUL, x, scale), carried));
    lks_end_block(&w->b);
    return lks_emit_control(&w->b, LKS_OP_FOR, bounds, 3, body, NULL)->results[0];
}

/* Replica ops, used so that the number of replicas cancels out. */
static lks_value *write_own_work(writer *w, lks_value *x) {
    const int axis = lks_find_axis(&x->type, LKS_BATCH);
    const lks_attrs along = {.axis = axis}, summing = {.reduction = LKS_OP_SUM};
    lks_value *scale = operand_like(w, lks_scalar_type(LKS_F64));
    if (axis < 0) {
        lks_value *total = lks_emit(&w->b, LKS_OP_ALL_REDUCE, write_divergent_loop(w, x, scale), NULL, NULL, &summing);
        return lks_with_number(&w->b, LKS_OP_DIV, total, w->b.graph->module->replicas);
    }
    const lks_type rest = lks_remove_axis(x->type, axis);
    if (x->type.dims[axis].offset != 0 || !lks_is_fixed(&rest)) return x;
    if (draw(w, 3) == 0) return write_divergent_loop(w, x, scale);
    lks_value *own = lks_binary(&w->b, LKS_OP_MUL, lks_emit(&w->b, LKS_OP_LOCAL, x, NULL, NULL, &along), scale);
    if (draw(w, 2)) return lks_emit(&w->b, LKS_OP_SHARDED, own, NULL, NULL, &along);
    own = lks_reduce(&w->b, LKS_OP_SUM, own, lks_axis_range(axis, axis + 1));
    return lks_emit(&w->b, LKS_OP_ALL_REDUCE, own, NULL, NULL, &summing);
}

static void write_ops(writer *w, int count) {
    static lks_value *(*const writers[])(writer *, lks_value *) = {
        write_elementwise,   write_elementwise,   write_where,        write_new_axis,
        write_product,       write_own_work,      write_control,      write_along_an_axis,
        write_along_an_axis, write_along_an_axis, write_along_an_axis};
    const lks_sizes largest = {.of[LKS_BATCH] = 7};
    for (int i = 0; i < count; i++) {
        lks_value *x = pick(w);
        x = writers[draw(w, LKS_COUNT(writers))](w, x);
        if (x->type.rank <= MAX_RANK && lks_element_count(&x->type, &largest) <= MAX_ELEMENTS)
            LKS_PUSH(w->b.arena, w->pool, x);
    }
}

static void add_output(writer *w, lks_step *step, lks_value *value) {
    lks_yield(&w->b, value);
    LKS_PUSH(w->b.arena, step->outputs, "y");
}

static void write_program(lks_module *module, const void *seed) {
    const lks_dim batch = lks_symbolic(LKS_BATCH);
    const lks_input inputs[] = {{.name = "w", .type = {LKS_F64, 2, {lks_fixed(3), lks_fixed(2)}}},
                                {.name = "x", .type = {LKS_F64, 2, {batch, lks_fixed(3)}}},
                                {.name = "z", .type = {LKS_F64, 3, {batch, lks_fixed(2), lks_fixed(3)}}}};
    writer w = {.b = lks_new_graph(module), .seed = *(const int *)seed};
    lks_step *step = LKS_NEW(module->arena, lks_step, 1);
    *step = (lks_step){.name = "random", .graph = w.b.graph};
    for (int i = 0; i < LKS_COUNT(inputs); i++) {
        LKS_PUSH(module->arena, step->inputs, inputs[i]);
        LKS_PUSH(module->arena, step->feeds, (lks_feed){.input = i});
        LKS_PUSH(module->arena, w.pool, lks_param(&w.b, inputs[i].type));
    }
    write_ops(&w, OPS);
    lks_value *loss = lks_number(&w.b, LKS_F64, 0);
    for (int i = 0; i < 4; i++) {
        lks_value *y = pick(&w);
        if (i % 2) add_output(&w, step, y);
        loss = lks_binary(&w.b, LKS_OP_ADD, loss, fitted(&w, lks_unary(&w.b, LKS_OP_TANH, y), loss->type));
    }
    add_output(&w, step, loss);
    for (int i = 0; i < 2; i++) add_output(&w, step, lks_emit(&w.b, LKS_OP_GRAD, loss, w.pool.items[i], NULL, NULL));
    LKS_PUSH(module->arena, module->steps, step);
}

static void compare(int seed, test_way way) {
    test_run *wanted = test_try_open_made(write_program, &seed, test_reference(way));
    test_run *got = test_try_open_made(write_program, &seed, way);
    test_call(wanted);
    test_call(got);
    test_assert_same(got, wanted, 1e-8);
    test_close(got);
    test_close(wanted);
}

START_TEST(a_random_program_gives_the_one_device_result) {
    static const test_way ways[] = {{.replicas = 1, .batch = 3, .optimize = true},
                                    {.replicas = 2, .batch = 1, .optimize = true},
                                    {.replicas = 3, .batch = 7, .optimize = true},
                                    {.replicas = 3, .batch = 2},
                                    {.replicas = 8, .batch = 5, .optimize = true}};
    for (int i = 0; i < LKS_COUNT(ways); i++) compare(_i, ways[i]);
}
END_TEST

START_TEST(so_does_a_compiled_one) {
    compare(_i, (test_way){.engine = &test_compiled, .replicas = 1 + _i % 4, .batch = 1 + _i % 7, .capacity = 9});
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("random programs");
    TCase *tests = tcase_create("replicas"), *compiled = tcase_create("compiled");
    test_add_costly_loop(tests, a_random_program_gives_the_one_device_result, PROGRAMS);
    test_add_costly_loop(compiled, so_does_a_compiled_one, COMPILED_PROGRAMS);
    suite_add_tcase(suite, tests);
    suite_add_tcase(suite, compiled);
    return suite;
}
