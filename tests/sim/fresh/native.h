// What portable.h offers, on the host: a block's threads are coroutines that yield when they wait.
#pragma once
#include <string.h>
#include <ucontext.h>

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
template <class T, int N> struct alignas(sizeof(T) * N) Vec { T v[N]; };

#define __device__
#define __shared__ static
#define __constant__ static
#define DEV static inline
#define NOINLINE static __attribute__((noinline))
#define KERNEL(threads) extern "C" void
#define MATH(f) __builtin_##f

template <class T> DEV T lesser(T a, T b) { return a < b ? a : b; }
template <class T> DEV T greater(T a, T b) { return a > b ? a : b; }
template <class T> DEV T clamp(T v, T lo, T hi) { return lesser(greater(v, lo), hi); }

namespace host {
constexpr int THREADS = 64;
typedef void (*Kernel)(const u32*, u32*, u32*);
struct Meeting { int arrived, round; };
static ucontext_t scheduler, contexts[THREADS];
static char stacks[THREADS][1 << 16];
static int thread, block, offered[THREADS];
static bool finished[THREADS];
static Meeting whole_block, waves[THREADS / 32];
static Kernel kernel;
static u32* buffers[3];

static void meet(Meeting& meeting, int size) {
  int round = meeting.round;
  if (++meeting.arrived == size) meeting = {0, round + 1};
  while (meeting.round == round) swapcontext(&contexts[thread], &scheduler);
}

static void start() {
  kernel(buffers[0], buffers[1], buffers[2]);
  finished[thread] = true;
}

extern "C" void launch(Kernel chosen, u32* x, u32* y, u32* bins) {
  kernel = chosen, buffers[0] = x, buffers[1] = y, buffers[2] = bins;
  for (block = 0; block < 2; block++) {
    for (int t = 0; t < THREADS; t++) {
      getcontext(&contexts[t]);
      contexts[t].uc_stack = {stacks[t], 0, sizeof stacks[t]};
      contexts[t].uc_link = &scheduler;
      makecontext(&contexts[t], start, 0);
      finished[t] = false;
    }
    for (bool busy = true; busy;)
      for (busy = false, thread = 0; thread < THREADS; thread++)
        if (!finished[thread]) busy = true, swapcontext(&scheduler, &contexts[thread]);
  }
}
}  // namespace host

DEV int tid_x() { return host::thread; }
DEV int bid_x() { return host::block; }
DEV void barrier() { host::meet(host::whole_block, host::THREADS); }
DEV int shuffle(int v, int lane) {
  host::offered[tid_x()] = v;
  host::meet(host::waves[tid_x() / 32], 32);
  v = host::offered[(tid_x() & ~31) | (lane & 31)];
  host::meet(host::waves[tid_x() / 32], 32);
  return v;
}
DEV int shuffle_xor(int v, int mask) { return shuffle(v, tid_x() ^ mask); }
DEV u32 wave_ballot(bool p) {
  u32 mask = 0;
  for (int lane = 0; lane < 32; lane++) mask |= (u32)shuffle(p, lane) << lane;
  return mask;
}

DEV int popcount(u32 v) { return __builtin_popcount(v); }
DEV int leading_zeros(u32 v) { return v ? __builtin_clz(v) : 32; }
DEV u32 bits(float v) { u32 r; memcpy(&r, &v, 4); return r; }
DEV u64 bits(double v) { u64 r; memcpy(&r, &v, 8); return r; }
DEV float from_half(u16 h) { _Float16 r; memcpy(&r, &h, 2); return r; }
DEV u16 to_half(float f) { _Float16 h = f; u16 r; memcpy(&r, &h, 2); return r; }

#define ATOMIC(op, result) \
  template <class T> DEV T atomic_##op(T* p, T v) { T old = *p; *p = result; return old; }
ATOMIC(add, old + v) ATOMIC(min, lesser(old, v)) ATOMIC(max, greater(old, v))
ATOMIC(and, old & v) ATOMIC(or, old | v) ATOMIC(xor, old ^ v) ATOMIC(swap, v)
DEV u32 atomic_cas(u32* p, u32 expected, u32 v) { return atomic_swap(p, *p == expected ? v : *p); }
