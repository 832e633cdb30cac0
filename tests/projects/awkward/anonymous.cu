// Anonymous namespaces get a hash of the path, and the date is compiled in on both sides.
namespace {
__global__ void stamp(char* out) { *out = __DATE__[threadIdx.x]; }
}  // namespace

__device__ int elsewhere(int);
__global__ void linked(int* out) { *out = elsewhere(*out); }

extern "C" const char* built(char* out) {
  if (out) stamp<<<1, 1>>>(out);
  return __DATE__ " " __TIME__ " " __TIMESTAMP__ " " __FILE__;
}
