__global__ void saxpy(float a, const float* x, float* y) { y[threadIdx.x] += a * x[threadIdx.x]; }

int runtime_version() {
  int version = 0;
  cudaRuntimeGetVersion(&version);
  return version ? version : CUDART_VERSION;
}
