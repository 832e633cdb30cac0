#include "filter.cuh"

struct Mish {
  __device__ float operator()(float x) const { return x * tanhf(log1pf(expf(x))); }
};

int mish(int width, const float* in, const float* weights, float* out, int count) {
  return launch<Mish>(width, in, weights, out, count);
}
