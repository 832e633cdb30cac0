// A small kernel, whose file takes nearly all its time to parse torch's headers.
#include <torch/extension.h>

__global__ void shift_kernel(float* data, float value, int64_t size) {
  int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < size) data[i] += value;
}

torch::Tensor shift(const torch::Tensor& input, double value) {
  torch::Tensor result = input.contiguous().clone();
  int64_t size = result.numel();
  shift_kernel<<<size / 256 + 1, 256>>>(result.data_ptr<float>(), value, size);
  return result;
}

TORCH_LIBRARY_FRAGMENT(kernels, library) { library.def("shift", &shift); }
