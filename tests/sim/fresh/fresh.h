// Every kernel here is `TEST(name)`: two blocks of 64 threads, each of which appends words to y.
#pragma once
#ifdef NATIVE
#include "native.h"
#else
#include "portable.h"
#endif

constexpr int THREADS = 64, TOTAL = 2 * THREADS;

#define TEST(name) KERNEL(64) name(const u32* x, u32* y, u32* bins)
// a and b take edge values and random ones; c is random.
#define BEGIN                                                 \
  const int t = tid_x(), i = bid_x() * THREADS + t;           \
  const u32 a = x[i], b = x[TOTAL + i], c = x[2 * TOTAL + i]; \
  u32* out = y + i;                                           \
  (void)a, (void)b, (void)c
#define PUT(v) (*out = (u32)(v), out += TOTAL)
#define PUT64(v) do { u64 wide_ = (u64)(v); PUT(wide_); PUT(wide_ >> 32); } while (0)
