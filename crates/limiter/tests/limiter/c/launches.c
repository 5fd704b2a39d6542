/* Keeps cards busy with kerf_spin. `launches SCENARIO MICROSECONDS COUNT` prints "ready" after its
 * first launch, and at its end the microseconds that it has taken. */
#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OK(call) \
    do { \
        CUresult result = (call); \
        if (result) fprintf(stderr, "%s gave %d\n", #call, result), exit(1); \
    } while (0)

static const char PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                          ".visible .entry kerf_spin(.param .u64 nanoseconds) { ret; }\n";

struct card { CUcontext context; CUfunction spin; };

static unsigned long nanoseconds, count;
static struct card cards[2];
static atomic_bool finished;

static void open_card(int index) {
    CUmodule module;
    OK(cuDevicePrimaryCtxRetain(&cards[index].context, index));
    OK(cuCtxSetCurrent(cards[index].context));
    OK(cuModuleLoadData(&module, PTX));
    OK(cuModuleGetFunction(&cards[index].spin, module, "kerf_spin"));
}

static void launch(int card, CUstream stream) {
    void *parameters[] = {&nanoseconds};
    OK(cuLaunchKernel(cards[card].spin, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
}

static CUstream new_stream(void) {
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static void *queue_on(void *stream) {
    OK(cuCtxSetCurrent(cards[0].context));
    for (unsigned long i = 0; i < count && !finished; i++) launch(0, stream);
    return NULL;
}

static void threads(void) {
    CUstream streams[] = {new_stream(), CU_STREAM_PER_THREAD, NULL, NULL};
    pthread_t thread[4];
    count /= 4;
    for (int i = 0; i < 4; i++) pthread_create(&thread[i], NULL, queue_on, streams[i]);
    for (int i = 0; i < 4; i++) pthread_join(thread[i], NULL);
}

static void fresh_streams(void) {
    for (unsigned long i = 0; i < count; i++) {
        CUstream stream = new_stream();
        launch(0, stream);
        OK(cuStreamSynchronize(stream));
        OK(cuStreamDestroy(stream));
    }
}

static void fresh_contexts(void) {
    for (unsigned long i = 0; i < count; i++) {
        launch(0, NULL);
        OK(cuCtxSynchronize());
        OK(cuDevicePrimaryCtxRelease(0));
        open_card(0);
    }
}

static void borrowed_contexts(void) {
    for (unsigned long i = 0; i < count; i++) {
        OK(cuDevicePrimaryCtxRetain(&cards[0].context, 0));
        launch(0, NULL);
        OK(cuDevicePrimaryCtxRelease(0));
    }
}

/* Each card's kernel waits for the other's last one. */
static void two_cards(void) {
    CUevent done[2];
    for (int card = 0; card < 2; card++) {
        open_card(card);
        OK(cuEventCreate(&done[card], 0));
    }
    for (unsigned long i = 0; i < 2 * count; i++) {
        OK(cuCtxSetCurrent(cards[i % 2].context));
        OK(cuStreamWaitEvent(NULL, done[1 - i % 2], 0));
        launch(i % 2, NULL);
        OK(cuEventRecord(done[i % 2], NULL));
    }
}

/* Captures four kernels at a time in each mode in turn, on a stream that has work in flight, while
 * the same thread and another launch for real. */
static void captures(void) {
    CUstream captured = new_stream(), beside = new_stream();
    unsigned long rounds = count;
    pthread_t other;
    count = -1UL;
    pthread_create(&other, NULL, queue_on, new_stream());
    for (unsigned long round = 0; round < rounds; round++) {
        CUgraph graph;
        CUgraphExec exec;
        size_t nodes;
        OK(cuStreamBeginCapture(captured, round % 3));
        for (int i = 0; i < 4; i++) launch(0, captured), launch(0, beside);
        OK(cuStreamEndCapture(captured, &graph));
        OK(cuGraphGetNodes(graph, NULL, &nodes));
        if (nodes != 4) fprintf(stderr, "the graph has %zu nodes\n", nodes), exit(1);
        OK(cuGraphInstantiate(&exec, graph, 0));
        OK(cuGraphLaunch(exec, captured));
        launch(0, captured);
    }
    finished = 1;
    pthread_join(other, NULL);
}

/* A child cannot use its parent's CUDA, but must be told so, whatever another thread was doing. */
static void forks(void) {
    unsigned long rounds = count;
    pthread_t other;
    count = -1UL;
    pthread_create(&other, NULL, queue_on, NULL);
    for (int status; rounds--; usleep(1000)) {
        if (!fork()) {
            alarm(60);
            cuLaunchKernel(cards[0].spin, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
            _exit(!cuDevicePrimaryCtxRelease(0));
        }
        if (wait(&status) < 0 || status) fprintf(stderr, "a child gave %d\n", status), exit(1);
    }
    finished = 1;
    pthread_join(other, NULL);
}

static long microseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

int main(int, char **args) {
    alarm(120);
    nanoseconds = 1000 * atol(args[2]);
    count = atol(args[3]);
    OK(cuInit(0));
    open_card(0);
    long start = microseconds();
    launch(0, NULL);
    puts("ready");
    fflush(stdout);

    if (!strcmp(args[1], "queue")) queue_on(NULL);
    else if (!strcmp(args[1], "threads")) threads();
    else if (!strcmp(args[1], "fresh-streams")) fresh_streams();
    else if (!strcmp(args[1], "fresh-contexts")) fresh_contexts();
    else if (!strcmp(args[1], "borrowed-contexts")) borrowed_contexts();
    else if (!strcmp(args[1], "two-cards")) two_cards();
    else if (!strcmp(args[1], "captures")) captures();
    else if (!strcmp(args[1], "forks")) forks();
    else return 2;
    OK(cuCtxSynchronize());
    printf("%ld\n", microseconds() - start);
    return 0;
}
