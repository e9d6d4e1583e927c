// bench-conv's own source on the host, one thread after another.
#define DEV static inline
#define KERNEL(threads) static void

static int block, thread;
DEV int bid_x() { return block; }
DEV int bid_y() { return 0; }
DEV int tid_x() { return thread; }

#include "kernel.h"

extern "C" void launch(int blocks, const i8* x, const i8* w, const i32* bias, const i32* mult,
                       const i32* shift, i8* y, int height, int width, int cin, int cout, int size,
                       int stride, int pad, int out_height, int out_width, int x_zero, int y_zero) {
  for (block = 0; block < blocks; block++)
    for (thread = 0; thread < 128; thread++)
      conv_int8(x, w, bias, mult, shift, y, height, width, cin, cout, size, stride, pad, out_height,
                out_width, x_zero, y_zero);
}
