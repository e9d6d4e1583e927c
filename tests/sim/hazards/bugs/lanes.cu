// Races between the lanes of a wave, which only NVIDIA's can have.
#include "bugs.h"

#define TILE __shared__ u32 tile[2][32]; u32 *s = tile[t / 32]; int lane = t % 32

BUG(mirror, lanes, nvidia) { TILE; s[31 - lane] = x[i]; MEND(wave_barrier()); y[i] = s[lane]; }
BUG(mirror_in_a_buffer, lanes, nvidia) { z[i ^ 31] = x[i]; MEND(wave_barrier()); y[i] = z[i]; }
BUG(broadcast, lanes, nvidia) { TILE; if (lane == 0) *s = x[i]; MEND(wave_barrier()); y[i] = *s; }
BUG(rotate_in_place, lanes, nvidia) {
  TILE; s[lane] = x[i]; wave_barrier();
  u32 v = s[(lane + 1) % 32];
  MEND(wave_barrier()); s[lane] = v; wave_barrier(); y[i] = s[31 - lane];
}
BUG(reduction_tail, lanes, nvidia) {
  TILE; s[lane] = x[i]; barrier();
  for (int d = 16; d; d /= 2) { if (lane < d) s[lane] += s[lane + d]; MEND(wave_barrier()); }
  if (lane == 0) y[i] = *s;
}
BUG(volatile_reduction_tail, lanes, nvidia) {
  TILE; vu32 *v = s; s[lane] = x[i]; barrier();
  for (int d = 16; d; d /= 2) { if (lane < d) v[lane] += v[lane + d]; MEND(wave_barrier()); }
  if (lane == 0) y[i] = *v;
}
BUG(volatile_maximum_tail, lanes, nvidia) {
  TILE; vu32 *v = s; s[lane] = x[i]; barrier();
  for (int d = 16; d; d /= 2) { if (lane < d && v[lane + d] > v[lane]) v[lane] = v[lane + d]; MEND(wave_barrier()); }
  if (lane == 0) y[i] = *v;
}
BUG(shuffle_for_wave_barrier, lanes, nvidia) {
  TILE; s[lane] = x[i];
  u32 v = shuffle_xor(x[i + 1], 1);
  MEND(wave_barrier()); y[i] = v + s[lane ^ 1];
}
BUG(one_lane_acquires_for_all, race, nvidia) {
  if (i == 64) z[1] = x[0], store<RELEASE, DEVICE>(z, 1);
  if (i >= 32) return;
  if (t == 0) while (!load<ACQUIRE, DEVICE>(z)) {}
  MEND(wave_barrier()); y[i] = z[1];
}

CORRECT(wave_barriers_after_divergence) {
  TILE; s[lane] = 0;
  for (u32 k = x[i] % 4; k; k--) s[lane] += x[k], opaque();
  wave_barrier();
  u32 v = s[31 - lane];
  if (v % 2) v = x[v % 1024];
  wave_barrier(); s[lane] = shuffle_xor(v, 1); wave_barrier();
  y[i] = shuffle_xor(v, 2) + s[lane ^ 5];
}
