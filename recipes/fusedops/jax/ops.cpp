// XLA FFI handlers. fusedops/jax/__init__.py checks shapes and dtypes while it traces.
#include <pybind11/pybind11.h>
#include <xla/ffi/api/ffi.h>

#include <string>

#include <fusedops/kernels.h>

namespace {

namespace ffi = xla::ffi;
namespace py = pybind11;

using fusedops::Device;
using Any = ffi::AnyBuffer;
using Out = ffi::Result<Any>;

fusedops::DType dtype_of(Any buffer) {
  return buffer.element_type() == ffi::F32 ? fusedops::DType::float32 : fusedops::DType::bfloat16;
}

fusedops::Matrix matrix_of(Any x) {
  return {static_cast<int64_t>(x.element_count()), x.dimensions().back()};
}

ffi::Error status(const char* error) {
  return error ? ffi::Error::Internal(std::string("fusedops: ") + error) : ffi::Error::Success();
}

ffi::Error rms_norm(Device device, Any x, Any weight, Out y, float eps) {
  return status(fusedops::rms_norm(device, dtype_of(x), matrix_of(x), eps, x.untyped_data(),
                                   weight.untyped_data(), y->untyped_data()));
}

ffi::Error rms_norm_backward(Device device, Any dy, Any x, Any weight, Out dx, Out dweight,
                             ffi::ResultBuffer<ffi::F32> scratch, float eps) {
  return status(fusedops::rms_norm_backward(
      device, dtype_of(x), matrix_of(x), eps, dy.untyped_data(), x.untyped_data(),
      weight.untyped_data(), dx->untyped_data(), dweight->untyped_data(), scratch->typed_data()));
}

ffi::Error swiglu(Device device, Any gate, Any up, Out y) {
  return status(fusedops::swiglu(device, dtype_of(gate), gate.element_count(), gate.untyped_data(),
                                 up.untyped_data(), y->untyped_data()));
}

ffi::Error swiglu_backward(Device device, Any dy, Any gate, Any up, Out dgate, Out dup) {
  return status(fusedops::swiglu_backward(device, dtype_of(gate), gate.element_count(),
                                          dy.untyped_data(), gate.untyped_data(), up.untyped_data(),
                                          dgate->untyped_data(), dup->untyped_data()));
}

// Defines name_cpu and name_cuda. They differ in one thing: XLA gives only the latter a stream.
#define DEFINE_HANDLERS(name, signature)                                                      \
  XLA_FFI_DEFINE_HANDLER(                                                                     \
      name##_cpu, [](auto... args) { return name(Device{}, args...); },                       \
      ffi::Ffi::Bind() signature);                                                            \
  XLA_FFI_DEFINE_HANDLER(                                                                     \
      name##_cuda, [](void* stream, auto... args) { return name({true, stream}, args...); },  \
      ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>() signature)

DEFINE_HANDLERS(rms_norm, .Arg<Any>().Arg<Any>().Ret<Any>().Attr<float>("eps"));
DEFINE_HANDLERS(rms_norm_backward, .Arg<Any>().Arg<Any>().Arg<Any>().Ret<Any>().Ret<Any>()
                                   .Ret<ffi::Buffer<ffi::F32>>().Attr<float>("eps"));
DEFINE_HANDLERS(swiglu, .Arg<Any>().Arg<Any>().Ret<Any>());
DEFINE_HANDLERS(swiglu_backward, .Arg<Any>().Arg<Any>().Arg<Any>().Ret<Any>().Ret<Any>());

py::dict by_platform(XLA_FFI_Handler* cpu, XLA_FFI_Handler* cuda) {
  return py::dict(py::arg("cpu") = py::capsule(reinterpret_cast<void*>(cpu)),
                  py::arg(XLA_PLATFORM) = py::capsule(reinterpret_cast<void*>(cuda)));
}

}  // namespace

PYBIND11_MODULE(_ops, module) {
  py::dict handlers;
  handlers["fusedops_rms_norm"] = by_platform(rms_norm_cpu, rms_norm_cuda);
  handlers["fusedops_rms_norm_backward"] =
      by_platform(rms_norm_backward_cpu, rms_norm_backward_cuda);
  handlers["fusedops_swiglu"] = by_platform(swiglu_cpu, swiglu_cuda);
  handlers["fusedops_swiglu_backward"] = by_platform(swiglu_backward_cpu, swiglu_backward_cuda);
  module.attr("handlers") = handlers;
}
