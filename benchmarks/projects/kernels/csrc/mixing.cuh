// Kernels that are unrolled for each width, so that nearly all their time is cicc's and ptxas's.
#pragma once

#include <c10/cuda/CUDAException.h>
#include <c10/util/Half.h>

#include <utility>

#include "widths.h"

// Like a tile layout's arithmetic, this folds into a constant once the loops are unrolled.
template <int Width>
__device__ __forceinline__ int partner(int i, int round) {
#pragma unroll
  for (int bit = 0; bit < 4; ++bit) i = (i ^ (round >> bit & 1) << bit) * 5 + 1;
  return i % Width;
}

template <class Activation, int Width>
__global__ void mix(const c10::Half* __restrict__ in, float* __restrict__ out, int rows) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float values[Width];
#pragma unroll
  for (int i = 0; i < Width; ++i) values[i] = in[row * Width + i];
#pragma unroll
  for (int round = 0; round < 32; ++round) {
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      values[i] = Activation::of(values[i] - values[partner<Width>(i, round)] / (round + 2));
    }
  }
#pragma unroll
  for (int i = 0; i < Width; ++i) out[row * Width + i] = values[i];
}

template <class Activation, int... Extra>
void launch_mix(const c10::Half* in, float* out, int rows, int width,
                std::integer_sequence<int, Extra...>) {
  int blocks = (rows + 127) / 128;
  ((width == 16 + Extra ? mix<Activation, 16 + Extra><<<blocks, 128>>>(in, out, rows) : void()), ...);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

template <class Activation>
void launch_mix(const c10::Half* in, float* out, int rows, int width) {
  launch_mix<Activation>(in, out, rows, width, std::make_integer_sequence<int, widths>());
}
