// Each op is a functor that computes one item (a row, a column or an element) in float32.
// The CPU and the GPU run the same functor, so a test on the CPU covers the GPU's arithmetic.
#include "kernels.h"

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define cudaError_t hipError_t
#define cudaGetErrorString hipGetErrorString
#define cudaGetLastError hipGetLastError
#define cudaStream_t hipStream_t
#define cudaSuccess hipSuccess
#else
#include <cuda_runtime.h>
#endif

#include <bfloat16.h>

#include <algorithm>
#include <cmath>

#define HOST_DEVICE __host__ __device__

namespace fusedops {
namespace {

constexpr int kWarpSize = 32;
constexpr int kBlockSize = 8 * kWarpSize;
constexpr int64_t kMaxBlocks = 65535;

// The threads that share one item: a whole warp, or a single thread.
struct Team {
  int lane;
  int size;

  // Every member must call this, and every member gets the total.
  HOST_DEVICE float sum(float value) const {
#ifdef __CUDA_ARCH__
    for (int offset = size / 2; offset > 0; offset /= 2) {
      value += __shfl_xor_sync(0xffffffff, value, offset);
    }
#elif defined(__HIP_DEVICE_COMPILE__)
    // A wavefront of 64 holds two teams.
    for (int offset = size / 2; offset > 0; offset /= 2) value += __shfl_xor(value, offset, size);
#endif
    return value;
  }
};

template <typename Op>
__global__ void kernel(Op op, int64_t items) {
  constexpr int size = Op::kTeamSize;
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t teams = int64_t{gridDim.x} * blockDim.x / size;
  const Team team{static_cast<int>(thread % size), size};
  for (int64_t item = thread / size; item < items; item += teams) op(item, team);
}

template <typename Op>
const char* run(Device device, int64_t items, Op op) {
  if (items == 0) return nullptr;  // CUDA refuses an empty grid.
  if (!device.cuda) {
    for (int64_t item = 0; item < items; ++item) op(item, Team{0, 1});
    return nullptr;
  }
  const int64_t needed = (items * Op::kTeamSize + kBlockSize - 1) / kBlockSize;
  const auto blocks = static_cast<unsigned>(std::min(needed, kMaxBlocks));
  kernel<<<blocks, kBlockSize, 0, static_cast<cudaStream_t>(device.stream)>>>(op, items);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

// Buffers of either dtype, read and written as float32.
struct Input {
  const void* data;
  DType dtype;

  HOST_DEVICE float operator[](int64_t i) const {
    return dtype == DType::float32 ? static_cast<const float*>(data)[i]
                                   : bfloat16::to_float(static_cast<const uint16_t*>(data)[i]);
  }
};

struct Output {
  void* data;
  DType dtype;

  HOST_DEVICE void set(int64_t i, float value) const {
    if (dtype == DType::float32) {
      static_cast<float*>(data)[i] = value;
    } else {
      static_cast<uint16_t*>(data)[i] = bfloat16::from_float(value);
    }
  }
};

HOST_DEVICE float inverse_rms(Input x, int64_t start, int64_t cols, float eps, Team team) {
  float squares = 0;
  for (int64_t col = team.lane; col < cols; col += team.size) {
    squares += x[start + col] * x[start + col];
  }
  return 1 / sqrtf(team.sum(squares) / cols + eps);
}

HOST_DEVICE float sigmoid(float value) { return 1 / (1 + expf(-value)); }

// y = x * scale * weight, where scale = 1 / sqrt(mean(x^2) + eps)
struct RmsNorm {
  static constexpr int kTeamSize = kWarpSize;
  int64_t cols;
  float eps;
  Input x, weight;
  Output y;

  HOST_DEVICE void operator()(int64_t row, Team team) const {
    const int64_t start = row * cols;
    const float scale = inverse_rms(x, start, cols, eps, team);
    for (int64_t col = team.lane; col < cols; col += team.size) {
      y.set(start + col, x[start + col] * scale * weight[col]);
    }
  }
};

// dx = scale * (g - n * mean(g * n)), where g = dy * weight and n = x * scale
struct RmsNormInputGradient {
  static constexpr int kTeamSize = kWarpSize;
  int64_t cols;
  float eps;
  Input dy, x, weight;
  Output dx;
  float* scales;

  HOST_DEVICE void operator()(int64_t row, Team team) const {
    const int64_t start = row * cols;
    const float scale = inverse_rms(x, start, cols, eps, team);
    float dot = 0;
    for (int64_t col = team.lane; col < cols; col += team.size) {
      dot += dy[start + col] * weight[col] * (x[start + col] * scale);
    }
    const float mean = team.sum(dot) / cols;
    for (int64_t col = team.lane; col < cols; col += team.size) {
      dx.set(start + col, scale * (dy[start + col] * weight[col] - x[start + col] * scale * mean));
    }
    if (team.lane == 0) scales[row] = scale;
  }
};

// One thread adds up a column in row order, so the result is the same on every run.
struct RmsNormWeightGradient {
  static constexpr int kTeamSize = 1;
  Matrix shape;
  Input dy, x;
  const float* scales;
  Output dweight;

  HOST_DEVICE void operator()(int64_t col, Team) const {
    float total = 0;
    for (int64_t row = 0; row < shape.rows; ++row) {
      const int64_t i = row * shape.cols + col;
      total += dy[i] * (x[i] * scales[row]);
    }
    dweight.set(col, total);
  }
};

// y = gate * sigmoid(gate) * up
struct SwiGlu {
  static constexpr int kTeamSize = 1;
  Input gate, up;
  Output y;

  HOST_DEVICE void operator()(int64_t i, Team) const {
    y.set(i, gate[i] * sigmoid(gate[i]) * up[i]);
  }
};

struct SwiGluGradient {
  static constexpr int kTeamSize = 1;
  Input dy, gate, up;
  Output dgate, dup;

  HOST_DEVICE void operator()(int64_t i, Team) const {
    const float g = gate[i];
    const float s = sigmoid(g);
    dgate.set(i, dy[i] * up[i] * s * (1 + g * (1 - s)));
    dup.set(i, dy[i] * g * s);
  }
};

}  // namespace

const char* rms_norm(Device device, DType dtype, Matrix shape, float eps, const void* x,
                     const void* weight, void* y) {
  return run(device, shape.rows, RmsNorm{shape.cols, eps, {x, dtype}, {weight, dtype}, {y, dtype}});
}

const char* rms_norm_backward(Device device, DType dtype, Matrix shape, float eps, const void* dy,
                              const void* x, const void* weight, void* dx, void* dweight,
                              float* scratch) {
  const RmsNormInputGradient by_row{
      shape.cols, eps, {dy, dtype}, {x, dtype}, {weight, dtype}, {dx, dtype}, scratch};
  if (const char* error = run(device, shape.rows, by_row)) return error;
  return run(device, shape.cols,
             RmsNormWeightGradient{shape, {dy, dtype}, {x, dtype}, scratch, {dweight, dtype}});
}

const char* swiglu(Device device, DType dtype, int64_t size, const void* gate, const void* up,
                   void* y) {
  return run(device, size, SwiGlu{{gate, dtype}, {up, dtype}, {y, dtype}});
}

const char* swiglu_backward(Device device, DType dtype, int64_t size, const void* dy,
                            const void* gate, const void* up, void* dgate, void* dup) {
  return run(device, size,
             SwiGluGradient{{dy, dtype}, {gate, dtype}, {up, dtype}, {dgate, dtype}, {dup, dtype}});
}

}  // namespace fusedops
