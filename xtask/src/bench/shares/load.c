/* load NANOSECONDS BLOCKS GRAPH SYNC: launches kerf_spin until it is killed. With GRAPH, that many
 * make one graph. With SYNC, it synchronises after that many launches. It says when it is ready, and
 * starts on a line of input. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void **, int);
int cuCtxSetCurrent(void *);
int cuModuleLoadData(void **, const void *);
int cuModuleGetFunction(void **, void *, const char *);
int cuStreamCreate(void **, unsigned);
int cuStreamSynchronize(void *);
int cuStreamBeginCapture_v2(void *, int);
int cuStreamEndCapture(void *, void **);
int cuGraphInstantiateWithFlags(void **, void *, unsigned long long);
int cuGraphLaunch(void *, void *);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void *, void **, void **);

#define OK(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)

static const char PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                          ".visible .entry kerf_spin(.param .u64 nanoseconds) { ret; }\n";

static void *spin, *stream;
static unsigned long nanoseconds, blocks;

static void launch(void) {
    void *parameters[] = {&nanoseconds};
    OK(cuLaunchKernel(spin, blocks, 1, 1, 128, 1, 1, 0, stream, parameters, NULL));
}

int main(int count, char **args) {
    if (count != 5) return 2;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    nanoseconds = atol(args[1]);
    blocks = atol(args[2]);
    unsigned long nodes = atol(args[3]), sync = atol(args[4]);

    void *context, *module, *graph, *exec = NULL;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, PTX));
    OK(cuModuleGetFunction(&spin, module, "kerf_spin"));
    OK(cuStreamCreate(&stream, 0));
    if (nodes) {
        OK(cuStreamBeginCapture_v2(stream, 0));
        while (nodes--) launch();
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    }
    puts("ready");
    fflush(stdout);
    if (getchar() == EOF) return 0;

    for (unsigned long launches = 1;; launches++) {
        if (exec) OK(cuGraphLaunch(exec, stream));
        else launch();
        if (sync && launches % sync == 0) OK(cuStreamSynchronize(stream));
    }
}
