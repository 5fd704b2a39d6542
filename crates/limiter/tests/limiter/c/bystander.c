/* Uses the loader and never CUDA, and prints all that a preloaded library could have disturbed. */
#include "check.h"

#include <dirent.h>
#include <dlfcn.h>
#include <libgen.h>

const char *whose(void) { return "program"; }

static void show(const char *what, void *found) {
    Dl_info place = {.dli_fname = "nothing"};
    const char *error = dlerror();
    if (found) dladdr(found, &place);
    printf("%s: %s, %s\n", what, basename(strdup(place.dli_fname)), error ? "error" : "no error");
}

static void show_plugin(const char *what, void *plugin) {
    CHECK(plugin);
    void *(*after_plugin)(const char *) = dlsym(plugin, "after_plugin");
    printf("%s calls: %s\n", what, ((const char *(*)(void))dlsym(plugin, "ask_whose"))());
    printf("its own is not next: %d\n", after_plugin("whose") == NULL);
    printf("next twice: %d\n", after_plugin("puts") && after_plugin("puts") == after_plugin("puts"));
    dlerror();
    OK(dlclose(plugin));
}

static void show_process(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strstr(line, "Umask") || strstr(line, "Threads") || strstr(line, "SigBlk") ||
            strstr(line, "SigIgn") || strstr(line, "SigCgt"))
            fputs(line, stdout);
    fclose(status);
}

static int open_files(void) {
    int count = 0;
    for (DIR *files = opendir("/proc/self/fd"); readdir(files);) count++;
    return count;
}

int main(int count, char **arguments) {
    if (count > 2) {
        /* The one exception: what using CUDA leaves of the process's own state. */
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        CUdeviceptr address;
        ((__typeof__(&cuMemAlloc_v2))dlsym(driver, "cuMemAlloc_v2"))(&address, MIB);
        show("what the driver lacks", dlsym(driver, "cuCtxCreate_v4"));
        show("what it lacks, anywhere", dlsym(RTLD_DEFAULT, "cuCtxCreate_v4"));
        show("what is not hooked", dlsym(driver, "cuInit"));
        show_process();
        return 0;
    }
    show("next", dlsym(RTLD_NEXT, "puts"));
    show("default", dlsym(RTLD_DEFAULT, "whose"));
    show("versioned", dlvsym(RTLD_NEXT, "memcpy", "GLIBC_2.2.5"));
    show("wrong version", dlvsym(RTLD_DEFAULT, "memcpy", "GLIBC_1"));
    show("missing", dlsym(RTLD_DEFAULT, "cuddle"));
    show("a hook with no driver", dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"));
    show("the same, next", dlsym(RTLD_NEXT, "cuMemAlloc_v2"));
    show("the same, in the program", dlsym(dlopen(NULL, RTLD_NOW), "nvmlDeviceGetMemoryInfo"));
    /* The name has no slash, so only this program's own search path finds it. */
    show_plugin("plain", dlopen(arguments[1], RTLD_NOW));
    show_plugin("apart", dlmopen(LM_ID_NEWLM, arguments[1], RTLD_NOW));
    printf("driver loaded: %d\n", dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL);
    printf("open files: %d\n", open_files());
    show_plugin("deep", dlopen(arguments[1], RTLD_NOW | RTLD_DEEPBIND));
    show_process();
    return 0;
}
