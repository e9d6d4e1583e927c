#include <cassert>
#include <cstdio>

struct Inner { char tag; double gain; };
struct Job { const float* x; short bias; Inner inner; float* y; bool negate; };
struct Empty {};

__global__ void by_struct(Empty, char first, Job job, uint3 shift, float4 wide) {
  float v = (job.x[threadIdx.x] + job.bias + job.inner.tag + first + shift.z) * job.inner.gain;
  job.y[threadIdx.x] = (job.negate ? -v : v) + wide.w;
}

struct Affine { float* y; float gain; };
__global__ void affine(Affine a, double bias) { a.y[threadIdx.x] = a.y[threadIdx.x] * a.gain + bias; }

namespace filter { __constant__ float taps[4] = {1, 2, 3, 4}; }
__constant__ int shift;
__device__ int counts[4];
__device__ float* target;

extern "C" __global__ void with_variables() {
  target[threadIdx.x] = filter::taps[threadIdx.x] + shift;
  counts[threadIdx.x] += 1;
}

extern "C" __global__ void chatty(int* x, const char* text) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (x[i] % 2) x[i] = printf("%d: %s %c %.1f %lld\n", i, text, 'a' + i, x[i] / 2.0f, 1ll << 40);
  __syncthreads();
  assert(x[i] >= 0 && "no negatives");
}
