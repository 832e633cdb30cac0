#include "mixing.cuh"

struct Softplus {
  static __device__ __forceinline__ float of(float x) { return logf(1 + expf(x)); }
};

extern "C" void mix_softplus(const c10::Half* in, float* out, int rows, int width) {
  launch_mix<Softplus>(in, out, rows, width);
}
