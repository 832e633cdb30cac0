// On ROCm the product has no GPU routine. These keep the interface the same.
#include "batchla.h"
#include "gpu.h"

int batchla_smatmul_gpu(int, int, int, const float *, const float *, float *, int, void *) {
  return hipErrorNotSupported;
}

int batchla_dmatmul_gpu(int, int, int, const double *, const double *, double *, int, void *) {
  return hipErrorNotSupported;
}
