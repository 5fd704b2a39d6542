"""A GPU program that answers each line of standard input with one line."""

import ctypes
import os
import sys

import pynvml
from cuda.bindings import driver

MIB = 1 << 20


def check(result):
    status, *values = result
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return values


def start():
    check(driver.cuInit(0))
    (device,) = check(driver.cuDeviceGet(0))
    (context,) = check(driver.cuDevicePrimaryCtxRetain(device))
    check(driver.cuCtxSetCurrent(context))
    return device


def allocate(mib):
    return driver.cuMemAlloc(int(mib) * MIB)[0].name


def driver_base():
    with open("/proc/self/maps") as maps:
        return next(int(line.split("-")[0], 16) for line in maps if "/libcuda.so." in line)


def allocator_offset():
    allocator = ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2
    return ctypes.cast(allocator, ctypes.c_void_p).value - driver_base()


def allocate_unhooked(offset, mib):
    """Allocates as the driver's own inner calls do, at an address that no hook has seen."""
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)
    allocator = signature(driver_base() + int(offset))
    pointer = ctypes.c_uint64()
    return driver.CUresult(allocator(ctypes.byref(pointer), int(mib) * MIB)).name


def nvml_total():
    pynvml.nvmlInit()
    uuid = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[0]
    return pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByUUID(uuid)).total // MIB


def main():
    device = start()
    requests = {
        "allocate": allocate,
        "allocate-unhooked": allocate_unhooked,
        "allocator-offset": allocator_offset,
        "cards": lambda: check(driver.cuDeviceGetCount())[0],
        "device-total": lambda: check(driver.cuDeviceTotalMem(device))[0] // MIB,
        "free": lambda: check(driver.cuMemGetInfo())[0] // MIB,
        "nvml-total": nvml_total,
        "total": lambda: check(driver.cuMemGetInfo())[1] // MIB,
    }
    for line in sys.argv[1:] or sys.stdin:
        name, *arguments = line.split()
        print(requests[name](*arguments), flush=True)


main()
