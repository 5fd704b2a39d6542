/* What every test program starts with. */
#define _GNU_SOURCE
/* Declares each version of an entry point under the name that the driver exports. */
#define __CUDA_API_VERSION_INTERNAL
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define CHECK(claim)                                                            \
    do {                                                                        \
        if (!(claim)) {                                                         \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #claim); \
            _exit(1);                                                           \
        }                                                                       \
    } while (0)
#define OK(call) CHECK((call) == 0)

/* Passes on a failure that the test wants to see. */
#define TRY(call)                      \
    do {                               \
        CUresult result = (call);      \
        if (result) return result;     \
    } while (0)

#define IS(text, other) (strcmp(text, other) == 0)
