// The kernels, as the bindings see them: no CUDA, framework or Python types.
//
// Buffers are dense and row-major, and the caller has checked their sizes. Each function returns
// null, or the CUDA error's text: exceptions must not cross XLA's or TensorFlow's frames.
#pragma once

#include <cstdint>

namespace fusedops {

enum class DType { float32, bfloat16 };

// Where to run. With `cuda`, the caller has made the stream's device current.
struct Device {
  bool cuda = false;
  void* stream = nullptr;
};

// A tensor seen as a matrix whose rows lie along its last axis.
struct Matrix {
  Matrix(int64_t size, int64_t cols) : rows(cols == 0 ? 0 : size / cols), cols(cols) {}
  int64_t rows;
  int64_t cols;
};

// These functions are all that the library exports.
#pragma GCC visibility push(default)

[[nodiscard]] const char* rms_norm(Device device, DType dtype, Matrix shape, float eps,
                                   const void* x, const void* weight, void* y);

// `scratch` has room for one float per row.
[[nodiscard]] const char* rms_norm_backward(Device device, DType dtype, Matrix shape, float eps,
                                            const void* dy, const void* x, const void* weight,
                                            void* dx, void* dweight, float* scratch);

[[nodiscard]] const char* swiglu(Device device, DType dtype, int64_t size, const void* gate,
                                 const void* up, void* y);

[[nodiscard]] const char* swiglu_backward(Device device, DType dtype, int64_t size, const void* dy,
                                          const void* gate, const void* up, void* dgate, void* dup);

#pragma GCC visibility pop

}  // namespace fusedops
