// Threads that miss a barrier: by mistake (skips_*), or by returning early (returns_*).
#include "portable.h"

#define CASE(name, ...)                        \
  KERNEL(64) name(u32 *x, u32 *y, u32 *bins) { \
    int t = tid_x();                           \
    x += 128 * bid_x(), y += 128 * bid_x();    \
    __VA_ARGS__                                \
  }

NOINLINE void put(u32 *to, u32 value) { *to = value; }

CASE(skips_in_a_wave, y[t] = x[t]; if (t < 32) barrier(); y[t + 64] = x[t];)
CASE(skips_in_lanes, y[t] = x[t]; if (t < 16) barrier(); y[t + 64] = x[t];)
CASE(skips_a_turn, for (int i = 0; i <= t / 32; i++) { y[t] += x[i]; barrier(); } y[t + 64] = 1;)

CASE(returns_at_once, if (t >= 20) return; y[t] = 1; barrier(); y[t + 64] = x[t];)
CASE(returns_after_a_store, if (t >= 32) { ((u8 *)y)[t] = 1; return; } barrier(); y[t + 64] = x[t];)
CASE(returns_after_a_call, if (t >= 32) { put(y + t, 1); return; } barrier(); put(y + t, x[t]); x[t] = 0;)
CASE(returns_from_a_loop, for (int i = 0;; i++) { y[t] += x[i]; if (i == t / 32 * 5) return; barrier(); })
