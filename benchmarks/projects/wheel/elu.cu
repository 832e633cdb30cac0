#include "filter.cuh"

struct Elu {
  __device__ float operator()(float x) const { return x > 0 ? x : expm1f(x); }
};

int elu(int width, const float* in, const float* weights, float* out, int count) {
  return launch<Elu>(width, in, weights, out, count);
}
