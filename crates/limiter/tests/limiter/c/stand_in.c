/* A driver that is everything the simulator is not: its symbols have versions and only an old hash
 * table, cuGetProcAddress hands out addresses that it does not export, it lacks newer entry points
 * and events, it works after a fork, and it takes no time. It never runs out of memory. */
#include <stddef.h>
#include <string.h>

static char context;
static unsigned long next_address = 1UL << 40;

static int allocate(unsigned long *address, size_t) {
    *address = __atomic_add_fetch(&next_address, 512, __ATOMIC_RELAXED);
    return 0;
}

int cuInit(unsigned) { return 0; }
int cuDeviceGetUuid(char *uuid, int) { return !memset(uuid, 0x11, 16); }
int cuDevicePrimaryCtxRetain(void **found, int) { return !(*found = &context); }
int cuCtxSetCurrent(void *) { return 0; }
int cuCtxGetCurrent(void **found) { return !(*found = &context); }
int cuCtxGetDevice(int *device) { return *device = 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { return !(*free = *total = 80UL << 30); }
int cuMemFree_v2(unsigned long) { return 0; }
int cuMemAlloc_v2(unsigned long *address, size_t bytes) { return allocate(address, bytes); }
int cuModuleLoadData(void **module, const void *) { return !(*module = &context); }
int cuModuleGetFunction(void **function, void *, const char *) { return !(*function = &context); }
int cuStreamIsCapturing(void *, int *status) { return *status = 0; }
int cuLaunchKernel(void) { return 0; }
int cuCtxSynchronize(void) { return 0; }

int cuGetProcAddress(const char *name, void **function, int, unsigned long) {
    *function = strcmp(name, "cuMemAlloc") == 0 ? (void *)allocate : NULL;
    return *function ? 0 : 500;
}
