#include "blas.h"

namespace tinyblas {

__global__ void axpy_kernel(float a, const float* x, float* y, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

void axpy(float a, const float* x, float* y, int count) {
  axpy_kernel<<<blocks(count), threads>>>(a, x, y, count);
}

}
