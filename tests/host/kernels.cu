// Both CUDA and HIP.
#include <cassert>
#include <cstdio>

template <class T> __global__ void scale(const T* x, T* y, T gain, unsigned char count) {
  extern __shared__ char bytes[];
  T* tile = (T*)bytes;
  tile[threadIdx.x] = x[threadIdx.x] * gain;
  __syncthreads();
  if (threadIdx.x < count) y[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}
template __global__ void scale(const float*, float*, float, unsigned char);
template __global__ void scale(const short*, short*, short, unsigned char);

struct Job { float* y; bool negate; double bias; };
__constant__ float taps[2];
__device__ int calls = 10;

namespace ours {
__global__ void gather(const float* const* rows, Job job) {
  float sum = rows[0][threadIdx.x] * taps[0] + rows[1][threadIdx.x] * taps[1] + job.bias;
  job.y[threadIdx.x] = job.negate ? -sum : sum;
  atomicAdd(&calls, 1);
}
}

extern "C" __global__ void shift(const float* x, float* y, float gain) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[i] * gain;
}

__global__ void chatty(int limit) {
  if (threadIdx.x == 1) printf("%s %d %.2f\n", "thread", threadIdx.x, 0.5f);
  assert(threadIdx.x < limit);
}
