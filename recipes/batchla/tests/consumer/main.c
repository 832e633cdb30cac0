/* Solves systems whose answers are known: on the CPU, and on the GPU if there is one. */
#include <batchla.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition)                                                 \
  do {                                                                    \
    if (!(condition)) {                                                   \
      fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                            \
    }                                                                     \
  } while (0)

enum { N = 3, BATCH = 2 };

/* One struct, so that one copy moves it to the GPU. */
typedef struct {
  double general[BATCH * N * N], x[BATCH * N], b[BATCH * N];
  float symmetric[BATCH * N * N], y[BATCH * N], c[BATCH * N];
  int pivots[BATCH * N], lu_info[BATCH], cholesky_info[BATCH];
} Problem;

/* The second matrix of each batch cannot be factored, which must not disturb the first. */
static const Problem problem = {
    .general = {0, 1, 4, 2, 1, 0, 1, 3, 2, /**/ 1, 2, 4, 2, 4, 8, 0, 1, 1},
    .x = {1, -2, 3, /**/ 1, 1, 1},
    .symmetric = {4, 2, -2, 2, 10, 5, -2, 5, 6, /**/ 1, 0, 0, 0, 1, 0, 0, 0, -1},
    .y = {2, 1, -1, /**/ 1, 1, 1},
};

static void verify(const Problem *p, const char *device) {
  static const float factor[N * N] = {2, 1, -1, /**/ 2, 3, 2, /**/ -2, 5, 1};
  EXPECT(p->lu_info[0] == 0 && p->lu_info[1] == 2);
  EXPECT(p->cholesky_info[0] == 0 && p->cholesky_info[1] == 3);
  EXPECT(p->pivots[0] == 3 && p->pivots[1] == 3 && p->pivots[2] == 3);
  for (int i = 0; i < N * N; ++i) EXPECT(fabsf(p->symmetric[i] - factor[i]) < 1e-5f);
  for (int i = 0; i < N; ++i) {
    EXPECT(fabs(p->b[i] - problem.x[i]) < 1e-12);
    EXPECT(fabsf(p->c[i] - problem.y[i]) < 1e-5f);
  }
  printf("%s: ok\n", device);
}

static void check_cpu(void) {
  Problem p = problem;
  EXPECT(batchla_dmatmul_cpu(N, 1, N, p.general, p.x, p.b, BATCH) == 0);
  EXPECT(batchla_dgetrf_cpu(N, p.general, p.pivots, p.lu_info, BATCH) == 0);
  EXPECT(batchla_dgetrs_cpu(N, 1, p.general, p.pivots, p.b, BATCH) == 0);
  EXPECT(batchla_smatmul_cpu(N, 1, N, p.symmetric, p.y, p.c, BATCH) == 0);
  EXPECT(batchla_spotrf_cpu(N, p.symmetric, p.cholesky_info, BATCH) == 0);
  EXPECT(batchla_spotrs_cpu(N, 1, p.symmetric, p.c, BATCH) == 0);
  verify(&p, "cpu");

  EXPECT(batchla_dgetrf_cpu(-1, p.general, p.pivots, p.lu_info, BATCH) == -1);
  EXPECT(batchla_dgetrf_cpu(N, p.general, NULL, p.lu_info, BATCH) == -3);
  EXPECT(batchla_spotrs_cpu(N, 1, p.symmetric, p.c, -1) == -5);
  EXPECT(batchla_spotrf_cpu(N, NULL, NULL, 0) == 0);
}

#ifdef WITH_GPU
static void check_gpu(void) {
  Problem p = problem;
  EXPECT(batchla_dpotrf_gpu(N, NULL, NULL, BATCH, NULL) == -2);
  if (batchla_gpu_count() == 0) {
    const int status = batchla_spotrf_gpu(N, p.symmetric, p.cholesky_info, BATCH, NULL);
    EXPECT(status > 0);
    printf("gpu: skipped (%s)\n", batchla_status_string(status));
    return;
  }
  void *memory;
  EXPECT(batchla_gpu_malloc(&memory, sizeof p) == 0);
  Problem *d = memory;
  EXPECT(batchla_dmatmul_cpu(N, 1, N, p.general, p.x, p.b, BATCH) == 0);
  EXPECT(batchla_smatmul_cpu(N, 1, N, p.symmetric, p.y, p.c, BATCH) == 0);
  EXPECT(batchla_copy_to_gpu(d, &p, sizeof p) == 0);
  /* 801 is "not supported", as on ROCm. The CPU's products then stand. */
  int status = batchla_dmatmul_gpu(N, 1, N, d->general, d->x, d->b, BATCH, NULL);
  EXPECT(status == 0 || status == 801);
  EXPECT(batchla_dgetrf_gpu(N, d->general, d->pivots, d->lu_info, BATCH, NULL) == 0);
  EXPECT(batchla_dgetrs_gpu(N, 1, d->general, d->pivots, d->b, BATCH, NULL) == 0);
  status = batchla_smatmul_gpu(N, 1, N, d->symmetric, d->y, d->c, BATCH, NULL);
  EXPECT(status == 0 || status == 801);
  EXPECT(batchla_spotrf_gpu(N, d->symmetric, d->cholesky_info, BATCH, NULL) == 0);
  EXPECT(batchla_spotrs_gpu(N, 1, d->symmetric, d->c, BATCH, NULL) == 0);
  EXPECT(batchla_copy_to_cpu(&p, d, sizeof p) == 0);
  EXPECT(batchla_gpu_free(d) == 0);
  verify(&p, "gpu");
}
#endif

int main(void) {
  check_cpu();
#ifdef WITH_GPU
  check_gpu();
#endif
  return 0;
}
