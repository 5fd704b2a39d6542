"""Runs the scenario named on the command line, or without one evaluates each line of stdin."""

import ctypes
import importlib
import os
import pathlib
import sys
import time

import pynvml as nvml
from cuda.bindings import driver as cu

MIB = 1 << 20
GIB = 1 << 30
MS = 1_000_000
CONTEXT = 300 * MIB
PTX = (pathlib.Path(__file__).parent.parent / "kernels.ptx").read_bytes() + b"\0"
NON_BLOCKING = 1


def ok(returned):
    status, *values = returned
    assert status == 0, status
    return values[0] if len(values) == 1 else tuple(values)


def error(returned):
    return returned[0].name.removeprefix("CUDA_ERROR_")


def nvml_error(call, *arguments):
    try:
        call(*arguments)
    except nvml.NVMLError as failure:
        return str(failure)
    return None


def start(device=0):
    ok(cu.cuInit(0))
    context = ok(cu.cuDevicePrimaryCtxRetain(device))
    ok(cu.cuCtxSetCurrent(context))
    return context


def card(index=0):
    nvml.nvmlInit()
    return nvml.nvmlDeviceGetHandleByIndex(index)


def used(index=0):
    return nvml.nvmlDeviceGetMemoryInfo(card(index), nvml.nvmlMemory_v2).used


def kernel(name):
    return ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(PTX)), name))


def spin(nanoseconds, stream=0, function=None):
    parameters = ((nanoseconds,), (ctypes.c_uint64,))
    function = function or kernel(b"kerf_spin")
    return cu.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, parameters, 0)


def saxpy(a, x, y, n, stream=0):
    types = (ctypes.c_float, ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint32)
    parameters = ((a, int(x), int(y), n), types)
    grid = -(-n // 256)
    return cu.cuLaunchKernel(kernel(b"kerf_saxpy"), grid, 1, 1, 256, 1, 1, 0, stream, parameters, 0)


def upload(values):
    address = ok(cu.cuMemAlloc(4 * len(values)))
    ok(cu.cuMemcpyHtoD(address, (ctypes.c_float * len(values))(*values), 4 * len(values)))
    return address


def download(address, count):
    values = (ctypes.c_float * count)()
    ok(cu.cuMemcpyDtoH(values, address, 4 * count))
    return list(values)


def timed(nanoseconds):
    """The milliseconds between events on either side of one kernel."""
    before, after = ok(cu.cuEventCreate(0)), ok(cu.cuEventCreate(0))
    with Held(0):
        ok(cu.cuEventRecord(before, 0))
        ok(spin(nanoseconds))
        ok(cu.cuEventRecord(after, 0))
    ok(cu.cuEventSynchronize(after))
    return ok(cu.cuEventElapsedTime(before, after))


class Held:
    """Holds up a stream with a host function, so that no test depends on how quick the host is."""

    def __init__(self, stream):
        self.stream = stream

    def __enter__(self):
        libc = ctypes.CDLL(None)
        self.semaphore = ctypes.create_string_buffer(32)
        libc.sem_init(self.semaphore, 0, 0)
        wait = cu.CUhostFn(ctypes.cast(libc.sem_wait, ctypes.c_void_p).value)
        ok(cu.cuLaunchHostFunc(self.stream, wait, ctypes.addressof(self.semaphore)))
        KEPT.append(self.semaphore)

    def __exit__(self, *_):
        ctypes.CDLL(None).sem_post(self.semaphore)


KEPT = []


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def pids(index=0):
    return [process.pid for process in nvml.nvmlDeviceGetComputeRunningProcesses(card(index))]


if __name__ == "__main__":
    if len(sys.argv) == 3:
        getattr(importlib.import_module(sys.argv[1]), sys.argv[2])()
    else:
        for line in sys.stdin:
            os.write(1, f"{eval(line)}\n".encode())
