#include "batchla.h"
#include "gpu.h"
#include "routines.h"

namespace {

int copy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) {
  if (bytes == 0) return 0;
  if (const int status = batchla::first_illegal({to != nullptr, from != nullptr})) return status;
  return cudaMemcpy(to, from, bytes, kind);
}

}  // namespace

const char *batchla_status_string(int status) {
  if (status < 0) return "an argument is illegal";
  // Asking cuBLAS for its own text would make every caller depend on it.
  if (status >= BATCHLA_CUBLAS_ERROR) return "cuBLAS failed";
  return cudaGetErrorString(static_cast<cudaError_t>(status));
}

int batchla_gpu_count(void) {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

int batchla_gpu_malloc(void **device, size_t bytes) {
  if (device == nullptr) return -1;
  *device = nullptr;
  return bytes == 0 ? cudaSuccess : cudaMalloc(device, bytes);
}

int batchla_gpu_free(void *device) { return device == nullptr ? cudaSuccess : cudaFree(device); }

int batchla_copy_to_gpu(void *device, const void *host, size_t bytes) {
  return copy(device, host, bytes, cudaMemcpyHostToDevice);
}

int batchla_copy_to_cpu(void *host, const void *device, size_t bytes) {
  return copy(host, device, bytes, cudaMemcpyDeviceToHost);
}
