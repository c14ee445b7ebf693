// Follows the back end's prelude and tensor_cores.cuh. One warp multiplies a[16, 16] by b[16, 16], both stored by rows.
struct Args {
    float *c;
    const u16 *factors;
    int fault;
};
enum { NONE, NO_WAIT, NO_BARRIER, LOST_LANE, MISALIGNED_ROW, MISALIGNED_COPY };

template <class Half> INLINE void product(const Args &args) {
    const int lane = threadIdx.x, row = lane % 16, column = lane / 16 * 8;
    u16(*tiles)[16][16] = (u16(*)[16][16])shared_memory;
    // The last three items of b are left to be zeros.
    for (int i = 0; i < 2; i++)
        start_copy(tiles[i][0] + 8 * lane, args.factors + 256 * i + 8 * lane + (args.fault == MISALIGNED_COPY),
                   i == 1 && lane == 31 ? 10 : 16);
    group_copies();
    args.fault == NO_WAIT ? await_copies<1>() : await_copies<0>();
    if (args.fault != NO_BARRIER) __syncthreads();
    u32 a[4], b[4];
    load_matrices<false>(a, &tiles[0][row][column + (args.fault == MISALIGNED_ROW)]);
    load_matrices<true>(b, &tiles[1][row][column]);
    if (args.fault == LOST_LANE && lane == 5) return;
    for (int half = 0; half < 2; half++) {
        float c[4] = {1, 1, 1, 1};
        multiply_add<Half>(c, a, b + 2 * half);
        EACH(4) args.c[(lane / 4 + l / 2 * 8) * 16 + half * 8 + lane % 4 * 2 + l % 2] = c[l];
    }
}

extern "C" __global__ void of_f16(const Args args) {
    product<F16>(args);
}

extern "C" __global__ void of_bf16(const Args args) {
    product<BF16>(args);
}
