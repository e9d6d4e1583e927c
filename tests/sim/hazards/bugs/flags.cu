// Data handed over by a flag, a ticket or a lock.
#include "bugs.h"

template <bool RELEASES, bool ACQUIRES, Scope S = DEVICE> DEV void last_block_sums(PARAMETERS, int t, int b) {
  __shared__ bool last;
  if (t == 0) {
    y[1 + b] = x[b];
    if (RELEASES) fence<S>();
    last = atomic_add(z, 1u) == 3;
    if (ACQUIRES) fence<S>();
  }
  barrier();
  if (last && t == 40) *y = y[1] + y[2] + y[3] + y[4], *z = 0;
}
BUG(ticket_with_no_fence, fence, all) { last_block_sums<MENDED, MENDED>(x, y, z, t, b); }
BUG(ticket_with_no_release, fence, all) { last_block_sums<MENDED, true>(x, y, z, t, b); }
BUG(ticket_with_no_acquire, fence, all) { last_block_sums<true, MENDED>(x, y, z, t, b); }
BUG(ticket_with_block_fences, fence, all) { last_block_sums<true, true, MENDED ? DEVICE : BLOCK>(x, y, z, t, b); }

DEV void grid_barrier(u32 *count, u32 target, bool fenced) {
  if (tid_x() != 0) return;
  if (fenced) fence<DEVICE>();
  atomic_add(count, 1u);
  while (load<LOOSE, DEVICE>(count) < target) {}
  if (fenced) fence<DEVICE>();
}
BUG(grid_barrier_with_no_fence, fence, all) {
  x[i] += 1; barrier(); grid_barrier(z, 4, MENDED); barrier(); y[i] = x[255 - i];
}
BUG(grid_barrier_for_one_wave, race, all) {
  x[i] += 1; MEND(barrier()); grid_barrier(z, 4, true); barrier(); y[i] = x[255 - i];
}
BUG(grid_barrier_used_twice, race, all) {
  for (int round = 1; round <= 3; round++) {
    u32 v = x[255 - i];
    barrier(); grid_barrier(z, 4 * round, true); barrier();
    x[i] = v + round;
    barrier(); grid_barrier(z + 1, MENDED ? 4 * round : 4, true); barrier();
  }
}
BUG(grid_barrier_for_too_many, endless, all) { grid_barrier(z, MENDED ? 4 : 5, true); y[i] = 1; }
BUG(flag_set_before_the_data, race, all) {
  if (i == 64) {
    if (MENDED) z[1] = x[0];
    store<RELEASE, DEVICE>(z, 1);
    if (!MENDED) z[1] = x[0];
  }
  if (i == 0) { while (!load<ACQUIRE, DEVICE>(z)) {} *y = z[1]; }
}
BUG(waits_for_the_wrong_flag, race, all) {
  if (t == 0 && b < 3) z[8 + b] = x[b], store<RELEASE, DEVICE>(z + b, 1);
  if (i == 192) { while (!load<ACQUIRE, DEVICE>(z + (MENDED ? 1 : 2))) {} *y = z[9]; }
}
BUG(volatile_flag_with_no_fence, fence, all) {
  if (i == 192) { z[1] = x[0]; MEND(fence<DEVICE>()); *(vu32 *)z = 1; }
  if (i == 0) { while (!*(vu32 *)z) {} MEND(fence<DEVICE>()); *y = z[1]; }
}
BUG(shared_flag_with_no_fence, fence, nvidia) {
  __shared__ u32 box[32], ready;
  if (t == 0) ready = 0;
  barrier();
  if (t >= 32) { box[t - 32] = x[i]; wave_barrier(); MEND(fence<BLOCK>()); if (t == 32) *(vu32 *)&ready = 1; }
  else { while (!*(vu32 *)&ready) {} MEND(fence<BLOCK>()); y[i] = box[31 - t]; }
}
BUG(lock_with_no_fence, fence, all) {
  if (t % 32) return;
  while (atomic_cas(z, 0, 1)) {}
  MEND(fence<DEVICE>()); *y += x[i]; MEND(fence<DEVICE>());
  atomic_swap(z, 0);
}
BUG(unlocked_too_soon, race, all) {
  if (t) return;
  while (atomic_cas(z, 0, 1)) {}
  fence<DEVICE>();
  u32 total = *y + x[i];
  if (MENDED) *y = total;
  store<RELEASE, DEVICE>(z, 0);
  if (!MENDED) *y = total;
}
BUG(look_back_with_no_fence, fence, all) {
  if (t) return;
  u32 before = 0;
  y[8 + b] = x[b]; MEND(fence<DEVICE>()); store<LOOSE, DEVICE>(z + b, 1);
  for (int other = b - 1, status = 0; other >= 0 && status != 2; other--) {
    while (!(status = load<LOOSE, DEVICE>(z + other))) {}
    MEND(fence<DEVICE>());
    before += y[(status == 2 ? 0 : 8) + other];
  }
  y[b] = before + x[b]; MEND(fence<DEVICE>()); store<LOOSE, DEVICE>(z + b, 2);
}
BUG(ring_slot_reused_too_soon, race, all) {
  __shared__ u32 slot, sent, taken;
  if (t == 0) sent = taken = 0;
  barrier();
  for (u32 n = 1; n <= 4; n++) {
    if (t == 0) {
      if (MENDED) while (load<ACQUIRE, BLOCK>(&taken) < n - 1) {}
      slot = x[n], store<RELEASE, BLOCK>(&sent, n);
    }
    if (t == 32) {
      while (load<ACQUIRE, BLOCK>(&sent) < n) {}
      y[b] += slot, store<RELEASE, BLOCK>(&taken, n);
    }
  }
}
BUG(lock_made_of_volatile, race, ptx) {
  if (t) return;
  if (MENDED) while (atomic_cas(z, 0, 1)) {} else { while (*(vu32 *)z) {} *(vu32 *)z = 1; }
  fence<DEVICE>(); *y += x[i]; fence<DEVICE>();
  *(vu32 *)z = 0;
}

