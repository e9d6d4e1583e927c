// Three tiles pass through one mbarrier. The third warp drops out at once.
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

extern "C" __global__ void k(const int* x, int* y, int waits) {
  __shared__ int s[3][64];
  __shared__ long word;
  int t = threadIdx.x, sum = 0, bar = __cvta_generic_to_shared(&word);
  if (t == 0) PTX("mbarrier.init.shared.b64 [%0], 96;" : : "r"(bar));
  __syncthreads();
  if (t >= 64) {
    PTX("mbarrier.arrive_drop.shared.b64 _, [%0];" : : "r"(bar));
    return;
  }
  for (int n = 0; n < 3; n++) {
    int to = __cvta_generic_to_shared(&s[n][t]);
    PTX("cp.async.ca.shared.global [%0], [%1], 4;" : : "r"(to), "l"(x + 64 * n + t));
    PTX("cp.async.mbarrier.arrive.shared.b64 [%0];" : : "r"(bar));
    PTX("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(bar));
    for (int ended = !waits; !ended;)
      PTX("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
          : "=r"(ended) : "r"(bar), "r"(n & 1));
    sum += s[n][63 - t];
  }
  y[t] = sum;
}
