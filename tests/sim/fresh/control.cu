#include "fresh.h"

TEST(loops) {
  BEGIN;
  u32 n = c % 97 + 1, steps = 0, sum = 0;
  while (n != 1) n = n & 1 ? 3 * n + 1 : n / 2, steps++;
  PUT(steps);
  for (u32 row = 0; row < (c >> 8) % 7; row++)
    for (u32 column = row; column < 9; column++) {
      if ((a >> column) & 1) continue;
      if (x[row * 9 + column] % 11 == c % 11) goto done;
      if (column > (b & 15)) break;
      sum = sum * 31 + (row ^ column);
    }
done:
  PUT(sum);
  if (c & 64) return;
  PUT(a ^ b);
}

TEST(switches) {
  BEGIN;
  u32 value = a;
  for (int step = 0; step < 8; step++) switch ((c >> 4 * step) & 15) {
      case 0: value += b; break;
      case 1: value ^= value >> 7;
      case 2: value *= 2654435761u; break;
      case 3: value = (i32)value >> (b & 31); break;
      case 4: value = value << 5 | value >> 27; break;
      case 5: value -= x[value % TOTAL]; break;
      case 6: value = popcount(value) + b; break;
      case 7: value /= b | 1; break;
      case 8: value = (i8)value * (i16)b; break;
      case 9: value = ~value; continue;
      case 11: value += leading_zeros(value); break;
      default: value++;
    }
  PUT(value);
}

TEST(stack_arrays) {
  BEGIN;
  u32 sorted[12];
  u8 counts[16] = {};
  for (int k = 0; k < 12; k++) {
    u32 value = x[(i + 17 * k) % (3 * TOTAL)];
    int at = k;
    for (; at > 0 && sorted[at - 1] > value; at--) sorted[at] = sorted[at - 1];
    sorted[at] = value;
    counts[value & 15]++;
  }
  PUT(sorted[c % 12]); PUT(sorted[0]); PUT(counts[c >> 28]);
}

__constant__ i16 primes[8] = {2, -3, 5, -7, 11, -13, 17, -19};
static __device__ const u64 powers[4] = {1, 1000003, 1000006000009, 1000009000027000027};

TEST(tables) {
  BEGIN;
  PUT(primes[c & 7] * primes[a & 7]); PUT64(powers[c >> 30] + b); PUT("bit for bit"[c % 11]);
}
