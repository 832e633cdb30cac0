#include <cstdio>

#include "twice.h"

int main() {
  float values[] = {1, 2, 3};
  twice(values, 3);
  std::printf("%g %g %g\n", values[0], values[1], values[2]);
  return values[0] == 2 && values[1] == 4 && values[2] == 6 ? 0 : 1;
}
