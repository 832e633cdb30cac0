#include "mixing.cuh"

struct Gelu {
  static __device__ __forceinline__ float of(float x) { return 0.5f * x * (1 + erff(x * 0.70710678f)); }
};

extern "C" void mix_gelu(const c10::Half* in, float* out, int rows, int width) {
  launch_mix<Gelu>(in, out, rows, width);
}
