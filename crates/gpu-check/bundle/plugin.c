/* A library that is linked against the driver, which the checker itself cannot be.
 * With -DSTUB this is the libcuda.so.1 to link it against. */

#include <string.h>

#define ENTRY_POINTS(X) X(cuInit) X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent) X(cuMemAlloc_v2)

#ifdef STUB

#define DEFINE(name) void name(void) {}
ENTRY_POINTS(DEFINE)

#else

#define DECLARE(name) void name(void);
ENTRY_POINTS(DECLARE)

/* The address to which the loader bound an entry point. */
void (*kerf_linked(const char *symbol))(void) {
#define MATCH(name) if (strcmp(symbol, #name) == 0) return name;
    ENTRY_POINTS(MATCH)
    return NULL;
}

#endif
