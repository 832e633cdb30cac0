#include "filter.cuh"

struct Gelu {
  __device__ float operator()(float x) const { return x * (1 + erff(x * 0.70710678f)) / 2; }
};

int gelu(int width, const float* in, const float* weights, float* out, int count) {
  return launch<Gelu>(width, in, weights, out, count);
}
