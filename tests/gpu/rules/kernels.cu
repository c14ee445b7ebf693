// The kernels that the rules are shown with.
struct Args {
    float *out;
    const float *in;
    long long n;
};
struct __align__(16) Four {
    float v[4];
};
#define AT (blockIdx.x * blockDim.x + threadIdx.x)
extern "C" __device__ void cudaGraphSetConditional(unsigned long long, unsigned);

extern "C" __global__ void __launch_bounds__(256) add_one(const __grid_constant__ Args a) {
    for (long long i = AT; i < a.n; i += gridDim.x * blockDim.x) a.out[i] = a.in[i] + 1;
}

extern "C" __global__ void copy_four(const Args a) {
    *(Four *)a.out = *(const Four *)a.in;
}

template <class T> __device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(0xffffffffu, value, step);
    return value;
}

extern "C" __global__ void block_sum(const Args a) {
    __shared__ float sums[32];
    const float sum = warp_sum(a.in[AT]);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    const double total = warp_sum(threadIdx.x < blockDim.x / 32 ? (double)sums[threadIdx.x] : 0.0);
    if (threadIdx.x == 0) a.out[blockIdx.x] = (float)total;
}

// With n set, the lanes wait for each other.
extern "C" __global__ void reverse_warp(const Args a) {
    __shared__ float values[32];
    values[threadIdx.x] = a.in[threadIdx.x];
    if (a.n) __syncwarp();
    a.out[threadIdx.x] = values[31 - threadIdx.x];
}

extern "C" __global__ void overwrite_early(const Args a) {
    __shared__ float value;
    a.out[threadIdx.x] = value;
    __syncwarp();
    if (threadIdx.x == 63) value = 1;
}

extern "C" __global__ void read_shared(const Args a) {
    __shared__ float values[8];
    if (blockIdx.x == 0) values[0] = a.in[0];
    a.out[blockIdx.x] = values[a.n];
}

extern "C" __global__ void shuffle_after_exit(const Args a) {
    if (threadIdx.x < a.n) a.out[threadIdx.x] = __shfl_sync(0xffffffffu, a.in[threadIdx.x], 3);
}

extern "C" __global__ void split_barrier(const Args a) {
    if (threadIdx.x < a.n) {
        __syncthreads();
    } else {
        __syncthreads();
    }
}

extern "C" __global__ void last_writer(const Args a) {
    a.out[0] = AT;
}

extern "C" __global__ void arithmetic(const Args a) {
    a.out[0] = a.in[0] * a.in[0] - a.in[1];
    a.out[1] = fmaf(a.in[0], a.in[0], -a.in[1]);
    a.out[2] = a.in[2] * 0.25f;
    a.out[3] = (float)exp((double)a.in[0]);
}

// Sets the handle n to whether *out is below *in.
extern "C" __global__ void steer(const Args a) {
    cudaGraphSetConditional(a.n, *a.out < *a.in);
}
