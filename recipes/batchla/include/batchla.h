/* batchla: LU, Cholesky, solves and products for batches of small matrices.
 *
 * Matrices are column-major with no padding, and those of a batch follow one another.
 * A name has `s` for float or `d` for double.
 *
 * A _cpu routine takes host pointers. A _gpu routine takes device pointers, `pivots` and `info`
 * included, and queues its work on `stream`: a CUDA or HIP stream, or NULL for the default.
 *
 * Unless noted, a function returns a status: 0 on success, -i if its i-th argument is illegal, or
 * a positive error from CUDA or HIP. A pointer may be NULL only if its array is empty.
 */
#ifndef BATCHLA_H
#define BATCHLA_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A positive status is a cudaError_t or hipError_t, or this plus a cublasStatus_t. */
#define BATCHLA_CUBLAS_ERROR 100000

/* Describes a status. The text is static. */
const char *batchla_status_string(int status);

/* LU with partial pivoting: P A = L U, in place, without L's unit diagonal.
 * Row j was swapped with row pivots[j], counted from 1; each matrix has n pivots.
 * info[m] is 0, or j if U(j, j) of matrix m is the first that is exactly zero. */
int batchla_sgetrf_cpu(int n, float *a, int *pivots, int *info, int batch);
int batchla_dgetrf_cpu(int n, double *a, int *pivots, int *info, int batch);
int batchla_sgetrf_gpu(int n, float *a, int *pivots, int *info, int batch, void *stream);
int batchla_dgetrf_gpu(int n, double *a, int *pivots, int *info, int batch, void *stream);

/* Overwrites B (n by nrhs) with the solution of A X = B. As in LAPACK, `lu` and `pivots` are
 * trusted to come from getrf, and a singular matrix gives infinities or NaNs. */
int batchla_sgetrs_cpu(int n, int nrhs, const float *lu, const int *pivots, float *b, int batch);
int batchla_dgetrs_cpu(int n, int nrhs, const double *lu, const int *pivots, double *b, int batch);
int batchla_sgetrs_gpu(int n, int nrhs, const float *lu, const int *pivots, float *b, int batch,
                       void *stream);
int batchla_dgetrs_gpu(int n, int nrhs, const double *lu, const int *pivots, double *b, int batch,
                       void *stream);

/* Cholesky: A = L L^T, in place. The upper triangle is neither read nor written.
 * info[m] is 0, or j if the leading j by j block of matrix m is not positive definite; that
 * matrix is then left partly factored. */
int batchla_spotrf_cpu(int n, float *a, int *info, int batch);
int batchla_dpotrf_cpu(int n, double *a, int *info, int batch);
int batchla_spotrf_gpu(int n, float *a, int *info, int batch, void *stream);
int batchla_dpotrf_gpu(int n, double *a, int *info, int batch, void *stream);

/* Overwrites B (n by nrhs) with the solution of A X = B, given L from potrf. */
int batchla_spotrs_cpu(int n, int nrhs, const float *l, float *b, int batch);
int batchla_dpotrs_cpu(int n, int nrhs, const double *l, double *b, int batch);
int batchla_spotrs_gpu(int n, int nrhs, const float *l, float *b, int batch, void *stream);
int batchla_dpotrs_gpu(int n, int nrhs, const double *l, double *b, int batch, void *stream);

/* C (m by n) = A (m by k) times B (k by n). C must not overlap A or B.
 * The _gpu routines use cuBLAS, with a handle per call, and may wait for the device.
 * On ROCm they return hipErrorNotSupported. */
int batchla_smatmul_cpu(int m, int n, int k, const float *a, const float *b, float *c, int batch);
int batchla_dmatmul_cpu(int m, int n, int k, const double *a, const double *b, double *c,
                        int batch);
int batchla_smatmul_gpu(int m, int n, int k, const float *a, const float *b, float *c, int batch,
                        void *stream);
int batchla_dmatmul_gpu(int m, int n, int k, const double *a, const double *b, double *c, int batch,
                        void *stream);

/* Returns the number of GPUs: 0 where the driver is missing or too old. */
int batchla_gpu_count(void);

/* Device memory, for callers without CUDA's headers. Copies are ordered with the default stream. */
int batchla_gpu_malloc(void **device, size_t bytes);
int batchla_gpu_free(void *device);
int batchla_copy_to_gpu(void *device, const void *host, size_t bytes);
int batchla_copy_to_cpu(void *host, const void *device, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
