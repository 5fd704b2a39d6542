/* Reaches the driver in the way that its arguments name, and prints what overreaching gives. */
#include "check.h"
#include "routes.h"

typedef CUresult (*Work)(void);

static void *global_driver(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    start_through(driver);
    return driver;
}

static CUresult in_plugin(void *plugin) {
    CHECK(plugin);
    if (getenv("WORK_IN_CONSTRUCTOR")) exit(0);
    return ((Work)dlsym(plugin, "work"))();
}

static CUresult by_proc_address(int version) {
    __typeof__(&cuGetProcAddress) look_up = dlsym(global_driver(), "cuGetProcAddress");
    void *allocate;
    OK(look_up("cuMemAlloc", &allocate, version, 0));
    return overreach(allocate);
}

static CUresult reach(const char *route, const char *what) {
    const char *name = "cuMemAlloc_v2";
    if (IS(route, "dlopen")) return overreach_through(dlopen(what, RTLD_LAZY));
    if (IS(route, "dlmopen")) return overreach_through(dlmopen(LM_ID_NEWLM, what, RTLD_LAZY));
    if (IS(route, "plugin")) return in_plugin(dlopen(what, RTLD_NOW));
    if (IS(route, "deep-plugin")) return in_plugin(dlopen(what, RTLD_NOW | RTLD_DEEPBIND));
    if (IS(route, "lazy-deep-plugin")) return in_plugin(dlopen(what, RTLD_LAZY | RTLD_DEEPBIND));
    if (IS(route, "dlmopen-plugin")) return in_plugin(dlmopen(LM_ID_NEWLM, what, RTLD_NOW));
    if (IS(route, "proc-address")) return by_proc_address(atoi(what));

    void *driver = global_driver();
    if (IS(route, "late-deep-plugin")) return in_plugin(dlopen(what, RTLD_NOW | RTLD_DEEPBIND));
    if (IS(route, "dlvsym")) return overreach(dlvsym(driver, name, what));
    if (IS(route, "dlvsym-default")) return overreach(dlvsym(RTLD_DEFAULT, name, what));
    if (IS(route, "versioned-dlsym")) {
        __typeof__(&dlsym) look_up = dlvsym(RTLD_DEFAULT, "dlsym", what);
        return overreach(look_up(driver, name));
    }
    if (IS(route, "default")) return overreach(dlsym(RTLD_DEFAULT, name));
    if (IS(route, "next")) return overreach(dlsym(RTLD_NEXT, name));
    CHECK(IS(route, "next-from-plugin"));
    void *(*after_plugin)(const char *) = dlsym(dlopen(what, RTLD_NOW), "after_plugin");
    return overreach(after_plugin(name));
}

int main(int, char **arguments) {
    printf("%d\n", reach(arguments[1], arguments[2]));
    return 0;
}
