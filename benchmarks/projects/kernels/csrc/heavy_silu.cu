#include "mixing.cuh"

struct Silu {
  static __device__ __forceinline__ float of(float x) { return x / (1 + expf(-x)); }
};

extern "C" void mix_silu(const c10::Half* in, float* out, int rows, int width) {
  launch_mix<Silu>(in, out, rows, width);
}
