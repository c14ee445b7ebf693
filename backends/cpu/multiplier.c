/* The instructions that tiles are made of. They round differently, so the choice among them must not depend on how the
 * work is shared. */
#include "backends/cpu/schedule.h"

#include <math.h>

/* For x86 cores that start two of them in a cycle. */
enum { MOST_ROWS = 16, FMA_LATENCY = 4, DOT_LATENCY = 6 };

/* LLVM likes to start on the next step early, and would spill sums for it. Few registers leave none to spare. */
static int usable_registers(const lks_cpu *cpu) {
    return cpu->registers > 16 ? cpu->registers - 2 : cpu->registers;
}

/* Each register of sums takes one instruction, of a row's broadcast terms and a vector of the columns'. */
static double broadcast_cycles(const lks_cpu *cpu, int rows, int vectors, int latency) {
    if (rows > MOST_ROWS || (rows + 1) * vectors + 1 > usable_registers(cpu)) return INFINITY;
    /* Each row is a stream of its own from the outer caches. */
    return fmax(fmax(rows * vectors / 2.0, 0.6 * (rows + vectors)), latency + 1) + 0.25 * rows + 0.1 * vectors;
}

static double fma_cycles(const lks_cpu *cpu, int rows, int vectors) {
    return broadcast_cycles(cpu, rows, vectors, FMA_LATENCY);
}

static double dot_cycles(const lks_cpu *cpu, int rows, int vectors) {
    return broadcast_cycles(cpu, rows, vectors, DOT_LATENCY);
}

/* The matrix units' counts are estimates, and have not been timed. Here a register holds the terms of two rows or
 * columns, and all the columns' stay loaded. */
static double mmla_cycles(const lks_cpu *cpu, int rows, int vectors) {
    enum { LATENCY = 6 };
    if ((rows + 2) * vectors + 1 > usable_registers(cpu)) return INFINITY;
    const double loads = rows / 2.0 + 2 * vectors;
    return fmax(fmax(rows * vectors / 2.0, 0.6 * loads), LATENCY) + 0.1 * loads;
}

static double amx_cycles(const lks_cpu *cpu, int rows, int vectors) {
    enum { REGISTERS = 8, REGISTER_ROWS = 16, PRODUCT_CYCLES = 16, LOAD_CYCLES = 8, LATENCY = 52 };
    (void)cpu;
    const int products = rows / REGISTER_ROWS * vectors, loads = rows / REGISTER_ROWS + vectors;
    if (products + loads > REGISTERS) return INFINITY;
    return fmax(fmax(products * PRODUCT_CYCLES, loads * LOAD_CYCLES), LATENCY);
}

/* A matrix unit pads the product to whole instructions and needs both factors packed. Vectors need only convert the
 * larger. The counts are estimates, and have not been timed. */
static bool matrix_unit_pays(const lks_kernel *kernel, lks_bf16_unit unit) {
    enum { PACKING_CYCLES = 3 }; /* for a vector of terms */
    static const struct costs {
        double side, terms;                 /* of one instruction */
        double rate, vector_rate;           /* products in a cycle, with the unit and without */
        double vector_terms, settling_rate; /* the second is sums in a cycle */
    } mmla = {2, 4, 32, 8, 8, 8}, amx = {16, 32, 512, 32, 32, 8};
    if (unit != LKS_BF16_MMLA && unit != LKS_BF16_AMX) return false;
    const struct costs *u = unit == LKS_BF16_AMX ? &amx : &mmla;
    const lks_product *product = kernel->product;
    const uint32_t last_axis = LKS_AXIS_BIT(31 - __builtin_clz(product->depth_axes));
    const double rows = lks_global_point_count(kernel, product->row_axes);
    const double columns = lks_global_point_count(kernel, product->column_axes);
    const double lines = lks_global_point_count(kernel, product->depth_axes & ~last_axis);
    const double length = lks_global_point_count(kernel, last_axis);
    const double depth = lines * length, padded = lines * ceil(length / u->terms) * u->terms;
    const double sums = ceil(rows / u->side) * ceil(columns / u->side) * u->side * u->side;
    const double with =
        sums * (padded / u->rate + 1 / u->settling_rate) + PACKING_CYCLES * (rows + columns) * padded / u->vector_terms;
    return with < depth * (rows * columns / u->vector_rate + fmax(rows, columns) / u->vector_terms);
}

/* Then neighbours in memory belong to different sums, and no instruction for several terms is of use. */
static bool has_contiguous_batch(const lks_product *product) {
    const int axis = lks_last_axis(product->batch_axes);
    return axis >= 0 && product->left.strides[axis] == 1 && product->right.strides[axis] == 1;
}

lks_multiplier lks_choose_multiplier(const lks_kernel *kernel, const lks_cpu *cpu) {
    const lks_product *product = kernel->product;
    const bool both_bf16 = !kernel->sum.exact && product->dtype == LKS_F32 && product->left.dtype == LKS_BF16 &&
                           product->right.dtype == LKS_BF16 && !has_contiguous_batch(product);
    if (both_bf16 && matrix_unit_pays(kernel, cpu->bf16))
        return cpu->bf16 == LKS_BF16_AMX
                   ? (lks_multiplier){LKS_BF16_AMX, LKS_BF16, .terms = 32, .group = 2, .rows = 16, amx_cycles}
                   : (lks_multiplier){LKS_BF16_MMLA, LKS_BF16, .terms = 4, .group = 4, .rows = 2, mmla_cycles};
    if (both_bf16 && (cpu->bf16 == LKS_BF16_DOT || cpu->bf16 == LKS_BF16_AMX))
        return (lks_multiplier){LKS_BF16_DOT, LKS_BF16, .terms = 2, .group = 2, .rows = 1, dot_cycles};
    return (lks_multiplier){LKS_NO_BF16_UNIT, product->dtype, .terms = 1, .group = 1, .rows = 1, fma_cycles};
}
