/* Starts CUDA. With an argument, it then times calls and prints the figures as JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

extern unsigned long driver_calls;
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void **, int);
int cuCtxSetCurrent(void *);
int cuMemAlloc_v2(unsigned long *, size_t);
int cuMemFree_v2(unsigned long);
int cuMemGetInfo_v2(size_t *, size_t *);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void *, void **, void **);

#define OK(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)

static size_t total;
static unsigned long repeats;

static void launch(void) { OK(cuLaunchKernel(&total, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL)); }

static void get_info(void) {
    size_t free;
    OK(cuMemGetInfo_v2(&free, &total));
}

static void allocate_and_free(void) {
    unsigned long address;
    OK(cuMemAlloc_v2(&address, 512));
    OK(cuMemFree_v2(address));
}

/* This thread's CPU time, so that neither a busy machine nor a throttle's sleep counts. */
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Doubles the batch until it lasts 10 ms. The shorter ones are the warm-up. */
static double nanoseconds(void (*call)(void)) {
    repeats = 0;
    for (unsigned long batch = 8;; batch *= 2) {
        double start = now();
        for (unsigned long i = 0; i < batch; i++) call();
        double spent = now() - start;
        repeats += batch;
        if (spent > 1e7) return spent / batch;
    }
}

int main(int count, char **) {
    void *context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    if (count == 1) return 0;

    unsigned long before = driver_calls;
    printf("{\"launch\": %f", nanoseconds(launch));
    printf(", \"extra_calls\": %f", (double)(driver_calls - before - repeats) / repeats);
    printf(", \"get_info\": %f, \"alloc\": [", nanoseconds(get_info));

    /* The allocation that is timed is one of those that are live. */
    const unsigned long steps[] = {LIVE};
    unsigned long live = 1, address;
    for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) {
        for (; live < steps[step]; live++) OK(cuMemAlloc_v2(&address, 512));
        printf("%s%f", step ? ", " : "", nanoseconds(allocate_and_free));
    }
    printf("], \"total\": %zu}\n", total);
    return 0;
}
