// batchla's routines on arrays that __init__.py has checked and laid out. Results are in place.
#include <batchla.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>

namespace py = pybind11;

namespace {

void check(int status) {
  if (status == 0) return;
  throw std::runtime_error(std::string("batchla: ") + batchla_status_string(status) + " (status " +
                           std::to_string(status) + ")");
}

// One argument of a C routine, on its way to the CPU or the GPU. This is the case of a size.
template <typename Parameter>
class Argument {
 public:
  using Python = int;

  Argument(int value) : value_(value) {}
  int on_cpu() const { return value_; }
  int to_gpu() const { return value_; }
  void from_gpu() const {}

 private:
  int value_;
};

// The case of an array. It is copied back unless the routine takes it as const.
template <typename T>
class Argument<T *> {
 public:
  using Python = py::array_t<std::remove_const_t<T>, py::array::c_style>;

  Argument(Python &array) : bytes_(array.nbytes()) {
    if constexpr (std::is_const_v<T>) {
      host_ = array.data();
    } else {
      host_ = array.mutable_data();
    }
  }
  Argument(const Argument &) = delete;
  ~Argument() { batchla_gpu_free(device_); }

  T *on_cpu() const { return host_; }

  T *to_gpu() {
    check(batchla_gpu_malloc(&device_, bytes_));
    check(batchla_copy_to_gpu(device_, host_, bytes_));
    return static_cast<T *>(device_);
  }

  void from_gpu() const {
    if constexpr (!std::is_const_v<T>) check(batchla_copy_to_cpu(host_, device_, bytes_));
  }

 private:
  size_t bytes_;
  T *host_;
  void *device_ = nullptr;
};

// Defines `name(use_gpu, ...)`, whose other arguments are those of the CPU routine.
template <typename... Parameters, typename GpuRoutine>
void define(py::module_ &module, const char *name, int (*cpu)(Parameters...), GpuRoutine gpu) {
  module.def(name, [cpu, gpu](bool use_gpu, typename Argument<Parameters>::Python... values) {
    std::tuple<Argument<Parameters>...> arguments(values...);
    py::gil_scoped_release unlocked;
    std::apply(
        [&](auto &...argument) {
          if (use_gpu) {
            check(gpu(argument.to_gpu()..., nullptr));
            (argument.from_gpu(), ...);
          } else {
            check(cpu(argument.on_cpu()...));
          }
        },
        arguments);
  });
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.def("gpu_count", batchla_gpu_count);
  define(module, "sgetrf", batchla_sgetrf_cpu, batchla_sgetrf_gpu);
  define(module, "dgetrf", batchla_dgetrf_cpu, batchla_dgetrf_gpu);
  define(module, "sgetrs", batchla_sgetrs_cpu, batchla_sgetrs_gpu);
  define(module, "dgetrs", batchla_dgetrs_cpu, batchla_dgetrs_gpu);
  define(module, "spotrf", batchla_spotrf_cpu, batchla_spotrf_gpu);
  define(module, "dpotrf", batchla_dpotrf_cpu, batchla_dpotrf_gpu);
  define(module, "spotrs", batchla_spotrs_cpu, batchla_spotrs_gpu);
  define(module, "dpotrs", batchla_dpotrs_cpu, batchla_dpotrs_gpu);
  define(module, "smatmul", batchla_smatmul_cpu, batchla_smatmul_gpu);
  define(module, "dmatmul", batchla_dmatmul_cpu, batchla_dmatmul_gpu);
}
