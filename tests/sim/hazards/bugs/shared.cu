// Races on shared memory between waves, and barriers that not every thread reaches.
#include "bugs.h"

#define TILE __shared__ u32 s[64]

BUG(tile_read_too_soon, race, all) { TILE; s[t] = x[i]; MEND(barrier()); y[i] = s[63 - t]; }
BUG(tile_refilled_too_soon, race, all) {
  TILE;
  for (int k = 0; k < 3; k++) { s[t] = x[i + k]; barrier(); y[i] += s[t ^ 32]; MEND(barrier()); }
}
BUG(scan_in_place, race, all) {
  TILE; s[t] = x[i];
  for (int d = 1; d < 64; d *= 2) { barrier(); u32 v = t >= d ? s[t - d] : 0; MEND(barrier()); s[t] += v; }
  y[i] = s[t];
}
BUG(reduction_scratch_reused, race, all) {
  __shared__ u32 sums[2];
  for (int k = 0; k < 2; k++) {
    u32 v = x[i + k];
    for (int d = 16; d; d /= 2) v += shuffle_xor(v, d);
    sums[t / 32] = v; barrier(); y[i] += sums[0] + sums[1]; MEND(barrier());
  }
}
BUG(counter_read_too_soon, race, all) {
  __shared__ u32 count;
  if (t == 0) count = 0;
  barrier(); atomic_add(&count, x[i]); MEND(barrier());
  if (t == 63) y[b] = count;
}
BUG(fence_for_barrier, race, all) {
  TILE; s[t] = x[i];
  if (MENDED) barrier(); else fence<BLOCK>();
  if (t >= 32) y[i] = s[t - 32];
}
BUG(volatile_for_barrier, race, nvidia) {
  TILE; ((vu32 *)s)[t] = x[i]; MEND(barrier());
  if (t >= 32) y[i] = ((vu32 *)s)[t - 32];
}
BUG(wave_barrier_for_barrier, race, all) {
  TILE; s[t] = x[i];
  if (MENDED) barrier(); else wave_barrier();
  if (t >= 32) y[i] = s[t - 32];
}
BUG(every_lane_stores_its_own_total, race, all) {
  __shared__ u32 total;
  if (t < (MENDED ? 1 : 32)) total = x[i];
  barrier(); y[i] = total;
}
// The mended sum is not the same in all lanes either, for its first round is fused.
BUG(every_lane_stores_a_partial_sum, race, all) {
  __shared__ float sums[2];
  float a = x[i], v = __builtin_fmaf(a, a, as_float(shuffle_xor(bits(a * a), 16)));
  for (int d = 8; d >= (MENDED ? 1 : 4); d /= 2) v += as_float(shuffle_xor(bits(v), d));
  sums[t / 32] = v; barrier(); y[i] = bits(sums[0] + sums[1]);
}
BUG(counter_read_by_all_and_advanced_by_one, race, all) {
  u32 start = x[b] % 512;
  MEND(barrier());
  if (t == 0) x[b] = start + 64;
  y[i] = x[start + t + 4];
}
BUG(barrier_under_a_lane_test, divergent, all) {
  y[i] = x[i];
  if (MENDED || t < 16) barrier();
  z[i] = x[i + 1];
}
BUG(barrier_in_an_uneven_loop, divergent, all) {
  u32 sum = 0;
  for (int k = t; k < (MENDED ? 128 : 96); k += 64) sum += x[k], barrier();
  y[i] = sum;
}
BUG(barrier_in_each_arm, divergent, ptx) {
  TILE;
  if (MENDED) { s[t] = x[i]; barrier(); y[i] = s[t ^ 32]; }
  else if (t < 32) { s[t] = x[i]; barrier(); y[i] = s[t + 32]; }
  else { s[t] = x[i] * x[i + 1]; barrier(); atomic_add(y + i, s[t - 32]); }
}
BUG(barrier_under_a_bounds_test, divergent, nvidia) {
  TILE; u32 v = 0;
  if (MENDED || t < 48) { s[t] = x[i]; barrier(); v = s[t / 2]; }
  y[i] = v;
}
BUG(barrier_in_a_reductions_test, divergent, all) {
  TILE; s[t] = x[i]; barrier();
  for (int d = 32; d; d /= 2) { if (t < d) { s[t] += s[t + d]; if (!MENDED) barrier(); } MEND(barrier()); }
  if (t == 0) y[b] = *s;
}
BUG(barrier_in_a_rolled_reductions_test, divergent, all) {
  TILE; s[t] = x[i]; barrier();
  for (int d = 32 + z[0]; d; d /= 2) { if (t < d) { s[t] += s[t + d]; if (!MENDED) barrier(); } MEND(barrier()); }
  if (t == 0) y[b] = *s;
}
BUG(volatile_broadcast, race, nvidia) {
  __shared__ vu32 limit;
  if (t == 0) limit = x[b];
  MEND(barrier());
  if (x[i] > limit) y[i] = 1;
}
BUG(volatile_broadcast_of_a_second_value, race, nvidia) {
  __shared__ vu32 limit;
  if (t == 0) limit = 0;
  barrier();
  if (t == 0) limit = x[b];
  MEND(barrier());
  if (x[i] > limit) y[i] = 1;
}
BUG(volatile_trip_count, race, all) {
  __shared__ vu32 count;
  if (t == 0) count = x[b] % 8 + 1;
  MEND(barrier());
  for (int k = 0; k < count; k++) y[i] += x[k];
}
BUG(histogram_of_each_wave, lost, all) {
  __shared__ u32 bins[2][16];
  if (t < 32) bins[t / 16][t % 16] = 0;
  barrier();
  u32 *bin = bins[t / 32] + x[i] % 16;
  if (MENDED) atomic_add(bin, 1u); else { u32 count = *bin; wave_barrier(); *bin = count + 1; }
  barrier();
  if (t < 16) y[b * 16 + t] = bins[0][t] + bins[1][t];
}

CORRECT(lanes_add_their_total_once) {
  __shared__ u32 counts[2];
  counts[t / 32] = 0;
  for (int k = 0; k < 3; k++) {
    wave_barrier();
    u32 count = counts[t / 32] + popcount(wave_ballot(x[i + k] % 2));
    wave_barrier(); counts[t / 32] = count;
  }
  barrier(); y[i] = counts[0] + counts[1];
}
CORRECT(look_before_a_shared_mark) {
  __shared__ u32 found;
  if (t == 0) found = 0;
  barrier();
  if (x[i] % 3 == 0 && !found) found = 1;
  barrier(); y[i] = found;
}
CORRECT(threads_return_as_a_reduction_narrows) {
  TILE; s[t] = x[i]; barrier();
  for (int d = 32 + z[0]; d; d /= 2) { if (t >= d) return; s[t] += s[t + d]; barrier(); }
  barrier(); y[b] = *s;
}
CORRECT(early_return_after_optional_barriers) {
  TILE; s[t] = x[i];
  if (z[0]) barrier();
  if (z[1]) barrier();
  if (t >= 32) return;
  if (z[2]) barrier();
  barrier(); y[i] = s[63 - t];
}
CORRECT(early_return_with_a_store) {
  TILE;
  int n = 32 + x[b] % 2 * 32;
  if (t >= n) { y[i] = 0; return; }
  s[t] = x[i]; barrier(); y[i] = s[n - 1 - t];
}
CORRECT(double_buffering) {
  __shared__ u32 s[2][64];
  for (int k = 0; k < 4; k++) { s[k % 2][t] = x[i + k]; barrier(); y[i] += s[k % 2][63 - t]; }
}
