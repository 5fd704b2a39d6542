/* Starts CUDA through a handle, and asks `allocate` for more than the limit. */
#include <dlfcn.h>

static inline void start_through(void *driver) {
    CUcontext context;
    CHECK(driver);
    OK(((__typeof__(&cuInit))dlsym(driver, "cuInit"))(0));
    OK(((__typeof__(&cuDevicePrimaryCtxRetain))dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0));
    OK(((__typeof__(&cuCtxSetCurrent))dlsym(driver, "cuCtxSetCurrent"))(context));
}

static inline CUresult overreach(void *allocate) {
    CUdeviceptr address;
    CHECK(allocate);
    OK(((__typeof__(&cuMemAlloc_v2))allocate)(&address, GIB));
    return ((__typeof__(&cuMemAlloc_v2))allocate)(&address, 8 * GIB);
}

static inline CUresult overreach_through(void *driver) {
    start_through(driver);
    return overreach(dlsym(driver, "cuMemAlloc_v2"));
}
