/* Enough of NVML for a limiter that needs it to find one idle card, and its own process there. */
#include <stdio.h>
#include <unistd.h>

extern int context_is_active;

#define ENTRY(name, parameters, effect) \
    int name parameters { effect; return 0; }

struct memory { unsigned long total, free, used; };
struct process { unsigned pid; unsigned long used; };

static char card;

static void list(unsigned *count, struct process *first) {
    *count = context_is_active > 0;
    if (*count && first) *first = (struct process){(unsigned)getpid(), 300UL << 20};
}

ENTRY(nvmlDeviceGetCount, (unsigned *count), *count = 1)
ENTRY(nvmlDeviceGetCount_v2, (unsigned *count), *count = 1)
ENTRY(nvmlDeviceGetHandleByIndex, (unsigned, void **found), *found = &card)
ENTRY(nvmlDeviceGetHandleByIndex_v2, (unsigned, void **found), *found = &card)
ENTRY(nvmlDeviceGetIndex, (void *, unsigned *index), *index = 0)
ENTRY(nvmlDeviceGetUUID, (void *, char *text, unsigned room), snprintf(text, room, UUID))
ENTRY(nvmlDeviceGetMemoryInfo, (void *, struct memory *memory),
      *memory = ((struct memory){80UL << 30, 80UL << 30, 0}))
ENTRY(nvmlDeviceGetProcessUtilization, (void *, void *, unsigned *count), *count = 0)
ENTRY(nvmlDeviceGetComputeRunningProcesses, (void *, unsigned *n, void *to), list(n, to))
ENTRY(nvmlDeviceGetComputeRunningProcesses_v2, (void *, unsigned *n, void *to), list(n, to))
ENTRY(nvmlDeviceGetComputeRunningProcesses_v3, (void *, unsigned *n, void *to), list(n, to))
