#pragma once

namespace tinyblas {

constexpr int threads = 256;

int blocks(int count);
void axpy(float a, const float* x, float* y, int count);

}
