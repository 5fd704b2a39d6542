"""A GPU program for tests: it reports what it sees, tries to pass its limit, and holds on.

It prints one line of JSON. With the argument `exit` it then ends, as an init container does.
"""

import json
import signal
import sys
from typing import Any

import pynvml
from cuda.bindings import driver as cuda

HELD = 64 << 20


def checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != cuda.CUresult.CUDA_SUCCESS:
        sys.exit(f"CUDA failed with {status!r}")
    return values[0] if len(values) == 1 else values


def probe(index: int) -> dict[str, Any]:
    device = checked(cuda.cuDeviceGet(index))
    checked(cuda.cuCtxSetCurrent(checked(cuda.cuDevicePrimaryCtxRetain(device))))
    checked(cuda.cuMemAlloc(HELD))
    free, total = checked(cuda.cuMemGetInfo())
    checked(cuda.cuMemFree(checked(cuda.cuMemAlloc(free - HELD))))
    excess, _ = cuda.cuMemAlloc(free + HELD)
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    return {
        "uuid": pynvml.nvmlDeviceGetUUID(handle),
        "cuda_total": total,
        "nvml_total": pynvml.nvmlDeviceGetMemoryInfo(handle).total,
        "excess_refused": excess == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY,
    }


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    pynvml.nvmlInit()
    checked(cuda.cuInit(0))
    cards = [probe(index) for index in range(checked(cuda.cuDeviceGetCount()))]
    print(json.dumps({"cards": cards}), flush=True)
    if sys.argv[1:] != ["exit"]:
        signal.pause()


main()
