// With no external definition, nvcc names the module by its process id and the time.
static __global__ void hidden(int* out) { *out = 1; }
static void* volatile kept = (void*)hidden;
