// Tensor cores, and the copies that feed them, from sm_80 on. All 32 lanes of a warp must call multiply_add and
// load_matrices together. A word holds two halves, with the earlier one low.
struct F16;
struct BF16;

extern __shared__ __align__(128) char shared_memory[]; // as much as the launch asks for

// c[16, 8] += a[16, 16] @ b[16, 8]. With g = lane / 4 and t = lane % 4 * 2, a lane holds pairs that start at
//   a: [g, t], [g + 8, t], [g, t + 8], [g + 8, t + 8], along the row
//   b: [t, g], [t + 8, g], down the column
//   c: [g, t], [g + 8, t], along the row
template <class Half> __device__ __forceinline__ void multiply_add(float *c, const u32 *a, const u32 *b);
template <> __device__ __forceinline__ void multiply_add<F16>(float *c, const u32 *a, const u32 *b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
template <> __device__ __forceinline__ void multiply_add<BF16>(float *c, const u32 *a, const u32 *b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

INLINE u32 shared_address(const void *pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// Four matrices of 8 by 8 halves in shared memory. Lane 8 * i + r gives row r of matrix i, aligned to 16 bytes.
// to[i] gets [g, t] and [g, t + 1] of matrix i, or if transposed [t, g] and [t + 1, g].
template <bool TRANSPOSED> INLINE void load_matrices(u32 *to, const void *row) {
  if (TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)) : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)) : "memory");
}

// Starts to fill 16 bytes of shared memory: the first `bytes` from global memory, and the rest with zeros. Both
// addresses are aligned to 16 bytes.
INLINE void start_copy(void *to, const void *from, u32 bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" : : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(bytes) : "memory");
}
// The thread's copies since the last call become a group, even if there are none.
INLINE void group_copies() { asm volatile("cp.async.commit_group;" : : : "memory"); }
// For all the thread's groups but the latest PENDING. Other threads see the data only after a barrier.
template <int PENDING> INLINE void await_copies() { asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory"); }
