#include "filter.cuh"

struct Silu {
  __device__ float operator()(float x) const { return x / (1 + expf(-x)); }
};

int silu(int width, const float* in, const float* weights, float* out, int count) {
  return launch<Silu>(width, in, weights, out, count);
}
