// What clang turns into instructions that the portable kernels do not reach.
#include "fresh.h"

template <class T, class U> DEV T cast(U v) { T r; __builtin_memcpy(&r, &v, sizeof r); return r; }
DEV u32 settled(float v) { return v != v ? 1 : bits(v); }
DEV u64 settled(double v) { return v != v ? 1 : bits(v); }
DEV u32 settled(_Float16 v) { return v != v ? 1 : cast<u16>(v); }

TEST(roots_and_quotients) {
  BEGIN;
  float p = cast<float>(a), q = cast<float>(c);
  double r = cast<double>((u64)c << 32 | a), s = cast<double>((u64)b << 32 | c);
  PUT(settled(p / q)), PUT(settled(q / p)), PUT(settled(MATH(sqrtf)(q)));
  PUT64(settled(r / s));
  PUT64(settled(MATH(sqrt)(r)));
  PUT(settled(MATH(ldexpf)(q, (int)(a % 600) - 300))), PUT(settled(MATH(roundf)(q)));
  PUT64(settled(MATH(floor)((double)(int)a / 7)));
  PUT(MATH(isnan)(q) | MATH(isfinite)(r) << 1 | MATH(isnormal)(p) << 2);
  int exponent;
  PUT(settled(MATH(frexpf)((float)c, &exponent))), PUT(exponent);
  PUT(settled((float)((i64)c << 32 | a))), PUT(settled((_Float16)((double)(int)c / 9e4)));
  PUT64((i64)((double)(int)c * 1e9));
}

TEST(halves) {
  BEGIN;
  _Float16 p = cast<_Float16>((u16)c), q = cast<_Float16>((u16)(c >> 16)), r = (i8)a;
  PUT(settled((_Float16)(p + q))), PUT(settled((_Float16)(p * r))), PUT(settled((_Float16)(p / q)));
  PUT(settled(MATH(fmaf)(p, -q, (float)(int)a))), PUT(p < q), PUT((i16)r);
  typedef _Float16 Pair __attribute__((vector_size(4)));
  Pair sum = cast<Pair>(c) + Pair{q, (_Float16)1}, product = cast<Pair>(a) * -cast<Pair>(c);
  PUT(settled(sum[0]) << 16 | settled(sum[1])), PUT(settled(product[0]) << 16 | settled(product[1]));
  typedef u16 Shorts __attribute__((vector_size(4)));
  Shorts m = cast<Shorts>(a), n = cast<Shorts>(c);
  PUT(cast<u32>(m * n + 3)), PUT(cast<u32>((m >> 3) - n)), PUT(cast<u32>(m < n ? m : n));
}

TEST(arrays_in_registers) {
  BEGIN;
  typedef u32 Words __attribute__((vector_size(128)));
  Words words;
  for (int n = 0; n < 32; n++) words[n] = a * n + b;
  words[x[300] & 31] = c;
  words[c >> 8 & 31] ^= 5;
  PUT(words[x[301] & 31]), PUT(words[c & 31]);
}

NOINLINE void bump(u32* p, u32 v) { *p += v; }

TEST(generic_pointers_and_traps) {
  BEGIN;
  __shared__ u32 cells[THREADS];
  u32 mine[3] = {a, b, c};
  cells[t] = b, *out = c;
  bump(c & 1 ? cells + t : c & 2 ? mine + a % 3 : out, a);
  out += TOTAL;
  if (c == 12345) __builtin_trap();
  PUT(cells[t]), PUT(mine[b % 3]);
}

TEST(swapping_until_it_holds) {
  BEGIN;
  __shared__ u32 product;
  if (t == 0) product = 1;
  barrier();
  u32 seen = __atomic_load_n(&product, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(&product, &seen, seen * (c | 1), false, 0, 0)) {}
  barrier();
  PUT(product);
}
