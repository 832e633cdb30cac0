#pragma once

// Doubles `count` values in place: on a GPU that can run the kernel, or else on the CPU.
void twice(float* values, int count);
