// Kernels on 64-bit elements that compilers turn into 32-bit loads or selects.
#include "portable.h"

KERNEL(32) at_least(const double* x, double* y) { y[tid_x()] = greater(x[tid_x()], 2.7); }
KERNEL(32) flip_odd(const double* x, double* y) { y[tid_x()] = tid_x() & 1 ? -x[tid_x()] : x[tid_x()]; }
KERNEL(32) sign_of(const u64* x, int* y) { y[tid_x()] = x[tid_x()] >> 63; }
KERNEL(32) low_word(const i64* x, int* y) { y[tid_x()] = (int)x[tid_x()] * 3; }
