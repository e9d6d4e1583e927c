#include "fresh.h"

TEST(tree_reduction) {
  BEGIN;
  __shared__ u64 partial[THREADS];
  partial[t] = (u64)a * c;
  for (int stride = THREADS / 2; stride; stride /= 2) {
    barrier();
    if (t < stride) partial[t] += partial[t + stride];
  }
  barrier();
  PUT64(partial[0]);
}

NOINLINE u32 exchange(u32* tile, u32 value, int partner) {
  barrier();
  tile[tid_x()] = value;
  barrier();
  return tile[partner];
}

TEST(bitonic_sort) {
  BEGIN;
  __shared__ u32 tile[THREADS];
  u32 key = c;
  for (int size = 2; size <= THREADS; size *= 2)
    for (int gap = size / 2; gap; gap /= 2) {
      u32 other = gap < 16 ? shuffle_xor(key, gap) : exchange(tile, key, t ^ gap);
      key = !(t & size) == !(t & gap) ? lesser(key, other) : greater(key, other);
    }
  PUT(key);
}

TEST(byte_transpose) {
  BEGIN;
  __shared__ i8 tile[8][9];
  tile[t / 8][t % 8] = c;
  barrier();
  PUT(tile[t % 8][t / 8]);
}

TEST(scan_and_compact) {
  BEGIN;
  u32 sum = c;
  for (int gap = 1; gap < 32; gap *= 2) {
    u32 below = shuffle(sum, t - gap);
    if (t % 32 >= gap) sum += below;
  }
  PUT(sum); PUT(popcount(wave_ballot(c & 1) & ((1u << t % 32) - 1)));
}

TEST(histogram) {
  BEGIN;
  __shared__ u32 counts[16], product;
  if (t < 16) counts[t] = 0;
  if (t == 63) product = 1;
  barrier();
  atomic_add(&counts[c & 15], 1u);
  for (u32 guess = 0, seen; (seen = atomic_cas(&product, guess, guess * (c | 1))) != guess;)
    guess = seen;
  barrier();
  if (t < 16) atomic_add(&bins[t], counts[t]);
  atomic_max((i32*)&bins[16 + (c >> 30)], (i32)a); atomic_xor(&bins[20], b);
  atomic_add((u64*)&bins[22], (u64)c << 8);
  PUT(product);
}
