#include "batchla.h"
#include "routines.h"

using namespace batchla;

namespace {

template <typename Routine>
int run(const Routine &routine) {
  if (const int status = routine.check()) return status;
  for (int index = 0; index < routine.batch; ++index) routine(index);
  return 0;
}

}  // namespace

int batchla_sgetrf_cpu(int n, float *a, int *pivots, int *info, int batch) {
  return run(Getrf<float>{n, a, pivots, info, batch});
}

int batchla_dgetrf_cpu(int n, double *a, int *pivots, int *info, int batch) {
  return run(Getrf<double>{n, a, pivots, info, batch});
}

int batchla_sgetrs_cpu(int n, int nrhs, const float *lu, const int *pivots, float *b, int batch) {
  return run(Getrs<float>{n, nrhs, lu, pivots, b, batch});
}

int batchla_dgetrs_cpu(int n, int nrhs, const double *lu, const int *pivots, double *b, int batch) {
  return run(Getrs<double>{n, nrhs, lu, pivots, b, batch});
}

int batchla_spotrf_cpu(int n, float *a, int *info, int batch) {
  return run(Potrf<float>{n, a, info, batch});
}

int batchla_dpotrf_cpu(int n, double *a, int *info, int batch) {
  return run(Potrf<double>{n, a, info, batch});
}

int batchla_spotrs_cpu(int n, int nrhs, const float *l, float *b, int batch) {
  return run(Potrs<float>{n, nrhs, l, b, batch});
}

int batchla_dpotrs_cpu(int n, int nrhs, const double *l, double *b, int batch) {
  return run(Potrs<double>{n, nrhs, l, b, batch});
}

int batchla_smatmul_cpu(int m, int n, int k, const float *a, const float *b, float *c, int batch) {
  return run(Matmul<float>{m, n, k, a, b, c, batch});
}

int batchla_dmatmul_cpu(int m, int n, int k, const double *a, const double *b, double *c,
                        int batch) {
  return run(Matmul<double>{m, n, k, a, b, c, batch});
}
