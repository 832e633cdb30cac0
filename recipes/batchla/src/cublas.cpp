#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "batchla.h"
#include "routines.h"

using namespace batchla;

namespace {

template <typename T, typename Gemm>
int multiply(const Matmul<T> &product, Gemm gemm, void *opaque_stream) {
  if (const int status = product.check()) return status;
  const auto [m, n, k, a, b, c, batch] = product;
  const auto stream = static_cast<cudaStream_t>(opaque_stream);
  if (m == 0 || n == 0 || batch == 0) return 0;
  // cuBLAS refuses a leading dimension of 0.
  if (k == 0) return cudaMemsetAsync(c, 0, sizeof(T) * m * n * batch, stream);

  cublasHandle_t handle;
  cublasStatus_t status = cublasCreate(&handle);
  if (status != CUBLAS_STATUS_SUCCESS) return BATCHLA_CUBLAS_ERROR + status;
  status = cublasSetStream(handle, stream);
  if (status == CUBLAS_STATUS_SUCCESS) {
    const T one = 1, zero = 0;
    status = gemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, a, m, int64_t{m} * k, b, k,
                  int64_t{k} * n, &zero, c, m, int64_t{m} * n, batch);
  }
  cublasDestroy(handle);
  return status == CUBLAS_STATUS_SUCCESS ? 0 : BATCHLA_CUBLAS_ERROR + status;
}

}  // namespace

int batchla_smatmul_gpu(int m, int n, int k, const float *a, const float *b, float *c, int batch,
                        void *stream) {
  return multiply(Matmul<float>{m, n, k, a, b, c, batch}, cublasSgemmStridedBatched, stream);
}

int batchla_dmatmul_gpu(int m, int n, int k, const double *a, const double *b, double *c, int batch,
                        void *stream) {
  return multiply(Matmul<double>{m, n, k, a, b, c, batch}, cublasDgemmStridedBatched, stream);
}
