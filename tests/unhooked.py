"""A GPU program for tests that takes memory where no hook sees it, and holds on.

It finds the driver's own `cuMemAlloc_v2` by reading the library's symbol table, takes as many GiB
as its argument says, and then prints what CUDA calls free whenever that changes.
"""

import ctypes
import struct
import sys
import time
from pathlib import Path

DYNAMIC_SYMBOLS = 11


def symbol_offset(library: bytes, wanted: bytes) -> int:
    (table,) = struct.unpack_from("<Q", library, 0x28)
    (count,) = struct.unpack_from("<H", library, 0x3C)
    sections = [struct.unpack_from("<4xI16xQQI", library, table + 64 * i) for i in range(count)]
    _, start, size, link = next(section for section in sections if section[0] == DYNAMIC_SYMBOLS)
    for name, value in struct.iter_unpack("<I4xQ8x", library[start : start + size]):
        if library.startswith(wanted + b"\0", sections[link][1] + name):
            return int(value)
    raise LookupError(wanted)


def main() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0

    maps = Path("/proc/self/maps").read_text().splitlines()
    span, *_, path = next(line for line in maps if "libcuda.so" in line).split()
    address = int(span.split("-")[0], 16) + symbol_offset(Path(path).read_bytes(), b"cuMemAlloc_v2")
    allocate = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)(address)
    assert allocate(ctypes.byref(ctypes.c_uint64()), int(sys.argv[1]) << 30) == 0

    free, total, said = ctypes.c_size_t(), ctypes.c_size_t(), None
    while cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0:
        if free.value != said:
            said = free.value
            print(said, flush=True)
        time.sleep(0.2)


main()
