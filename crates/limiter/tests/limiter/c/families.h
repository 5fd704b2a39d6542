/* Each way of taking memory from a card, and of giving it back. */

extern __typeof__(cuMemAllocAsync) cuMemAllocAsync_ptsz;
extern __typeof__(cuMemAllocFromPoolAsync) cuMemAllocFromPoolAsync_ptsz;
extern __typeof__(cuMemFreeAsync) cuMemFreeAsync_ptsz;
extern __typeof__(cuStreamSynchronize) cuStreamSynchronize_ptsz;
extern __typeof__(cuGraphLaunch) cuGraphLaunch_ptsz;
extern __typeof__(cuGraphUpload) cuGraphUpload_ptsz;

/* The latest of each that was taken. */
static CUdeviceptr address;
static CUdeviceptr_v1 narrow_address;
static CUmemoryPool pool;
static CUmemGenericAllocationHandle physical;
static CUarray array;
static CUmipmappedArray mipmap;
static CUgraphExec exec;
static CUmodule module;
static CUlibrary library;

static CUmemLocation card = {.type = CU_MEM_LOCATION_TYPE_DEVICE};

static CUmemPoolProps pool_at(CUmemLocation location) {
    return (CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
}

static CUmemoryPool new_pool(CUmemLocation location) {
    CUmemPoolProps properties = pool_at(location);
    OK(cuMemPoolCreate(&pool, &properties));
    return pool;
}

static CUresult create_physical(CUmemLocation location, size_t bytes) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    return cuMemCreate(&physical, bytes, &properties, 0);
}

static CUgraph built_graph(size_t bytes, int generic) {
    CUgraph graph;
    CUgraphNode node;
    OK(cuGraphCreate(&graph, 0));
    if (generic) {
        CUgraphNodeParams params = {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC};
        params.alloc.poolProps = pool_at(card);
        params.alloc.bytesize = bytes;
        OK(cuGraphAddNode_v2(&node, graph, NULL, NULL, 0, &params));
        address = params.alloc.dptr;
    } else {
        CUDA_MEM_ALLOC_NODE_PARAMS params = {.poolProps = pool_at(card), .bytesize = bytes};
        OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &params));
        address = params.dptr;
    }
    return graph;
}

/* Frees that many temporaries, one after another, and keeps one more allocation. */
static CUgraph captured_graph(size_t bytes, int temporaries) {
    CUstream stream;
    CUgraph graph;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    while (temporaries--) {
        OK(cuMemAllocAsync(&address, bytes, stream));
        OK(cuMemFreeAsync(address, stream));
    }
    OK(cuMemAllocAsync(&address, bytes, stream));
    OK(cuStreamEndCapture(stream, &graph));
    return graph;
}

static CUgraphExec instance(CUgraph graph) {
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
}

static const char *ptx(size_t bytes) {
    static char text[256];
    snprintf(text, sizeof text,
             ".version 7.0\n.target sm_70\n.address_size 64\n.global .align 4 .b8 table[%zu];\n",
             bytes);
    return text;
}

static const char *ptx_file(size_t bytes) {
    FILE *file = fopen("module.ptx", "w");
    CHECK(file && fputs(ptx(bytes), file) >= 0 && fclose(file) == 0);
    return "module.ptx";
}

