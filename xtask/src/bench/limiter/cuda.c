/* A CUDA driver that does nothing, and counts how often. What is not here just succeeds. */
#include <stddef.h>
#include <string.h>

unsigned long driver_calls;
int context_is_active;

#define CARD_BYTES (80UL << 30)
#define ENTRY(name, parameters, effect) \
    int name parameters { driver_calls++; effect; return 0; }

static char context;
static unsigned long next_address = 1UL << 40;

/* Addresses come back in the order of a stack, as they do from a real allocator. */
ENTRY(cuMemAlloc_v2, (unsigned long *address), *address = next_address; next_address += 512)
ENTRY(cuMemFree_v2, (unsigned long address), next_address = address)
ENTRY(cuMemGetInfo_v2, (size_t *free, size_t *total), *free = *total = CARD_BYTES)
ENTRY(cuDeviceTotalMem_v2, (size_t *total), *total = CARD_BYTES)
ENTRY(cuDriverGetVersion, (int *version), *version = 12090)
ENTRY(cuDeviceGetCount, (int *count), *count = 1)
ENTRY(cuDeviceGet, (int *device), *device = 0)
ENTRY(cuDeviceGetUuid, (char *uuid), memset(uuid, 0x11, 16))
ENTRY(cuDeviceGetUuid_v2, (char *uuid), memset(uuid, 0x11, 16))
ENTRY(cuDeviceGetAttribute, (int *value, int which), *value = which == 16 ? 108 : 2048)
ENTRY(cuDevicePrimaryCtxRetain, (void **found), *found = &context; context_is_active++)
ENTRY(cuDevicePrimaryCtxRelease_v2, (void), context_is_active--)
ENTRY(cuCtxGetCurrent, (void **found), *found = &context)
ENTRY(cuEventCreate, (void **event), *event = &context)
ENTRY(cuCtxGetDevice, (int *device), *device = 0)
