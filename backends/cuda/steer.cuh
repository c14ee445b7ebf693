// Moves a loop's counter on, and decides whether a body runs. As lks_cuda_steering in program.h.
struct Steering {
  int *counter; // the trip, the end, and whether to go on
  const int *begin, *end;
  const unsigned char *go;
  unsigned long long handles[2]; // of the conditional nodes for the body, and for the other branch
  int handle_count, starts;
};

static __device__ bool decide(const Steering &s) {
  if (!s.counter) return *s.go;
  s.counter[0] = !s.starts ? s.counter[0] + 1 : s.begin ? *s.begin : 0;
  if (s.end) s.counter[1] = *s.end;
  return s.counter[2] = s.go ? *s.go : s.counter[0] < s.counter[1];
}

#ifdef IN_GRAPH
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);
#endif

extern "C" __global__ void __launch_bounds__(1) steer(const Steering s) {
  const bool go = decide(s);
#ifdef IN_GRAPH
  cudaGraphSetConditional(s.handles[0], go);
  if (s.handle_count > 1) cudaGraphSetConditional(s.handles[1], !go);
#endif
}
