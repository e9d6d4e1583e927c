/* A libcuda for an sm_75 GPU that runs nothing. It refuses PTX for a newer target, with a log. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAJOR = 75, MINOR = 76, ERROR_LOG = 5, ERROR_LOG_SIZE = 6, INVALID_PTX = 218 };

static int succeed(void) { return 0; }
static int handle(void **out) { *out = (void *)16; return 0; }
static int device(int *out) { *out = 0; return 0; }
static int attribute(int *out, int which) { *out = which == MAJOR ? 7 : 5; return 0; }
static int name(char *out, int size) { snprintf(out, size, "Old GPU"); return 0; }
static int allocate(void **out, size_t size) { *out = malloc(size); return 0; }
static int copy(void *to, const void *from, size_t size) { memcpy(to, from, size); return 0; }

static int load(void **module, const char *ptx, unsigned count, int *options, void **values) {
  int target = atoi(strstr(ptx, ".target sm_") + strlen(".target sm_"));
  char *log = NULL;
  size_t size = 0;
  if (target <= 75) return handle(module);
  for (unsigned n = 0; n < count; n++) {
    if (options[n] == ERROR_LOG) log = values[n];
    if (options[n] == ERROR_LOG_SIZE) size = (unsigned)(size_t)values[n];
  }
  snprintf(log, size, "ptxas fatal: sm_%d is too new\nptxas gave up", target);
  return INVALID_PTX;
}

int cuDriverGetVersion(int *out) { *out = 13000; return 0; }

int cuGetProcAddress_v2(const char *wanted, void **out, int version, long flags, int *status) {
  static const struct { const char *name; void *code; } known[] = {
      {"cuDriverGetVersion", cuDriverGetVersion}, {"cuDeviceGet", device},
      {"cuDeviceGetAttribute", attribute}, {"cuDeviceGetName", name},
      {"cuDevicePrimaryCtxRetain", handle}, {"cuModuleLoadDataEx", load},
      {"cuModuleGetFunction", handle}, {"cuMemAlloc", allocate},
      {"cuMemcpyHtoD", copy}, {"cuMemcpyDtoH", copy}};
  *out = succeed;
  for (size_t n = 0; n < sizeof known / sizeof *known; n++)
    if (!strcmp(wanted, known[n].name)) *out = known[n].code;
  if (status) *status = 0;
  return 0;
}
