#include "fresh.h"

TEST(wide_integers) {
  BEGIN;
  u64 n = (u64)a << 32 | c, d = ((u64)b << 32 | a) >> (c & 63) | 1;
  PUT64(n / d); PUT64(n % d); PUT64((i64)n / (i64)(d | 2) ); PUT64((i64)n % 1000003);
  PUT64(n * d); PUT64((i64)n >> (b & 63)); PUT64(n << (b & 63)); PUT((i64)n < (i64)d);
  PUT64((unsigned __int128)n * d >> 64); PUT64(lesser((i64)n, (i64)d));
}

TEST(narrow_integers) {
  BEGIN;
  Vec<i8, 4> bytes = ((const Vec<i8, 4>*)x)[2 * TOTAL + i];
  Vec<u16, 8> halves = ((const Vec<u16, 8>*)x)[i % 96];
  for (int k = 0; k < 4; k++) PUT(clamp(bytes.v[k] * halves.v[2 * k + 1] >> 9, -128, 127));
  PUT((i16)a / (i16)(c | 1)); PUT((u8)a % (u8)(b | 1)); PUT((i32)a / 7); PUT((u16)(a * b) >> 3);
}

TEST(singles) {
  BEGIN;
  float p = (i32)a * 0x1p-20f, q = (float)(c | 1) * 0x1p-28f;
  PUT(bits(p + q)); PUT(bits(p * q - 3)); PUT(bits(p / q)); PUT(bits(MATH(sqrtf)(q)));
  PUT(bits(MATH(fmaf)(p, q, 0.1f))); PUT(bits(MATH(floorf)(p))); PUT((i32)MATH(rintf)(p));
  PUT64((i64)(p * 1e9f)); PUT(p < q); PUT(bits(MATH(fmaxf)(p, q))); PUT(bits(from_half(to_half(p))));
}

TEST(doubles) {
  BEGIN;
  double p = (i64)((u64)a << 32 | b) * 0x1p-45, q = (c | 1) / 1000.0, series = 0;
  PUT64(bits(p + q)); PUT64(bits(p * q)); PUT64(bits(p / q)); PUT64(bits(MATH(sqrt)(q)));
  PUT64(bits(MATH(fma)(p, q, 0.1))); PUT(bits((float)p)); PUT((i32)p); PUT64((u64)(q * q));
  for (u32 k = 1; k < c % 6; k++) series += MATH(fabs)(p) / k;
  PUT64(bits(series));
}
