#include "filter.cuh"

struct Softplus {
  __device__ float operator()(float x) const { return log1pf(expf(x)); }
};

int softplus(int width, const float* in, const float* weights, float* out, int count) {
  return launch<Softplus>(width, in, weights, out, count);
}
