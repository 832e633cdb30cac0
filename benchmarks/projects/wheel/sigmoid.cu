#include "filter.cuh"

struct Sigmoid {
  __device__ float operator()(float x) const { return 1 / (1 + expf(-x)); }
};

int sigmoid(int width, const float* in, const float* weights, float* out, int count) {
  return launch<Sigmoid>(width, in, weights, out, count);
}
