#include "hopper.h"
#define MAP const __grid_constant__ Map
extern __shared__ __align__(1024) char dynamic[];

// Loads a box, copies shared memory out as it lies, and stores the box to another tensor.
#define BOX(rank, coordinates)                                                                          \
  KERNEL box##rank(MAP from, MAP to, const int *c, char *raw, u32 bytes, u32 room) {                    \
    __shared__ u64 full;                                                                                \
    for (u32 n = threadIdx.x; n < room; n += blockDim.x) dynamic[n] = 0x55;                             \
    if (threadIdx.x == 3) mbarrier_init(&full, 1);                                                      \
    fence_proxy_async(), __syncthreads();                                                               \
    if (threadIdx.x == 3) {                                                                             \
      arrive_expect_tx(&full, bytes);                                                                   \
      PTX("cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes "        \
          "[%5], [%6, {" coordinates "}], [%7];",                                                       \
          "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "r"(at(dynamic)), "l"(&from), "r"(at(&full))); \
    }                                                                                                   \
    wait_parity(&full, 0);                                                                              \
    for (u32 n = threadIdx.x; n < room; n += blockDim.x) raw[n] = dynamic[n];                           \
    if (threadIdx.x == 40) {                                                                            \
      PTX("cp.async.bulk.tensor." #rank "d.global.shared::cta.bulk_group [%6, {" coordinates "}], [%5];", \
          "r"(c[5]), "r"(c[6]), "r"(c[7]), "r"(c[8]), "r"(c[9]), "r"(at(dynamic)), "l"(&to));           \
      bulk_commit(), bulk_wait_read();                                                                  \
    }                                                                                                   \
  }
BOX(1, "%0")
BOX(2, "%0, %1")
BOX(3, "%0, %1, %2")
BOX(5, "%0, %1, %2, %3, %4")

#define REPLACE(field, type, rest) PTX("tensormap.replace.tile." field ".global.b1024." type " [%0], " rest ";", "l"(map))
KERNEL build_map(Map *map) {
  REPLACE("rank", "b32", "4");
  REPLACE("elemtype", "b32", "10"); REPLACE("swizzle_mode", "b32", "2"); REPLACE("fill_mode", "b32", "1");
#define AXIS(n, size, box, step) \
  REPLACE("global_dim", "b32", #n "," #size); REPLACE("box_dim", "b32", #n "," #box); REPLACE("element_stride", "b32", #n "," #step);
  AXIS(0, 1000, 32, 1) AXIS(1, 70000, 256, 8) AXIS(2, 3, 2, 3) AXIS(3, 9, 7, 2) AXIS(4, 11, 5, 5)
  REPLACE("global_stride", "b64", "0, 2000"); REPLACE("global_stride", "b64", "1, 0xa000000010");
  REPLACE("global_stride", "b64", "2, 48"); REPLACE("global_stride", "b64", "3, 0xfffffffff0");
}

// Every block adds its part of x to y, takes the maximum into z, and adds it to the tensor.
KERNEL reduce(const float *x, float *y, int *z, MAP tensor) {
  __shared__ alignas(128) float s[64];
  s[threadIdx.x] = x[blockIdx.x * 64 + threadIdx.x];
  fence_proxy_async(), __syncthreads();
  if (threadIdx.x != 0) return;
  PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 256;", "l"(y), "r"(at(s)));
  PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.max.s32 [%0], [%1], 256;", "l"(z), "r"(at(s)));
  PTX("cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%0, {0}], [%1];", "l"(&tensor), "r"(at(s)));
  bulk_commit(), bulk_wait();
}

// Each lane starts a copy of its own.
KERNEL reverse_rows(const int *x, int *y) {
  __shared__ alignas(16) int s[32][8];
  __shared__ u64 full;
  int t = threadIdx.x;
  if (t == 0) mbarrier_init(&full, 32);
  __syncwarp();
  bulk_load(s[t], x + 8 * t, 32, &full), arrive_expect_tx(&full, 32), wait_parity(&full, 0);
  bulk_store(y + 8 * t, s[31 - t], 32), bulk_wait();
  y[8 * t] += 1;
}

KERNEL places(u32 *y) {
  y += 8 * (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z));
#define READ(n, name) asm("mov.u32 %0, %%" name ";" : "=r"(y[n]))
  READ(0, "cluster_ctarank"); READ(1, "cluster_nctarank"); READ(2, "cluster_ctaid.x"); READ(3, "cluster_ctaid.y");
  READ(4, "cluster_nctaid.y"); READ(5, "clusterid.x"); READ(6, "clusterid.y"); READ(7, "nclusterid.x");
}

// The bins are spread over the cluster. Some threads leave early, and the barrier does without them.
KERNEL __cluster_dims__(4, 1, 1) histogram(const int *x, int *y) {
  __shared__ int bins[8];
  int t = threadIdx.x, value = x[blockIdx.x * 64 + t] & 31;
  if (t >= 48) return;
  if (t < 8) bins[t] = 0;
  cluster_sync();
  atomicAdd(map_shared_rank(bins, value / 8) + value % 8, 1);
  cluster_sync();
  if (t < 8) y[blockIdx.x * 8 + t] = bins[t];
}

// Each block passes its values to the next: half by st.async, and half by a bulk copy.
KERNEL __cluster_dims__(3, 1, 1) ring(const int *x, int *y) {
  __shared__ alignas(16) int own[32], got[64];
  __shared__ u64 full;
  u32 t = threadIdx.x, next = (cluster_rank() + 1) % 3, value = x[blockIdx.x * 64 + t];
  if (t == 0) mbarrier_init(&full, 1), arrive_expect_tx(&full, 256);
  if (t < 32) own[t] = value;
  fence_proxy_async(), cluster_sync();
  if (t >= 32)
    PTX("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];",
        "r"(mapa(at(got + t), next)), "r"(value), "r"(mapa(at(&full), next)));
  if (t == 0)
    PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];",
        "r"(mapa(at(got), next)), "r"(at(own)), "r"(mapa(at(&full), next)));
  wait_parity(&full, 0);
  y[blockIdx.x * 64 + t] = got[t];
  cluster_sync();
}

