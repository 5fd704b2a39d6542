/* Another preloaded library, which stands in for dlsym and for one CUDA call, as tracers do. */
#include "check.h"

#include <dlfcn.h>

static void *next(void *handle, const char *name) {
    void *(*volatile next_dlsym)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    void *volatile found = next_dlsym(handle, name);
    return found;
}

void *dlsym(void *handle, const char *name) {
    if (IS(name, "cuInit") || IS(name, "work")) puts("saw dlsym");
    return next(handle, name);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    if (bytes == GIB) puts("saw cuMemAlloc");
    return ((__typeof__(&cuMemAlloc_v2))next(RTLD_NEXT, "cuMemAlloc_v2"))(address, bytes);
}
