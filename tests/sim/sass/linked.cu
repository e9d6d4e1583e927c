// Everything that a loader must link: variables that hold addresses, and calls through pointers.
#include <cassert>
#include <cstdio>
__device__ int table[4] = {1, 2, 3, 4};
__device__ int *second = table + 1;
__constant__ int weights[4] = {5, 6, 7, 8};
__constant__ int *last = table + 3;
__device__ __noinline__ int weigh(int a) { return a * table[a & 3] + weights[a & 3] + *second; }
__device__ __noinline__ int factorial(int a) { return a < 2 ? 1 : a * factorial(a - 1); }
__device__ int (*functions[2])(int) = {weigh, factorial};

extern "C" __global__ void k(int *x) {
  __shared__ int s[64];
  int t = threadIdx.x;
  s[t] = functions[t & 1](x[t]) + *last;
  __syncthreads();
  assert(x[t] < 8);
  x[t] = s[63 - t];
  if (t == 0) printf("%d\n", s[1]);
}
