// One function for each of the PTX instructions that docs/isa/hopper.md describes.
#define FN __device__ __forceinline__
#define KERNEL extern "C" __global__ void
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
typedef unsigned u32;
typedef unsigned long long u64;
struct alignas(64) Map { u64 words[16]; };

FN u32 at(const void *p) { return __cvta_generic_to_shared(p); }
FN void mbarrier_init(u64 *bar, u32 count) { PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(at(bar)), "r"(count)); }
FN void arrive(u64 *bar) { PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(at(bar))); }
FN void arrive_expect_tx(u64 *bar, u32 bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(at(bar)), "r"(bytes));
}
FN void wait_parity(u64 *bar, u32 parity) {
  for (u32 done = 0; !done;)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(at(bar)), "r"(parity) : "memory");
}
FN void fence_proxy_async() { PTX("fence.proxy.async;"); }

FN void bulk_load(void *to, const void *from, u32 bytes, u64 *bar) {
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];",
      "r"(at(to)), "l"(from), "r"(bytes), "r"(at(bar)));
}
FN void bulk_commit() { PTX("cp.async.bulk.commit_group;"); }
FN void bulk_store(void *to, const void *from, u32 bytes) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;", "l"(to), "r"(at(from)), "r"(bytes));
  bulk_commit();
}
FN void bulk_wait_read() { PTX("cp.async.bulk.wait_group.read 0;"); }
FN void bulk_wait() { PTX("cp.async.bulk.wait_group 0;"); }

FN u32 cluster_rank() { u32 rank; asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank)); return rank; }
FN void cluster_sync() { PTX("barrier.cluster.arrive; barrier.cluster.wait;"); }
FN u32 mapa(u32 offset, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(offset) : "r"(rank));
  return offset;
}
template <class T> FN T *map_shared_rank(T *p, u32 rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(p) : "r"(rank));
  return p;
}

FN u64 descriptor(const void *p, u32 leading, u32 stride, u64 swizzle = 0) {
  return (at(p) & 0x3ffff) >> 4 | (u64)(leading >> 4) << 16 | (u64)(stride >> 4) << 32 | swizzle << 62;
}
FN void wgmma_fence() { PTX("wgmma.fence.sync.aligned;"); }
FN void wgmma_commit() { PTX("wgmma.commit_group.sync.aligned;"); }
template <int Newest = 0> FN void wgmma_wait(int *d) {
  asm volatile("wgmma.wait_group.sync.aligned %4;" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "n"(Newest) : "memory");
}
FN void wgmma_issue(int *d, u64 a, u64 b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, %4, %5, 1;"
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "l"(a), "l"(b) : "memory");
}
// A whole group of one product, whose factors are both the 256 bytes at p.
FN void wgmma(int *d, const void *p) {
  wgmma_fence(), wgmma_issue(d, descriptor(p, 128, 0), descriptor(p, 128, 0)), wgmma_commit();
}
