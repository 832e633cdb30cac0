#pragma once
#include "widths.h"

template <class Activation, int Width>
__global__ void filter(const float* in, const float* weights, float* out, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i + Width > count) return;
  float sum = 0;
#pragma unroll
  for (int tap = 0; tap < Width; ++tap) sum += weights[tap] * Activation{}(in[i + tap]);
  out[i] = sum;
}

template <class Activation, int Width = widths>
int launch(int width, const float* in, const float* weights, float* out, int count) {
  if (width == Width) {
    filter<Activation, Width><<<(count + 255) / 256, 256>>>(in, weights, out, count);
    return cudaGetLastError();
  }
  if constexpr (Width > 1) return launch<Activation, Width - 1>(width, in, weights, out, count);
  return cudaErrorInvalidValue;
}
