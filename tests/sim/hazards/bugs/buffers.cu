// Races on buffers, between blocks and between waves.
#include "bugs.h"

BUG(split_k, race, all) { if (MENDED) atomic_add(y + t, x[i]); else y[t] += x[i]; }
BUG(volatile_split_k, race, ptx) { if (MENDED) atomic_add(y + t, x[i]); else ((vu32 *)y)[t] += x[i]; }
BUG(histogram, race, all) { if (MENDED) atomic_add(y + x[i] % 64, 1u); else y[x[i] % 64]++; }
BUG(running_maximum, race, all) { if (MENDED) atomic_max(y, x[i]); else if (t == 0) *y = greater(*y, x[i]); }
BUG(stencil_in_place, race, all) { (MENDED ? y : x)[i + 1] = x[i] + x[i + 2]; }
BUG(transpose_in_place, race, all) { (MENDED ? y : x)[i % 16 * 16 + i / 16] = x[i]; }
BUG(forgotten_block_offset, race, all) { y[MENDED ? i : t] = x[i]; }
BUG(tiles_overlap, race, all) { y[b * (MENDED ? 64 : 63) + t] = x[i]; }
BUG(bytes_overlap, race, all) { ((u16 *)y)[i] = x[i]; if (t == 63) ((u8 *)y)[2 * i + (MENDED ? 1 : 2)] = 1; }
BUG(packed_nibbles, race, all) {
  u32 bits = (x[i] | 1) % 16 << b * 4;
  if (MENDED) atomic_or(y + t, bits); else y[t] |= bits;
}
BUG(read_back, race, all) { z[i] = x[i]; MEND(barrier()); y[i] = z[i ^ 32]; }
BUG(read_back_by_the_last_wave, race, all) { z[i] = x[i]; MEND(barrier()); if (t >= 32) y[i] = z[i - 32]; }
BUG(reverse_in_place, race, all) { u32 v = x[i ^ 63]; MEND(barrier()); x[i] = v; }
BUG(barrier_between_blocks, race, all) { z[i] = x[i]; barrier(); y[i] = z[i ^ (MENDED ? 32 : 64)]; }
BUG(clear_while_others_add, race, all) {
  if (!MENDED && b == 0) y[t] = 0;
  barrier();
  atomic_add(y + t, x[i]);
}
BUG(clear_before_own_waves_add, race, all) { if (t == 0) y[b] = 0; MEND(barrier()); atomic_add(y + b, x[i]); }
BUG(last_block_by_its_index, race, all) {
  atomic_add(z + (MENDED ? b : 0), x[i]);
  barrier();
  if (i == 255) *y = z[MENDED ? b : 0];
}
BUG(narrow_atomic, scope, nvidia) { add<MENDED ? DEVICE : BLOCK>(y + t, x[i]); }
BUG(late_overwrite, race, all) {
  u32 sum = 0;
  for (int k = 0; k < 400; k++) sum = sum * 3 + x[k];
  y[i] = sum;
  if (i == 255) x[MENDED ? 400 : 0] = sum;
}
BUG(count_by_each_wave, lost, all) {
  if (t % 32) return;
  if (MENDED) atomic_add(y + b, 1u); else { u32 count = y[b]; barrier(); y[b] = count + 1; }
}
BUG(count_by_each_lane, lost, all) {
  if (MENDED) atomic_add(y + i / 32, 1u); else { u32 count = y[i / 32]; wave_barrier(); y[i / 32] = count + 1; }
}
BUG(volatile_maximum, lost, ptx) { if (MENDED) atomic_max(y, x[i]); else if (t == 0 && x[i] > *(vu32 *)y) *(vu32 *)y = x[i]; }
BUG(volatile_sum_then_a_fence, lost, ptx) { if (t) return; if (MENDED) atomic_add(y, x[i]); else *(vu32 *)y += x[i]; fence<DEVICE>(); }
BUG(volatile_neighbour_is_tested, race, ptx) {
  ((vu32 *)z)[i] = x[i]; fence<DEVICE>(); MEND(barrier());
  if (((vu32 *)z)[i ^ 32] > 1u << 31) y[i] = 1;
}
BUG(volatile_neighbour_between_fences, race, ptx) {
  ((vu32 *)z)[i] = x[i]; fence<DEVICE>(); MEND(barrier());
  u32 v = ((vu32 *)z)[i ^ 32];
  fence<DEVICE>(); y[i] = v;
}
BUG(look_before_a_sum, race, all) { if (MENDED || *z < 100) if (atomic_add(z, 1u) < 100) atomic_add(y, 1u); }
BUG(look_before_a_push, race, all) {
  u32 *seen = z + x[i] % 64;
  if (MENDED ? atomic_swap(seen, 1) : *seen) return;
  if (!MENDED) *seen = 1;
  atomic_add(y, 1u);
}
BUG(look_decides_who_was_first, race, all) {
  u32 *seen = z + x[i] % 64, first = 0;
  if (MENDED) first = !atomic_swap(seen, 1); else if (!*seen) *seen = 1, first = 1;
  atomic_add(y, first);
}

CORRECT(look_before_a_maximum) { if (x[i] > *y) atomic_max(y, x[i]); }
CORRECT(looks_before_maxima) { for (int k = 0; k < 4; k++) if (x[i + 256 * k] > y[t % 4]) atomic_max(y + t % 4, x[i + 256 * k]); }
CORRECT(look_before_a_swap) {
  for (u32 key = x[i] % 64 + 1, slot = key * 7;; slot++) {
    u32 held = z[slot % 128];
    if (!held) held = atomic_cas(z + slot % 128, 0, key);
    if (!held || held == key) { atomic_add(y + key, 1u); break; }
  }
}
CORRECT(look_before_a_mark) { for (int k = 0; k < 4; k++) { u32 *seen = y + x[i + 256 * k] % 512; if (!*seen) *seen = 1; } }
CORRECT(look_before_a_mark_in_a_byte) { u8 *seen = (u8 *)y + x[i] % 100; if (!*seen) *seen = 1; }
CORRECT(work_after_a_mark) { u32 v = x[i] % 99; if (!y[v]) y[v] = 1; z[i] = x[i] + 1; }
CORRECT(first_finder_stops_the_rest) { y[i] = 1; if (!*(vu32 *)z && x[i] % 16 == 0) *(vu32 *)z = i + 1; }
CORRECT(frontier_of_a_search) { u32 *level = y + 1 + x[i] % 64; if (*level == 0) *level = z[1] + 1, *y = 1; }
CORRECT(bound_prunes_a_search) { if (x[i] > *(vu32 *)z) atomic_max(y, x[i]), atomic_max(z, x[i] / 2); }
CORRECT(any_finder_is_named) { if (x[i] % 4 == 0) store<LOOSE, DEVICE>(z, i); y[i] = 1; }
CORRECT(any_parent_is_named) { store<LOOSE, DEVICE>(z + x[i] % 64, i); y[i] = 1; }
CORRECT(everyone_stores_one_value) { *z = 7; opaque(); y[i] = *z; }
CORRECT(in_place_elementwise) { x[i] = x[i] * 3 + 1; }
CORRECT(neighbouring_bytes) { ((u8 *)x)[t * 4 + b] += 1; }
CORRECT(swap_loop) {
  u32 seen = *y, old;
  do old = seen, seen = atomic_cas(y, old, old + x[i]); while (seen != old);
}
CORRECT(row_is_read_reduced_and_overwritten) {
  u32 v = x[i];
  for (int d = 16; d; d /= 2) v += shuffle_xor(v, d);
  if (t % 32 == 0) x[i + 5] = v;
}
