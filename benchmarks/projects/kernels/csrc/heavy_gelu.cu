#include "mixing.cuh"

struct Gelu {
  static __device__ __forceinline__ float of(float x) { return x / (1 + expf(-1.702f * x)); }
};

extern "C" void mix_gelu(const c10::Half* in, float* out, int rows, int width) {
  launch_mix<Gelu>(in, out, rows, width);
}
