/* Processes and threads that fight over one limit. */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

enum { PROCESSES = 3, THREADS = 3 };

static struct {
    pthread_barrier_t together;
    /* Raised after an allocation and lowered before its free, so never above the truth. */
    atomic_size_t held, most;
    atomic_int victims_that_started;
} *shared;

static CUcontext context;
static size_t piece;
static int rounds;

static void start(void) {
    alarm(600);
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
}

static size_t free_bytes(void) {
    size_t free, total;
    OK(cuMemGetInfo_v2(&free, &total));
    return free;
}

static int grab(CUdeviceptr *address) {
    CUresult result = cuMemAlloc_v2(address, piece);
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY);
    if (result) return 0;
    size_t held = shared->held += piece;
    for (size_t most = shared->most; held > most;)
        atomic_compare_exchange_weak(&shared->most, &most, held);
    return 1;
}

/* Churns, and then takes all that it can and keeps it. */
static void *fight(void *) {
    CUdeviceptr address;
    OK(cuCtxSetCurrent(context));
    pthread_barrier_wait(&shared->together);
    for (int round = 0; round < rounds; round++)
        if (grab(&address)) {
            shared->held -= piece;
            OK(cuMemFree_v2(address));
        }
    pthread_barrier_wait(&shared->together);
    while (grab(&address)) {}
    pthread_barrier_wait(&shared->together);
    return NULL;
}

static void reap(int expected_status) {
    int status;
    CHECK(wait(&status) > 0 && status == expected_status);
}

/* Prints the most that was ever held, and what was held at the end, in MiB. */
static void race(void) {
    pthread_barrierattr_t between_processes;
    OK(pthread_barrierattr_init(&between_processes));
    OK(pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED));
    OK(pthread_barrier_init(&shared->together, &between_processes, PROCESSES * THREADS));
    for (int process = 0; process < PROCESSES; process++)
        if (fork() == 0) {
            pthread_t threads[THREADS];
            start();
            for (int i = 0; i < THREADS; i++) OK(pthread_create(&threads[i], NULL, fight, NULL));
            for (int i = 0; i < THREADS; i++) OK(pthread_join(threads[i], NULL));
            _exit(0);
        }
    for (int process = 0; process < PROCESSES; process++) reap(0);
    printf("%zu %zu\n", shared->most / MIB, shared->held / MIB);
}

static void churn_once(void) {
    CUdeviceptr address;
    if (cuMemAlloc_v2(&address, piece) == CUDA_SUCCESS) OK(cuMemFree_v2(address));
}

/* Each victim is killed somewhere between opening the usage file and a busy loop of allocations.
 * After each, the survivor must be able to take every byte, and no more. */
static void kill_siblings(void) {
    CUdeviceptr address;
    start();
    size_t all = free_bytes();
    long window = 200000;
    srand(1);
    for (int round = 0; round < rounds; round++) {
        struct itimerspec fuse = {.it_value.tv_nsec = 1 + rand() % window};
        int started = shared->victims_that_started;
        if (fork() == 0) {
            timer_t timer;
            struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
            OK(timer_create(CLOCK_MONOTONIC, &death, &timer));
            OK(timer_settime(timer, 0, &fuse, NULL));
            start();
            shared->victims_that_started++;
            for (;;) churn_once();
        }
        reap(SIGKILL);
        /* On a machine of any speed, about half die while they start and half afterwards. */
        window += shared->victims_that_started > started ? -window / 50 : window / 50;
        if (window > 100000000) window = 100000000;
        OK(cuMemAlloc_v2(&address, all));
        CHECK(free_bytes() == 0);
        OK(cuMemFree_v2(address));
    }
    CHECK(shared->victims_that_started > 0 && shared->victims_that_started < rounds);
    printf("%zu\n", free_bytes() / MIB);
}

static void *churn(void *) {
    for (;;) churn_once();
    return NULL;
}

/* Forks while another thread is inside the limiter. Each child must be able to allocate. */
static void fork_amid_threads(void) {
    pthread_t thread;
    CUdeviceptr address;
    start();
    OK(pthread_create(&thread, NULL, churn, NULL));
    for (int round = 0; round < rounds; round++) {
        if (fork() == 0) {
            start();
            _exit(cuMemAlloc_v2(&address, piece));
        }
        reap(0);
    }
    puts("done");
}

int main(int, char **arguments) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    piece = atol(arguments[2]) * MIB;
    rounds = atoi(arguments[3]);
    if (IS(arguments[1], "race")) race();
    if (IS(arguments[1], "kill")) kill_siblings();
    if (IS(arguments[1], "fork")) fork_amid_threads();
    return 0;
}
