"""Says how large its GPU looks, then takes all the memory that it can get.

With --hold it keeps that memory until it is stopped. It needs only Python and the driver.
"""

import ctypes
import signal
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p

GI = 1 << 30

try:
    cuda = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    sys.exit(f"{error}\nWith no GPU, try: kerf run --simulate A100 -- python3 {sys.argv[0]}")


def name_of(result: int) -> str:
    name = c_char_p()
    cuda.cuGetErrorName(result, byref(name))
    return name.value.decode() if name.value else f"CUDA error {result}"


def call(function: str, *arguments: object) -> None:
    if result := cuda[function](*arguments):
        sys.exit(f"{function} failed: {name_of(result)}")


def main() -> None:
    card, context, size = c_int(), c_void_p(), c_size_t()
    model = ctypes.create_string_buffer(96)
    call("cuInit", 0)
    call("cuDeviceGet", byref(card), 0)
    call("cuDeviceGetName", model, len(model), card)
    call("cuDeviceTotalMem_v2", byref(size), card)
    call("cuDevicePrimaryCtxRetain", byref(context), card)
    call("cuCtxSetCurrent", context)

    taken = 0
    while not (result := cuda.cuMemAlloc_v2(byref(c_uint64()), c_size_t(GI))):
        taken += 1
    seen = f"{size.value / GI:.0f}Gi on {model.value.decode()}"
    print(f"sees {seen}; took {taken}Gi, then {name_of(result)}", flush=True)

    if "--hold" in sys.argv:
        # A container's first process ignores a signal for which it has no handler.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        signal.pause()


if __name__ == "__main__":
    main()