static CUresult take(const char *way, size_t bytes) {
    /* Every array has rows of 256 KiB, made of 16-byte elements. */
    const unsigned width = 16384, rows = bytes >> 18;
    const CUarray_format format = CU_AD_FORMAT_FLOAT;
    CUDA_ARRAY3D_DESCRIPTOR volume = {width, rows / 4, 4, format, 4, 0};
    const CUmemLocation host = {.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    size_t pitch;
    unsigned narrow_pitch;

    if (IS(way, "linear")) return cuMemAlloc_v2(&address, bytes);
    if (IS(way, "narrow-linear")) return cuMemAlloc(&narrow_address, bytes);
    if (IS(way, "managed")) return cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL);
    if (IS(way, "pitched")) return cuMemAllocPitch_v2(&address, &pitch, 1000, bytes / 1024, 4);
    if (IS(way, "narrow-pitched"))
        return cuMemAllocPitch(&narrow_address, &narrow_pitch, 1000, bytes / 1024, 4);

    if (IS(way, "async")) return cuMemAllocAsync(&address, bytes, 0);
    if (IS(way, "async-per-thread")) return cuMemAllocAsync_ptsz(&address, bytes, 0);
    if (IS(way, "pool")) return cuMemAllocFromPoolAsync(&address, bytes, new_pool(card), 0);
    if (IS(way, "pool-per-thread"))
        return cuMemAllocFromPoolAsync_ptsz(&address, bytes, new_pool(card), 0);
    if (IS(way, "pool-on-host")) return cuMemAllocFromPoolAsync(&address, bytes, new_pool(host), 0);
    if (IS(way, "pool-by-default")) {
        OK(cuMemGetDefaultMemPool(&pool, &card, CU_MEM_ALLOCATION_TYPE_PINNED));
        return cuMemAllocFromPoolAsync(&address, bytes, pool, 0);
    }

    if (IS(way, "physical")) return create_physical(card, bytes);
    if (IS(way, "physical-on-host")) return create_physical(host, bytes);

    if (IS(way, "array"))
        return cuArrayCreate_v2(&array, &(CUDA_ARRAY_DESCRIPTOR){width, rows, format, 4});
    if (IS(way, "array-v1"))
        return cuArrayCreate(&array, &(CUDA_ARRAY_DESCRIPTOR_v1){width, rows, format, 4});
    if (IS(way, "array-3d")) return cuArray3DCreate_v2(&array, &volume);
    if (IS(way, "array-3d-v1"))
        return cuArray3DCreate(&array,
                               &(CUDA_ARRAY3D_DESCRIPTOR_v1){width, rows / 4, 4, format, 4, 0});
    if (IS(way, "mipmap")) return cuMipmappedArrayCreate(&mipmap, &volume, 1);

    if (IS(way, "graph")) return cuGraphLaunch(instance(built_graph(bytes, 0)), 0);
    if (IS(way, "graph-per-thread")) return cuGraphLaunch_ptsz(instance(built_graph(bytes, 1)), 0);
    if (IS(way, "graph-captured")) return cuGraphLaunch(instance(captured_graph(bytes, 0)), 0);
    if (IS(way, "graph-reusing")) return cuGraphLaunch(instance(captured_graph(bytes, 9)), 0);
    if (IS(way, "upload")) return cuGraphUpload_ptsz(instance(built_graph(bytes, 0)), 0);
    if (IS(way, "upload-at-once")) {
        CUDA_GRAPH_INSTANTIATE_PARAMS params = {.flags = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
        return cuGraphInstantiateWithParams(&exec, built_graph(bytes, 0), &params);
    }

    if (IS(way, "module")) return cuModuleLoadData(&module, ptx(bytes));
    if (IS(way, "module-ex")) return cuModuleLoadDataEx(&module, ptx(bytes), 0, NULL, NULL);
    if (IS(way, "module-file")) return cuModuleLoad(&module, ptx_file(bytes));
    if (IS(way, "library")) {
        TRY(cuLibraryLoadData(&library, ptx(bytes), NULL, NULL, 0, NULL, NULL, 0));
        return cuLibraryGetModule(&module, library);
    }
    if (IS(way, "library-before-context")) {
        CUcontext context;
        OK(cuCtxPopCurrent_v2(&context));
        OK(cuLibraryLoadFromFile(&library, ptx_file(bytes), NULL, NULL, 0, NULL, NULL, 0));
        OK(cuCtxPushCurrent_v2(context));
        return cuLibraryGetModule(&module, library);
    }

    CHECK(IS(way, "heap"));
    size_t heap;
    OK(cuCtxGetLimit(&heap, CU_LIMIT_MALLOC_HEAP_SIZE));
    return cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, heap + bytes);
}

#define STARTS(text, prefix) (strncmp(text, prefix, strlen(prefix)) == 0)

static CUresult give(const char *way) {
    if (STARTS(way, "narrow")) return cuMemFree(narrow_address);
    if (STARTS(way, "physical")) return cuMemRelease(physical);
    if (STARTS(way, "array")) return cuArrayDestroy(array);
    if (STARTS(way, "mipmap")) return cuMipmappedArrayDestroy(mipmap);
    if (STARTS(way, "module")) return cuModuleUnload(module);
    if (STARTS(way, "library")) return cuLibraryUnload(library);
    if (IS(way, "heap")) return cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 8 * MIB);
    if (STARTS(way, "upload")) return cuDeviceGraphMemTrim(card.id);
    if (STARTS(way, "graph")) {
        TRY(cuMemFree_v2(address));
        TRY(cuCtxSynchronize());
        return cuDeviceGraphMemTrim(card.id);
    }
    if (strstr(way, "per-thread")) {
        TRY(cuMemFreeAsync_ptsz(address, 0));
        return cuStreamSynchronize_ptsz(0);
    }
    if (STARTS(way, "async") || STARTS(way, "pool")) {
        TRY(cuMemFreeAsync(address, 0));
        return cuStreamSynchronize(0);
    }
    return cuMemFree_v2(address);
}