CORRECT(blocks_take_turns) {
  if (t) return;
  while (*(vu32 *)z != b) {}
  fence<DEVICE>(); *y = *y * 3 + x[i]; fence<DEVICE>();
  *(vu32 *)z = b + 1;
}
CORRECT(grid_barrier_that_the_last_block_opens) {
  x[i] += 1; barrier();
  if (t == 0) {
    vu32 *generation = z + 1;
    u32 before = *generation;
    fence<DEVICE>();
    if (atomic_add(z, 1u) == 3) fence<DEVICE>(), *generation = before + 1;
    else while (*generation == before) {}
    fence<DEVICE>();
  }
  barrier(); y[i] = x[255 - i];
}
CORRECT(last_block_stores_over_the_sums) {
  __shared__ bool last;
  if (t == 0) y[b] = x[b], fence<DEVICE>(), last = atomic_add(z, 1u) == 3;
  barrier();
  vu32 *sums = y;
  if (last && t == 0) { u32 total = sums[0] + sums[1] + sums[2] + sums[3]; opaque(); *y = total; }
}
CORRECT(look_back_with_the_value_in_the_flag) {
  u32 before = 0;
  if (t) return;
  if (b) while (!(before = ((vu32 *)z)[b - 1])) {}
  ((vu32 *)z)[b] = y[b] = (before + x[b]) | 1;
}
// As in the CUDA guide's section on fences: volatile data needs no fence after the ticket.
CORRECT(volatile_sums_after_a_ticket) {
  __shared__ bool last;
  vu32 *sums = y + 1;
  if (t == 0) sums[b] = x[b], fence<DEVICE>(), last = atomic_add(z, 1u) == 3;
  barrier();
  if (last && t == 0) *y = sums[0] + sums[1] + sums[2] + sums[3], *z = 0;
}
CORRECT(everyone_fences_and_one_takes_the_ticket) {
  __shared__ u32 ticket;
  x[i] += 1; fence<DEVICE>(); barrier();
  if (t == 0) ticket = atomic_add(z, 1u);
  barrier();
  if (ticket == 3) fence<DEVICE>(), y[t] = x[t] + x[t + 64] + x[t + 128] + x[t + 192];
}
CORRECT(one_block_scans_the_flags_of_all) {
  if (t) return;
  x[b] += 1; store<RELEASE, DEVICE>(z + b, 1);
  for (u32 ready = 0; b == 0 && ready < 4;) {
    ready = 0;
    _Pragma("unroll 1") for (int other = 0; other < 4; other++) ready += load<ACQUIRE, DEVICE>(z + other);
  }
  if (b == 0) *y = x[0] + x[1] + x[2] + x[3];
}
CORRECT(long_search_glances_at_a_flag) {
  u32 v = x[i];
  for (int k = 0; k < 3000 && !*(vu32 *)z; k++) v = v * 5 + 1;
  y[i] = v;
}
CORRECT(work_queue) { for (u32 job; (job = atomic_add(z, 1u)) < 700;) y[job] = x[job]; }
CORRECT(stop_flag) { for (int k = i; k < 1024 && !*(vu32 *)z; k += 256) if (x[k] % 64 == 0) *(vu32 *)z = 1; }
CORRECT(flag_is_reset_by_its_reader) {
  __shared__ u32 box, full;
  if (t == 0) full = 0;
  barrier();
  for (int n = 0; n < 3; n++) {
    if (t == 32) { while (*(vu32 *)&full) {} fence<BLOCK>(); box = x[n]; fence<BLOCK>(); *(vu32 *)&full = 1; }
    if (t == 0) { while (!*(vu32 *)&full) {} fence<BLOCK>(); y[b] += box; fence<BLOCK>(); *(vu32 *)&full = 0; }
  }
}
