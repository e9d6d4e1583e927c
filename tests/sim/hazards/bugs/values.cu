// Values that are undefined, accesses out of bounds, and loops that never end.
#include "bugs.h"

BUG(division_by_a_count, division, ptx) {
  u32 count = x[i] % 4;
  y[i] = MENDED && !count ? 0 : x[i + 1] / count;
}
BUG(remainder_as_an_index, division, ptx) { y[i] = x[x[i] % (z[i] + MENDED) % 1024]; }
BUG(local_array_overrun, bounds, ptx) {
  u32 first[8], second[8];
  for (int k = 0; k < 8; k++) first[k] = x[k], second[k] = x[k + 8];
  first[x[i] % (MENDED ? 8 : 9)] = 0;
  y[i] = first[x[i + 1] % 8] + second[x[i + 2] % 8];
}
BUG(ragged_tile_copied_as_vectors, undefined, all) {
  __shared__ Vec<u32, 4> s[16];
  if (t < (MENDED ? 64 : 62)) ((u32 *)s)[t] = x[i];
  barrier();
  if (t < 16) ((Vec<u32, 4> *)y)[b * 16 + t] = s[t];
}
BUG(member_never_set, undefined, all) {
  __shared__ Vec<u32, 2> s[64];
  s[t].v[0] = x[i];
  if (MENDED) s[t].v[1] = 1;
  barrier();
  Vec<u32, 2> pair = s[63 - t];
  pair.v[1] += pair.v[0];
  ((Vec<u32, 2> *)y)[i] = pair;
}
BUG(half_of_a_pair_never_set, undefined, all) {
  __shared__ Vec<float, 2> s[64];
  s[t].v[0] = x[i];
  if (MENDED) s[t].v[1] = 1;
  barrier();
  ((Vec<float, 2> *)y)[i] = s[63 - t];
}
BUG(float_member_never_set, undefined, ptx) {
  __shared__ float s[4][64];
  for (int k = 0; k < (MENDED ? 4 : 3); k++) s[k][t] = x[i + k];
  barrier();
  ((Vec<float, 4> *)y)[i] = {s[0][63 - t] * 2, s[1][63 - t], s[2][63 - t], s[3][63 - t]};
}
BUG(stride_of_zero, endless, all) { for (u32 k = i; k < 1024; k += z[0] + 256 * MENDED) y[k] += x[k], opaque(); }

struct alignas(16) Padded { u32 key; u8 tag; u16 weight; u8 last; };
struct Wide { double sum; float weight; };
CORRECT(struct_with_padding_at_its_end) {
  __shared__ Wide s[64];
  s[t].sum = x[i], s[t].weight = t;
  barrier();
  ((Wide *)y)[i] = s[63 - t];
}
CORRECT(struct_with_padding) {
  __shared__ Padded s[64];
  s[t].key = x[i], s[t].tag = t, s[t].weight = b, s[t].last = 1;
  barrier();
  ((Padded *)y)[i] = s[63 - t];
}
