// Kernels of 4 blocks of 64 threads. x holds 1,024 random words, and y and z as many zeros.
//
// BUG(name, kind, targets) is compiled twice: as name_faulty, and with MENDED as name_mended.
// `kind` is the report that it must get on those targets. CORRECT(name) must get none.
#pragma once
#include "portable.h"

#define PARAMETERS u32 *x, u32 *y, u32 *z
#define BODY(name) template <bool MENDED> DEV void name(PARAMETERS, int t, int b, int i)
#ifdef UPPER_HALF  // in wave64: the threads keep their waves, and are lanes 32 to 63 of each
DEV bool in_upper_half() { return tid_x() & 32; }
DEV int thread_in_half() { return tid_x() / 64 * 32 + tid_x() % 32; }
#define tid_x thread_in_half
#define TWIN(name, suffix, mended) KERNEL(128) name##suffix(PARAMETERS) { \
  if (in_upper_half()) name<mended>(x, y, z, tid_x(), bid_x(), bid_x() * 64 + tid_x()); }
#else
#define TWIN(name, suffix, mended) \
  KERNEL(64) name##suffix(PARAMETERS) { name<mended>(x, y, z, tid_x(), bid_x(), bid_x() * 64 + tid_x()); }
#endif
#define BUG(name, ...) BODY(name); TWIN(name, _faulty, false) TWIN(name, _mended, true) BODY(name)
#define CORRECT(name) BODY(name); TWIN(name, _mended, true) BODY(name)

enum Scope { BLOCK, DEVICE, SYSTEM };
enum Order { LOOSE, ACQUIRE, RELEASE };
typedef volatile u32 vu32;

#ifdef __AMDGCN__
#define SCOPE(s) (s == BLOCK ? __MEMORY_SCOPE_WRKGRP : s == DEVICE ? __MEMORY_SCOPE_DEVICE : __MEMORY_SCOPE_SYSTEM)
#define ORDER(o) (o == LOOSE ? __ATOMIC_RELAXED : o == ACQUIRE ? __ATOMIC_ACQUIRE : __ATOMIC_RELEASE)
DEV void wave_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
  __builtin_amdgcn_wave_barrier();
}
template <Scope S> DEV void fence() { __scoped_atomic_thread_fence(__ATOMIC_SEQ_CST, SCOPE(S)); }
template <Order O, Scope S> DEV u32 load(u32 *p) { return __scoped_atomic_load_n(p, ORDER(O), SCOPE(S)); }
template <Order O, Scope S> DEV void store(u32 *p, u32 v) { __scoped_atomic_store_n(p, v, ORDER(O), SCOPE(S)); }
template <Scope S> DEV u32 add(u32 *p, u32 v) { return __scoped_atomic_fetch_add(p, v, __ATOMIC_RELAXED, SCOPE(S)); }
#else
#define SCOPED(before, after, ...)                                       \
  if (S == BLOCK) asm volatile(before ".cta" after __VA_ARGS__ : "memory");  \
  if (S == DEVICE) asm volatile(before ".gpu" after __VA_ARGS__ : "memory"); \
  if (S == SYSTEM) asm volatile(before ".sys" after __VA_ARGS__ : "memory")
DEV void wave_barrier() { asm volatile("bar.warp.sync -1;" ::: "memory"); }
template <Scope S> DEV void fence() { SCOPED("fence.sc", ";", ::); }
template <Order O, Scope S> DEV u32 load(u32 *p) {
  u32 v;
  if (O == LOOSE) { SCOPED("ld.relaxed", ".u32 %0, [%1];", : "=r"(v) : "l"(p)); }
  else { SCOPED("ld.acquire", ".u32 %0, [%1];", : "=r"(v) : "l"(p)); }
  return v;
}
template <Order O, Scope S> DEV void store(u32 *p, u32 v) {
  if (O == LOOSE) { SCOPED("st.relaxed", ".u32 [%0], %1;", :: "l"(p), "r"(v)); }
  else { SCOPED("st.release", ".u32 [%0], %1;", :: "l"(p), "r"(v)); }
}
template <Scope S> DEV u32 add(u32 *p, u32 v) {
  SCOPED("atom.relaxed", ".add.u32 %0, [%1], %0;", : "+r"(v) : "l"(p));
  return v;
}
#endif

// Stops the compiler from moving or merging accesses, and orders nothing.
DEV void opaque() { asm volatile("" ::: "memory"); }
#define MEND(statement) do { if (MENDED) { statement; } else opaque(); } while (0)
