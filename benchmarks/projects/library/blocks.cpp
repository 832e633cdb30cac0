#include "blas.h"

int tinyblas::blocks(int count) { return (count + threads - 1) / threads; }
