// TensorFlow ops. Their gradients are registered in fusedops/tensorflow/__init__.py.
#include <tensorflow/core/framework/common_shape_fns.h>
#include <tensorflow/core/framework/op.h>
#include <tensorflow/core/framework/op_kernel.h>
#include <xla/stream_executor/stream.h>

#include <fusedops/kernels.h>

namespace {

namespace tf = tensorflow;

using tf::OpKernelContext;
using tf::Tensor;

absl::Status check_same_shape(const Tensor& a, const Tensor& b, const char* names) {
  if (a.shape() == b.shape()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("fusedops: ", names, " must have the same shape, got ", a.shape().DebugString(),
                   " and ", b.shape().DebugString()));
}

absl::Status check_weight(const Tensor& x, const Tensor& weight) {
  if (x.dims() >= 1 && weight.dims() == 1 && weight.dim_size(0) == x.dim_size(x.dims() - 1)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("fusedops: weight must have the shape of the last axis of x, got ",
                   weight.shape().DebugString(), " for ", x.shape().DebugString()));
}

absl::Status status(const char* error) {
  return error ? absl::InternalError(absl::StrCat("fusedops: ", error)) : absl::OkStatus();
}

// One kernel class serves both devices and both dtypes.
class Kernel : public tf::OpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* context)
      : OpKernel(context),
        dtype_(input_type(0) == tf::DT_FLOAT ? fusedops::DType::float32
                                             : fusedops::DType::bfloat16),
        cuda_(context->device_type() == tf::DeviceType(tf::DEVICE_GPU)) {}

  void Compute(OpKernelContext* context) final {
    fusedops::Device device;
    if (cuda_) {
      device = {true, context->op_device_context()->stream()->platform_specific_handle().stream};
    }
    OP_REQUIRES_OK(context, Run(context, device));
  }

 protected:
  virtual absl::Status Run(OpKernelContext* context, fusedops::Device device) const = 0;

  const fusedops::DType dtype_;

 private:
  const bool cuda_;
};

class KernelWithEps : public Kernel {
 public:
  explicit KernelWithEps(tf::OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("eps", &eps_));
  }

 protected:
  float eps_ = 0;
};

struct RmsNorm : KernelWithEps {
  using KernelWithEps::KernelWithEps;

  absl::Status Run(OpKernelContext* context, fusedops::Device device) const override {
    const Tensor &x = context->input(0), &weight = context->input(1);
    TF_RETURN_IF_ERROR(check_weight(x, weight));
    Tensor* y;
    TF_RETURN_IF_ERROR(context->allocate_output(0, x.shape(), &y));
    return status(fusedops::rms_norm(device, dtype_, {x.NumElements(), weight.NumElements()}, eps_,
                                     x.data(), weight.data(), y->data()));
  }
};

struct RmsNormBackward : KernelWithEps {
  using KernelWithEps::KernelWithEps;

  absl::Status Run(OpKernelContext* context, fusedops::Device device) const override {
    const Tensor &dy = context->input(0), &x = context->input(1), &weight = context->input(2);
    TF_RETURN_IF_ERROR(check_weight(x, weight));
    TF_RETURN_IF_ERROR(check_same_shape(dy, x, "dy and x"));
    const fusedops::Matrix shape(x.NumElements(), weight.NumElements());
    Tensor *dx, *dweight, scratch;
    TF_RETURN_IF_ERROR(context->allocate_output(0, x.shape(), &dx));
    TF_RETURN_IF_ERROR(context->allocate_output(1, weight.shape(), &dweight));
    TF_RETURN_IF_ERROR(context->allocate_temp(tf::DT_FLOAT, {shape.rows}, &scratch));
    return status(fusedops::rms_norm_backward(device, dtype_, shape, eps_, dy.data(), x.data(),
                                              weight.data(), dx->data(), dweight->data(),
                                              static_cast<float*>(scratch.data())));
  }
};

struct SwiGlu : Kernel {
  using Kernel::Kernel;

  absl::Status Run(OpKernelContext* context, fusedops::Device device) const override {
    const Tensor &gate = context->input(0), &up = context->input(1);
    TF_RETURN_IF_ERROR(check_same_shape(gate, up, "gate and up"));
    Tensor* y;
    TF_RETURN_IF_ERROR(context->allocate_output(0, gate.shape(), &y));
    return status(
        fusedops::swiglu(device, dtype_, gate.NumElements(), gate.data(), up.data(), y->data()));
  }
};

struct SwiGluBackward : Kernel {
  using Kernel::Kernel;

  absl::Status Run(OpKernelContext* context, fusedops::Device device) const override {
    const Tensor &dy = context->input(0), &gate = context->input(1), &up = context->input(2);
    TF_RETURN_IF_ERROR(check_same_shape(gate, up, "gate and up"));
    TF_RETURN_IF_ERROR(check_same_shape(dy, gate, "dy and gate"));
    Tensor *dgate, *dup;
    TF_RETURN_IF_ERROR(context->allocate_output(0, gate.shape(), &dgate));
    TF_RETURN_IF_ERROR(context->allocate_output(1, up.shape(), &dup));
    return status(fusedops::swiglu_backward(device, dtype_, gate.NumElements(), dy.data(),
                                            gate.data(), up.data(), dgate->data(), dup->data()));
  }
};

absl::Status gradient_shapes(tf::shape_inference::InferenceContext* context) {
  context->set_output(0, context->input(1));
  context->set_output(1, context->input(2));
  return absl::OkStatus();
}

}  // namespace

REGISTER_OP("FusedopsRmsNorm")
    .Attr("T: {float, bfloat16}")
    .Attr("eps: float")
    .Input("x: T")
    .Input("weight: T")
    .Output("y: T")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

REGISTER_OP("FusedopsRmsNormBackward")
    .Attr("T: {float, bfloat16}")
    .Attr("eps: float")
    .Input("dy: T")
    .Input("x: T")
    .Input("weight: T")
    .Output("dx: T")
    .Output("dweight: T")
    .SetShapeFn(gradient_shapes);

REGISTER_OP("FusedopsSwiglu")
    .Attr("T: {float, bfloat16}")
    .Input("gate: T")
    .Input("up: T")
    .Output("y: T")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

REGISTER_OP("FusedopsSwigluBackward")
    .Attr("T: {float, bfloat16}")
    .Input("dy: T")
    .Input("gate: T")
    .Input("up: T")
    .Output("dgate: T")
    .Output("dup: T")
    .SetShapeFn(gradient_shapes);

#define REGISTER_KERNELS(name, kernel)                                \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_CPU), kernel); \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_GPU), kernel)

REGISTER_KERNELS("FusedopsRmsNorm", RmsNorm);
REGISTER_KERNELS("FusedopsRmsNormBackward", RmsNormBackward);
REGISTER_KERNELS("FusedopsSwiglu", SwiGlu);
REGISTER_KERNELS("FusedopsSwigluBackward", SwiGluBackward);
