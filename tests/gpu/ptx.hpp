// The instructions that inline PTX may use. libraries/assembly.c turns each into a call of the function of its name,
// with the operands in the order of the text.
extern "C" {
size_t __cvta_generic_to_shared(const void *pointer) asm("sim_shared_address");
void sim_mma(bool is_bf16, float *sums, const unsigned *factors);
void sim_load_matrices(unsigned *words, unsigned address, bool transposed);
void ptx_cp_async_cg_shared_global(unsigned to, size_t from, int size, unsigned from_size) asm("sim_start_copy");
void ptx_cp_async_commit_group() asm("sim_commit_copies");
void ptx_cp_async_wait_group(int pending) asm("sim_await_copies");
}

SIM_INLINE size_t __cvta_generic_to_global(const void *pointer) { return (size_t)pointer; }

#define SIM_UNCHECKED static __attribute__((unused, no_sanitize("thread", "alignment", "bounds")))

#define SIM_MMA(type, is_bf16)                                                                                  \
    SIM_UNCHECKED void ptx_mma_sync_aligned_m16n8k16_row_col_f32_##type##_##type##_f32(                         \
        float &d0, float &d1, float &d2, float &d3, unsigned a0, unsigned a1, unsigned a2, unsigned a3,         \
        unsigned b0, unsigned b1, float c0, float c1, float c2, float c3) {                                     \
        float sums[] = {c0, c1, c2, c3};                                                                        \
        const unsigned factors[] = {a0, a1, a2, a3, b0, b1};                                                    \
        sim_mma(is_bf16, sums, factors);                                                                        \
        d0 = sums[0], d1 = sums[1], d2 = sums[2], d3 = sums[3];                                                 \
    }
SIM_MMA(f16, false)
SIM_MMA(bf16, true)

#define SIM_LDMATRIX(name, transposed)                                                                          \
    SIM_UNCHECKED void name(unsigned &r0, unsigned &r1, unsigned &r2, unsigned &r3, unsigned address) {         \
        unsigned words[4];                                                                                      \
        sim_load_matrices(words, address, transposed);                                                          \
        r0 = words[0], r1 = words[1], r2 = words[2], r3 = words[3];                                             \
    }
SIM_LDMATRIX(ptx_ldmatrix_sync_aligned_m8n8_x4_shared_b16, false)
SIM_LDMATRIX(ptx_ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16, true)

SIM_INLINE unsigned sim_round_to_bf16(float x) {
    const unsigned bits = __builtin_bit_cast(unsigned, x);
    return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
SIM_INLINE unsigned sim_round_to_f16(float x) {
    const unsigned bits = __builtin_bit_cast(unsigned, x), sign = bits >> 16 & 0x8000, size = bits & 0x7FFFFFFF;
    if (x != x) return 0x7FFF;
    if (size >= 0x47800000) return sign | 0x7C00;
    if (size < 0x38800000) return sign | (__builtin_bit_cast(unsigned, __builtin_fabsf(x) + 0.5f) & 0x7FF);
    return sign | (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
}

// The first source goes into the upper half.
SIM_INLINE void ptx_cvt_rn_bf16x2_f32(unsigned &d, float a, float b) { d = sim_round_to_bf16(a) << 16 | sim_round_to_bf16(b); }
SIM_INLINE void ptx_cvt_rn_f16x2_f32(unsigned &d, float a, float b) { d = sim_round_to_f16(a) << 16 | sim_round_to_f16(b); }
SIM_INLINE void ptx_cvt_f32_f16(float &d, unsigned short a) {
    const unsigned size = a & 0x7FFF, bits = (size << 13) + (size < 0x7C00 ? 0x38000000 : 0x70000000);
    d = (size < 0x400 ? size * 0x1p-24f : __builtin_bit_cast(float, bits)) * (a >> 15 ? -1 : 1);
}
SIM_INLINE void ptx_cvt_rn_bf16_f32(unsigned short &d, float a) { d = sim_round_to_bf16(a); }
SIM_INLINE void ptx_cvt_rn_f16_f32(unsigned short &d, float a) { d = sim_round_to_f16(a); }

// The special function unit. A result is off by the manual's whole bound, either way as its bits decide. Zeros,
// infinities and NaN are right, and subnormal numbers count as zeros.
SIM_INLINE float sim_flushed(float x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }
SIM_UNCHECKED float sim_estimate(double exact, unsigned ulps) {
    const unsigned bits = __builtin_bit_cast(unsigned, sim_flushed((float)exact)), size = bits & 0x7FFFFFFF;
    if (size < 0x800000 + ulps || size >= 0x7F800000 - ulps) return __builtin_bit_cast(float, bits);
    return __builtin_bit_cast(float, bits * 0x9E3779B1 >> 31 ? bits + ulps : bits - ulps);
}
SIM_INLINE void ptx_ex2_approx_ftz_f32(float &d, float a) { d = sim_flushed(a) == 0 ? 1 : sim_estimate(__builtin_exp2(a), 2); }
SIM_INLINE void ptx_rcp_approx_ftz_f32(float &d, float a) { d = sim_estimate(1.0 / sim_flushed(a), 1); }
SIM_INLINE void ptx_div_full_ftz_f32(float &d, float a, float b) { d = sim_estimate((double)sim_flushed(a) / sim_flushed(b), 2); }
SIM_INLINE void ptx_sqrt_approx_ftz_f32(float &d, float a) { d = sim_estimate(__builtin_sqrt(sim_flushed(a)), 1); }
SIM_INLINE void ptx_rsqrt_approx_ftz_f32(float &d, float a) { d = sim_estimate(1 / __builtin_sqrt(sim_flushed(a)), 2); }
