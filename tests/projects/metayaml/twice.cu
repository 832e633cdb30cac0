#include "twice.h"

#include <algorithm>

__global__ void twice_kernel(float* values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= 2;
}

static bool on_gpu(float* values, int count) {
  float* shared;
  if (cudaMallocManaged(&shared, count * sizeof(float)) != cudaSuccess) return false;
  std::copy_n(values, count, shared);
  twice_kernel<<<(count + 255) / 256, 256>>>(shared, count);
  bool done = cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
  if (done) std::copy_n(shared, count, values);
  cudaFree(shared);
  return done;
}

void twice(float* values, int count) {
  if (on_gpu(values, count)) return;
  for (int i = 0; i < count; ++i) values[i] *= 2;
}
