/* A library that uses CUDA: by linking it if LINKED is defined, and else by opening it. */
#include "check.h"
#include "routes.h"

/* The program has one too. Which is called shows how the library was bound. */
const char *whose(void) { return "plugin"; }
const char *ask_whose(void) { return whose(); }
void *after_plugin(const char *name) {
    void *volatile found = dlsym(RTLD_NEXT, name);
    return found;
}

#ifdef LINKED
CUresult work(void) {
    CUcontext context;
    CUdeviceptr address;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuMemAlloc_v2(&address, GIB));
    return cuMemAlloc_v2(&address, 8 * GIB);
}
#else
CUresult work(void) { return overreach_through(dlopen(getenv("DRIVER_PATH"), RTLD_NOW)); }
#endif

__attribute__((constructor)) static void work_early(void) {
    if (getenv("WORK_IN_CONSTRUCTOR")) printf("%d\n", work());
}
