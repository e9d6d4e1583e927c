#include "fresh.h"

struct Mixed { u8 tag; i16 delta; u32 word; u64 total; float scale; };
struct Row { u32 cells[9]; };

NOINLINE Mixed advance(Mixed m, i8 by) {
  return {(u8)(m.tag + by), (i16)(m.delta * by), m.word ^ m.tag, m.total * m.word, m.scale * 0.5f};
}
NOINLINE u32 pick(Row row, u32 index) { return row.cells[index % 9] += row.cells[index % 5]; }
NOINLINE void accumulate(u32* total, const u32* from, int count) {
  while (count--) *total = *total * 3 + *from++;
}

TEST(structs) {
  BEGIN;
  Mixed m = {(u8)a, (i16)b, c, (u64)a << 20, (float)(i32)b};
  for (u32 k = 0; k <= c % 3; k++) m = advance(m, (i8)(c >> 8 * k));
  PUT(m.tag); PUT(m.delta); PUT(m.word); PUT64(m.total); PUT(bits(m.scale));
  Row row;
  for (int k = 0; k < 9; k++) row.cells[k] = a * k + b;
  PUT(pick(row, c)); PUT(row.cells[c % 9]);
}

TEST(pointers_into_every_space) {
  BEGIN;
  __shared__ u32 tile[THREADS];
  u32 own[4] = {a, b, c, a ^ b}, total = 1;
  tile[t] = c;
  barrier();
  accumulate(&total, c % 3 == 0 ? own : c % 3 == 1 ? tile + t / 2 : x + i, 1 + (a & 3));
  PUT(total);
}

NOINLINE u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + 2 * fibonacci(n - 2); }
NOINLINE u32 odd(u32 n, u32* trail);
NOINLINE u32 even(u32 n, u32* trail) {
  u32 mine[2] = {n, *trail};
  return n ? odd(n - 1, mine + (n >> 1 & 1)) * 3 + mine[0] + mine[1] : *trail;
}
NOINLINE u32 odd(u32 n, u32* trail) { return *trail += n, n ? even(n - 1, trail) ^ n : 7; }

TEST(recursion) {
  BEGIN;
  u32 trail = a;
  PUT(fibonacci(c % 9)); PUT(even(c >> 29, &trail)); PUT(shuffle_xor(trail, 1));
}

NOINLINE u32 sum(u32 a, u32 b) { return a + b; }
NOINLINE u32 product(u32 a, u32 b) { return a * b; }
NOINLINE u32 quotient(u32 a, u32 b) { return b ? a / b : 0; }
static __device__ u32 (*const operations[3])(u32, u32) = {sum, product, quotient};

TEST(function_pointers) {
  BEGIN;
  PUT(operations[c % 3](a, b)); PUT((c & 8 ? sum : quotient)(c, b));
}
