#include "batchla.h"
#include "gpu.h"
#include "routines.h"

using namespace batchla;

namespace {

constexpr int kBlockSize = 64;

// One thread per matrix, so threads share nothing and never synchronise.
template <typename Routine>
__global__ void kernel(Routine routine) {
  const int64_t index = int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
  if (index < routine.batch) routine(index);
}

template <typename Routine>
int launch(Routine routine, void *stream) {
  if (const int status = routine.check()) return status;
  if (routine.batch == 0) return 0;
  const dim3 blocks((routine.batch - 1) / kBlockSize + 1);
  void *arguments[] = {&routine};
  // <<<>>> reports through cudaGetLastError, which may hold an earlier call's failure.
  return cudaLaunchKernel(reinterpret_cast<const void *>(&kernel<Routine>), blocks,
                          dim3(kBlockSize), arguments, 0, static_cast<cudaStream_t>(stream));
}

}  // namespace

int batchla_sgetrf_gpu(int n, float *a, int *pivots, int *info, int batch, void *stream) {
  return launch(Getrf<float>{n, a, pivots, info, batch}, stream);
}

int batchla_dgetrf_gpu(int n, double *a, int *pivots, int *info, int batch, void *stream) {
  return launch(Getrf<double>{n, a, pivots, info, batch}, stream);
}

int batchla_sgetrs_gpu(int n, int nrhs, const float *lu, const int *pivots, float *b, int batch,
                       void *stream) {
  return launch(Getrs<float>{n, nrhs, lu, pivots, b, batch}, stream);
}

int batchla_dgetrs_gpu(int n, int nrhs, const double *lu, const int *pivots, double *b, int batch,
                       void *stream) {
  return launch(Getrs<double>{n, nrhs, lu, pivots, b, batch}, stream);
}

int batchla_spotrf_gpu(int n, float *a, int *info, int batch, void *stream) {
  return launch(Potrf<float>{n, a, info, batch}, stream);
}

int batchla_dpotrf_gpu(int n, double *a, int *info, int batch, void *stream) {
  return launch(Potrf<double>{n, a, info, batch}, stream);
}

int batchla_spotrs_gpu(int n, int nrhs, const float *l, float *b, int batch, void *stream) {
  return launch(Potrs<float>{n, nrhs, l, b, batch}, stream);
}

int batchla_dpotrs_gpu(int n, int nrhs, const double *l, double *b, int batch, void *stream) {
  return launch(Potrs<double>{n, nrhs, l, b, batch}, stream);
}
