// Member masks and asynchronous copies, which only CUDA has.
#include "bugs.h"

DEV void copy(u32 *to, const u32 *from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;"
               :: "r"((u32)__cvta_generic_to_shared(to)), "l"(from) : "memory");
}
template <int N> DEV void wait() { asm volatile("cp.async.wait_group %0;" :: "n"(N) : "memory"); }

BUG(sum_over_absent_lanes, shuffle, nvidia) {
  u32 v = x[i], live = __ballot_sync(~0u, t % 32 < 20);
  if (t % 32 >= 20) return;
  for (int d = 16; d; d /= 2) { u32 other = __shfl_down_sync(live, v, d); if (!MENDED || t % 32 + d < 20) v += other; }
  y[i] = v;
}
BUG(broadcast_from_the_other_half, shuffle, nvidia) { if (t % 32 >= 16) y[i] = __shfl_sync(0xffff0000, x[i], MENDED ? 16 : 0); }
BUG(mask_leaves_out_the_writer, lanes, ptx) {
  __shared__ u32 s[64];
  s[t] = x[i];
  __syncwarp(t % 32 < 16 ? 0xffff : 0xffff0000);
  y[i] = s[t ^ (MENDED ? 8 : 16)];
}
BUG(source_overwritten_in_flight, copy, nvidia) {
  __shared__ u32 s[64];
  copy(s + t, x + i); MEND(wait<0>()); x[i] = 0; wait<0>(); y[i] = s[t];
}
BUG(source_overwritten_by_another_wave, race, nvidia) {
  __shared__ u32 s[64];
  copy(s + t, x + i); MEND(wait<0>()); barrier(); x[i ^ 32] = 0; wait<0>(); y[i] = s[t];
}
BUG(one_group_too_many_in_flight, copy, nvidia) {
  __shared__ u32 s[2][64];
  copy(s[0] + t, x + i); copy(s[1] + t, x + i + 256);
  wait<MENDED ? 1 : 2>(); y[i] = s[0][t]; wait<0>();
}
BUG(copy_read_by_another_lane, lanes, nvidia) {
  __shared__ u32 s[64];
  copy(s + t, x + i); wait<0>(); MEND(__syncwarp()); y[i] = s[t ^ 1];
}

CORRECT(two_shuffles_share_a_mask) {
  if (t & 1) y[i] = __shfl_xor_sync(~0u, x[i] * 3, 1) + x[i + 256];
  else z[i] = 1, y[i] = __shfl_xor_sync(~0u, x[i], 1);
}
CORRECT(two_votes_share_a_mask) {
  if (t & 1) y[i] = __ballot_sync(~0u, x[i] & 1) + x[i + 256];
  else z[i] = 1, y[i] = __ballot_sync(~0u, x[i] & 2);
}
CORRECT(barriers_of_overlapping_pairs) {
  __shared__ u32 s[3];
  if (t == 0) s[0] = x[i];
  if (t < 2) __syncwarp(3);
  if (t == 1 || t == 2) __syncwarp(6);
  if (t == 2) y[i] = s[0];
}
CORRECT(quotient_that_is_dropped) {
  u32 count = x[i] % 4, mean;
  asm volatile("div.u32 %0, %1, %2;" : "=r"(mean) : "r"(x[i + 1]), "r"(count));
  y[i] = count ? mean : 0;
}
// As Triton compiles a tile of 16 that is updated in place.
CORRECT(spare_threads_load_copies) {
  u32 *place = x + b * 16 + t % 16, v;
  asm volatile("ld.global.u32 %0, [%1];" : "=r"(v) : "l"(place));
  asm volatile("{ .reg .pred p; setp.lt.u32 p, %2, 16; @p st.global.u32 [%0], %1; }" :: "l"(place), "r"(v * 3), "r"(t));
}
// The driver provides a word for the barrier of cooperative groups.
CORRECT(barrier_in_the_drivers_workspace) {
  u64 workspace;
  asm("{ .reg .u32 lo, hi; mov.u32 lo, %%envreg2; mov.u32 hi, %%envreg1; mov.b64 %0, {lo, hi}; }" : "=l"(workspace));
  u32 *count = (u32 *)workspace + 1;
  x[i] += 1; barrier();
  if (t == 0) { fence<DEVICE>(); atomicAdd(count, 1); while (load<ACQUIRE, DEVICE>(count) < 4) {} }
  barrier(); y[i] = x[255 - i];
}
CORRECT(lock_among_lanes) {
  while (atomicCAS(z, 0, 1)) {}
  __threadfence(); *y += x[i]; __threadfence();
  atomicExch(z, 0);
}