// A product in the manner of CUTLASS: a producer warp, two stages, and a cluster whose blocks each
// multicast half of A. One thread frees a stage for its whole warpgroup. `bug` plants a fault.
KERNEL __cluster_dims__(2, 1, 1) pipeline(MAP a, MAP b, int *y, int steps, int bug) {
  __shared__ alignas(1024) char left[2][64 * 32], right[2][8 * 32];
  __shared__ u64 full[2], empty[2];
  u32 t = threadIdx.x, rank = cluster_rank();
  if (t == 0) for (int s = 0; s < 2; s++) mbarrier_init(full + s, 1), mbarrier_init(empty + s, 2);
  PTX("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
  if (t == 128) {
    for (int k = 0; k < steps; k++) {
      int s = k % 2;
      if (bug != 1) wait_parity(empty + s, k / 2 % 2 ^ 1);
      arrive_expect_tx(full + s, bug == 2 ? 2048 : 2048 + 256);
      PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, %3}], [%4], 3;",
          "r"(at(left[s] + 1024 * rank)), "l"(&a), "r"(32 * k), "r"(32 * rank), "r"(at(full + s)));
      PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];",
          "r"(at(right[s])), "l"(&b), "r"(32 * k), "r"(8 * blockIdx.x), "r"(at(full + s)));
    }
  } else if (t < 128) {
    int d[4] = {};
    for (int k = 0; k < steps; k++) {
      int s = k % 2, freed = bug == 3 ? k : k - 1;
      if (bug != 4 || s == 0) wait_parity(full + s, k / 2 % 2);
      wgmma_fence(), wgmma_issue(d, descriptor(left[s], 16, 256, 3), descriptor(right[s], 16, 256, 3)), wgmma_commit();
      wgmma_wait<1>(d);
      if (freed >= 0 && t % 64 == 0) PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(mapa(at(empty + freed % 2), t / 64)));
    }
    wgmma_wait(d);
    for (int n = 0; n < 4; n++) y[(t / 32 * 16 + t % 32 / 4 + n / 2 * 8) * 8 * gridDim.x + 8 * blockIdx.x + t % 4 * 2 + n % 2] = d[n];
  }
  __syncwarp(), cluster_sync();
}
