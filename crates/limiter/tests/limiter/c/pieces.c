/* A driver whose pool never reuses what is freed, as if that were in pieces too small for anything,
 * and grows in steps of 256 MiB. Like a real one, it can release a free only once the program has
 * waited for it. */
#include <stddef.h>
#include <string.h>

#define STEP (256UL << 20)
#define RESERVED_MEM_CURRENT 5

static char context, pool;
static unsigned long reserved, used, pending, sizes[64], count;

int cuInit(unsigned) { return 0; }
int cuDeviceGetUuid(char *uuid, int) { return !memset(uuid, 0x11, 16); }
int cuDevicePrimaryCtxRetain(void **found, int) { return !(*found = &context); }
int cuCtxSetCurrent(void *) { return 0; }
int cuMemGetDefaultMemPool(void **found, void *, int) { return !(*found = &pool); }
int cuStreamSynchronize(void *) { return pending = 0; }

int cuMemAllocFromPoolAsync(unsigned long *address, size_t bytes, void *, void *) {
    *address = ++count;
    sizes[count] = (bytes + STEP - 1) / STEP * STEP;
    reserved += sizes[count];
    used += sizes[count];
    return 0;
}

int cuMemFreeAsync(unsigned long address, void *) {
    used -= sizes[address];
    pending += sizes[address];
    return 0;
}

int cuMemPoolTrimTo(void *, size_t) {
    reserved = used + pending;
    return 0;
}

int cuMemPoolGetAttribute(void *, int attribute, unsigned long *value) {
    *value = attribute == RESERVED_MEM_CURRENT ? reserved : used;
    return 0;
}
