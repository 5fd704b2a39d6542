"""Goes past the limit through NVIDIA's own clients, and prints what they say."""

import pynvml
from cuda.bindings import driver

GIB = 1 << 30


def ok(answer):
    result, *values = answer
    assert result == driver.CUresult.CUDA_SUCCESS, result
    return values


ok(driver.cuInit(0))
(context,) = ok(driver.cuDevicePrimaryCtxRetain(0))
ok(driver.cuCtxSetCurrent(context))
ok(driver.cuMemAlloc(GIB))
ok(driver.cuMemAllocAsync(GIB, 0))
free, total = ok(driver.cuMemGetInfo())
print("cuda", total >> 20, (total - free) >> 20)
print(driver.cuMemAlloc(2 * GIB)[0].name, driver.cuMemAllocAsync(2 * GIB, 0)[0].name)

pynvml.nvmlInit()
memory = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0))
print("nvml", memory.total >> 20, memory.used >> 20)
