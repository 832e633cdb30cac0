#include "mixing.cuh"

struct Tanh {
  static __device__ __forceinline__ float of(float x) { return 1 - 2 / (1 + expf(2 * x)); }
};

extern "C" void mix_tanh(const c10::Half* in, float* out, int rows, int width) {
  launch_mix<Tanh>(in, out, rows, width);
}
