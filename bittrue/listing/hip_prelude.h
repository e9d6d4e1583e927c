// Included before a HIP source, after hipRTC's own header: what the C library would declare.
typedef __hip_uint8_t uint8_t;
typedef __hip_uint16_t uint16_t;
typedef __hip_int8_t int8_t;
typedef __hip_int16_t int16_t;
typedef unsigned long uintptr_t;
#ifndef NULL
#define NULL nullptr
#endif
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

#ifdef NDEBUG
#define assert(claim) ((void)0)
#else
#define assert(claim) \
  ((claim) ? (void)0 : bittrue::fail(#claim, __FILE__, __LINE__, __PRETTY_FUNCTION__, 1))
#endif

// ROCm's printf and assert talk to a thread on the host. These call CUDA's two functions instead,
// which the interpreter serves on entry. `used` keeps the compiler from changing their parameters.
namespace bittrue {
using Text = const char*;
__device__ void print(Text, Text) asm("vprintf");
__device__ void fail(Text, Text, unsigned, Text, size_t) asm("__assertfail");

__device__ __attribute__((used, noinline)) void print(Text format, Text arguments) {
  asm volatile("" : : "v"(format), "v"(arguments) : "memory");
}

__device__ __attribute__((used, noinline)) void fail(Text a, Text b, unsigned c, Text d, size_t e) {
  asm volatile("" : : "v"(a), "v"(b), "v"(c), "v"(d), "v"(e) : "memory");
}

template <class T> __device__ auto promoted(T value) { return +value; }
__device__ inline double promoted(float value) { return value; }

template <class T> __device__ void append(char* buffer, unsigned& end, T value) {
  end += -end % sizeof(T);
  __builtin_memcpy(buffer + end, &value, sizeof(T));
  end += sizeof(T);
}
}  // namespace bittrue

template <class... T> __device__ int printf(const char* format, T... values) {
  alignas(8) char buffer[8 * sizeof...(T) + 8];
  unsigned end = 0;
  (bittrue::append(buffer, end, bittrue::promoted(values)), ...);
  bittrue::print(format, buffer);
  return sizeof...(T);
}
