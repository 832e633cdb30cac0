// Each routine is a functor that handles one matrix of a batch. The CPU and the GPU run the same
// functor, so a test on the CPU covers the GPU's arithmetic.
// Fields are in the order of the C function's arguments, and `check` gives that function's status.
#pragma once

#include <math.h>

#include <cstdint>
#include <initializer_list>

#if defined(__CUDACC__) || defined(__HIP__)
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

namespace batchla {

// Takes one verdict per argument. Returns 0, or minus the position of the first illegal one.
inline int first_illegal(std::initializer_list<bool> legal) {
  int position = 0;
  for (const bool ok : legal) {
    ++position;
    if (!ok) return -position;
  }
  return 0;
}

inline bool given(const void *array, int rows, int columns, int batch) {
  return array != nullptr || rows <= 0 || columns <= 0 || batch <= 0;
}

// Matrix number `index` of a batch.
template <typename T>
class Matrix {
 public:
  HOST_DEVICE Matrix(T *batch, int rows, int columns, int64_t index)
      : data_(batch + index * rows * columns), rows_(rows) {}

  HOST_DEVICE T &operator()(int row, int column) const { return data_[row + column * rows_]; }

  HOST_DEVICE void swap_in_column(int column, int first, int second) const {
    const T kept = (*this)(first, column);
    (*this)(first, column) = (*this)(second, column);
    (*this)(second, column) = kept;
  }

 private:
  T *data_;
  int64_t rows_;
};

template <typename T>
struct Getrf {
  int n;
  T *a;
  int *pivots;
  int *info;
  int batch;

  int check() const {
    return first_illegal({n >= 0, given(a, n, n, batch), given(pivots, n, 1, batch),
                          given(info, 1, 1, batch), batch >= 0});
  }

  HOST_DEVICE void operator()(int64_t index) const {
    const Matrix<T> A(a, n, n, index);
    info[index] = 0;
    for (int j = 0; j < n; ++j) {
      int pivot = j;
      for (int i = j + 1; i < n; ++i) {
        if (fabs(A(i, j)) > fabs(A(pivot, j))) pivot = i;
      }
      pivots[index * n + j] = pivot + 1;
      if (A(pivot, j) == 0) {
        // The column is already eliminated, so the factors are still valid.
        if (info[index] == 0) info[index] = j + 1;
        continue;
      }
      for (int c = 0; c < n; ++c) A.swap_in_column(c, j, pivot);
      for (int i = j + 1; i < n; ++i) A(i, j) /= A(j, j);
      for (int c = j + 1; c < n; ++c) {
        for (int i = j + 1; i < n; ++i) A(i, c) -= A(i, j) * A(j, c);
      }
    }
  }
};

template <typename T>
struct Getrs {
  int n;
  int nrhs;
  const T *lu;
  const int *pivots;
  T *b;
  int batch;

  int check() const {
    return first_illegal({n >= 0, nrhs >= 0, given(lu, n, n, batch), given(pivots, n, 1, batch),
                          given(b, n, nrhs, batch), batch >= 0});
  }

  HOST_DEVICE void operator()(int64_t index) const {
    const Matrix<const T> LU(lu, n, n, index);
    const Matrix<T> B(b, n, nrhs, index);
    for (int c = 0; c < nrhs; ++c) {
      for (int j = 0; j < n; ++j) B.swap_in_column(c, j, pivots[index * n + j] - 1);
      for (int j = 0; j < n; ++j) {
        for (int i = j + 1; i < n; ++i) B(i, c) -= LU(i, j) * B(j, c);
      }
      for (int j = n - 1; j >= 0; --j) {
        B(j, c) /= LU(j, j);
        for (int i = 0; i < j; ++i) B(i, c) -= LU(i, j) * B(j, c);
      }
    }
  }
};

template <typename T>
struct Potrf {
  int n;
  T *a;
  int *info;
  int batch;

  int check() const {
    return first_illegal({n >= 0, given(a, n, n, batch), given(info, 1, 1, batch), batch >= 0});
  }

  HOST_DEVICE void operator()(int64_t index) const {
    const Matrix<T> A(a, n, n, index);
    info[index] = 0;
    for (int j = 0; j < n; ++j) {
      if (!(A(j, j) > 0)) {  // negated, so that NaN fails too
        info[index] = j + 1;
        return;
      }
      A(j, j) = sqrt(A(j, j));
      for (int i = j + 1; i < n; ++i) A(i, j) /= A(j, j);
      for (int c = j + 1; c < n; ++c) {
        for (int i = c; i < n; ++i) A(i, c) -= A(i, j) * A(c, j);
      }
    }
  }
};

template <typename T>
struct Potrs {
  int n;
  int nrhs;
  const T *l;
  T *b;
  int batch;

  int check() const {
    return first_illegal(
        {n >= 0, nrhs >= 0, given(l, n, n, batch), given(b, n, nrhs, batch), batch >= 0});
  }

  HOST_DEVICE void operator()(int64_t index) const {
    const Matrix<const T> L(l, n, n, index);
    const Matrix<T> B(b, n, nrhs, index);
    for (int c = 0; c < nrhs; ++c) {
      for (int j = 0; j < n; ++j) {
        B(j, c) /= L(j, j);
        for (int i = j + 1; i < n; ++i) B(i, c) -= L(i, j) * B(j, c);
      }
      for (int j = n - 1; j >= 0; --j) {
        for (int i = j + 1; i < n; ++i) B(j, c) -= L(i, j) * B(i, c);
        B(j, c) /= L(j, j);
      }
    }
  }
};

// The GPU shares only `check`: cuBLAS does its arithmetic.
template <typename T>
struct Matmul {
  int m;
  int n;
  int k;
  const T *a;
  const T *b;
  T *c;
  int batch;

  int check() const {
    return first_illegal({m >= 0, n >= 0, k >= 0, given(a, m, k, batch), given(b, k, n, batch),
                          given(c, m, n, batch), batch >= 0});
  }

  void operator()(int64_t index) const {
    const Matrix<const T> A(a, m, k, index), B(b, k, n, index);
    const Matrix<T> C(c, m, n, index);
    for (int j = 0; j < n; ++j) {
      for (int i = 0; i < m; ++i) {
        T sum = 0;
        for (int p = 0; p < k; ++p) sum += A(i, p) * B(p, j);
        C(i, j) = sum;
      }
    }
  }
};

}  // namespace batchla
