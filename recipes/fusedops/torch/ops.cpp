// PyTorch ops on the stable ABI. Autograd and shape inference are in fusedops/torch/__init__.py.
#include <Python.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <optional>
#include <tuple>

#include <fusedops/kernels.h>

namespace {

using torch::headeronly::ScalarType;
using torch::stable::contiguous;
using torch::stable::new_empty;
using torch::stable::Tensor;

// Keeps a tensor's GPU current while it lives, and names torch's stream on that GPU.
class DeviceScope {
 public:
  explicit DeviceScope(const Tensor& tensor) {
    if (!tensor.is_cuda()) return;
    const auto index = tensor.get_device_index();
    guard_.emplace(index);
    device_.cuda = true;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(index, &device_.stream));
  }

  fusedops::Device device() const { return device_; }

 private:
  std::optional<torch::stable::accelerator::DeviceGuard> guard_;
  fusedops::Device device_;
};

fusedops::DType dtype_of(const Tensor& tensor) {
  const ScalarType type = tensor.scalar_type();
  STD_TORCH_CHECK(type == ScalarType::Float || type == ScalarType::BFloat16,
                  "fusedops: the dtype must be float32 or bfloat16");
  return type == ScalarType::Float ? fusedops::DType::float32 : fusedops::DType::bfloat16;
}

void check_same_kind(const Tensor& a, const Tensor& b, const char* names) {
  STD_TORCH_CHECK(a.scalar_type() == b.scalar_type(), "fusedops: ", names,
                  " must have the same dtype");
  STD_TORCH_CHECK(a.device() == b.device(), "fusedops: ", names, " must be on the same device");
}

void check_alike(const Tensor& a, const Tensor& b, const char* names) {
  check_same_kind(a, b, names);
  STD_TORCH_CHECK(a.sizes().equals(b.sizes()), "fusedops: ", names, " must have the same shape");
}

fusedops::Matrix checked_matrix(const Tensor& x, const Tensor& weight) {
  check_same_kind(x, weight, "x and weight");
  STD_TORCH_CHECK(x.dim() >= 1 && weight.dim() == 1 && weight.size(0) == x.size(x.dim() - 1),
                  "fusedops: weight must have the shape of the last axis of x");
  return {x.numel(), weight.numel()};
}

void check_launch(const char* error) { STD_TORCH_CHECK(error == nullptr, "fusedops: ", error); }

// Unlike empty_like, this never inherits the input's strides.
Tensor dense_like(const Tensor& tensor) { return new_empty(tensor, tensor.sizes()); }

Tensor rms_norm(Tensor x, Tensor weight, double eps) {
  const auto shape = checked_matrix(x, weight);
  const DeviceScope scope(x);
  x = contiguous(x);
  weight = contiguous(weight);
  Tensor y = dense_like(x);
  check_launch(fusedops::rms_norm(scope.device(), dtype_of(x), shape, eps, x.const_data_ptr(),
                                  weight.const_data_ptr(), y.mutable_data_ptr()));
  return y;
}

std::tuple<Tensor, Tensor> rms_norm_backward(Tensor dy, Tensor x, Tensor weight, double eps) {
  const auto shape = checked_matrix(x, weight);
  check_alike(dy, x, "dy and x");
  const DeviceScope scope(x);
  dy = contiguous(dy);
  x = contiguous(x);
  weight = contiguous(weight);
  Tensor dx = dense_like(x);
  Tensor dweight = dense_like(weight);
  Tensor scratch = new_empty(x, {shape.rows}, ScalarType::Float);
  check_launch(fusedops::rms_norm_backward(
      scope.device(), dtype_of(x), shape, eps, dy.const_data_ptr(), x.const_data_ptr(),
      weight.const_data_ptr(), dx.mutable_data_ptr(), dweight.mutable_data_ptr(),
      scratch.mutable_data_ptr<float>()));
  return {dx, dweight};
}

Tensor swiglu(Tensor gate, Tensor up) {
  check_alike(gate, up, "gate and up");
  const DeviceScope scope(gate);
  gate = contiguous(gate);
  up = contiguous(up);
  Tensor y = dense_like(gate);
  check_launch(fusedops::swiglu(scope.device(), dtype_of(gate), gate.numel(), gate.const_data_ptr(),
                                up.const_data_ptr(), y.mutable_data_ptr()));
  return y;
}

std::tuple<Tensor, Tensor> swiglu_backward(Tensor dy, Tensor gate, Tensor up) {
  check_alike(gate, up, "gate and up");
  check_alike(dy, gate, "dy and gate");
  const DeviceScope scope(gate);
  dy = contiguous(dy);
  gate = contiguous(gate);
  up = contiguous(up);
  Tensor dgate = dense_like(gate);
  Tensor dup = dense_like(up);
  check_launch(fusedops::swiglu_backward(
      scope.device(), dtype_of(gate), gate.numel(), dy.const_data_ptr(), gate.const_data_ptr(),
      up.const_data_ptr(), dgate.mutable_data_ptr(), dup.mutable_data_ptr()));
  return {dgate, dup};
}

template <typename Library>
void implement(Library& library) {
  library.impl("rms_norm", TORCH_BOX(&rms_norm));
  library.impl("rms_norm_backward", TORCH_BOX(&rms_norm_backward));
  library.impl("swiglu", TORCH_BOX(&swiglu));
  library.impl("swiglu_backward", TORCH_BOX(&swiglu_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY(fusedops, library) {
  library.def("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor");
  library.def(
      "rms_norm_backward(Tensor dy, Tensor x, Tensor weight, float eps) -> (Tensor, Tensor)");
  library.def("swiglu(Tensor gate, Tensor up) -> Tensor");
  library.def("swiglu_backward(Tensor dy, Tensor gate, Tensor up) -> (Tensor, Tensor)");
}

STABLE_TORCH_LIBRARY_IMPL(fusedops, CPU, library) { implement(library); }
STABLE_TORCH_LIBRARY_IMPL(fusedops, CUDA, library) { implement(library); }

// The module is empty: importing it runs the registrations above.
PyMODINIT_FUNC PyInit__ops() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ops"};
  return PyModuleDef_Init(&module);
}
