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

extern "C" __device__ int printf(const char*, ...);

#ifdef NDEBUG
#define assert(claim) ((void)0)
#else
#define assert(claim) \
  ((claim) ? (void)0 : __assert_fail(#claim, __FILE__, __LINE__, __PRETTY_FUNCTION__))
#endif
