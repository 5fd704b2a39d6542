import ctypes
import time

from cuda.bindings import driver as cu
from harness import (
    MS,
    NON_BLOCKING,
    PTX,
    Held,
    card,
    download,
    error,
    eventually,
    kernel,
    nvml,
    ok,
    saxpy,
    spin,
    start,
    timed,
    upload,
)

HOUR = 3_600_000 * MS


def saxpy_computes_with_real_data():
    start()
    x, y = upload(range(1000)), upload([1] * 1000)
    ok(saxpy(2, x, y, 999))
    assert download(y, 1000) == [2 * i + 1 for i in range(999)] + [1]


def a_launch_returns_at_once_and_other_streams_go_on():
    start()
    idle, busy = (ok(cu.cuStreamCreate(NON_BLOCKING)) for _ in range(2))
    ok(spin(HOUR, busy))
    assert error(cu.cuStreamQuery(busy)) == "NOT_READY"
    ok(cu.cuStreamSynchronize(idle))
    ok(cu.cuStreamSynchronize(0))
    event = ok(cu.cuEventCreate(0))
    ok(cu.cuEventRecord(event, busy))
    ok(cu.cuStreamWaitEvent(idle, event, 0))
    assert error(cu.cuStreamQuery(idle)) == "NOT_READY"


def events_time_a_kernel_and_waiting_costs_no_processor_time():
    start()
    wall, processor = time.monotonic(), time.process_time()
    assert abs(timed(400 * MS) - 400) < 0.01
    assert time.monotonic() - wall >= 0.4
    assert time.process_time() - processor < 0.1


def results_reach_pinned_memory_only_after_the_copy_has_run():
    start()
    source, pinned = upload([7]), ok(cu.cuMemAllocHost(4))
    value = ctypes.c_float.from_address(pinned)
    with Held(0):
        ok(cu.cuMemcpyDtoHAsync(pinned, source, 4, 0))
        assert (value.value, error(cu.cuStreamQuery(0))) == (0, "NOT_READY")
    ok(cu.cuStreamSynchronize(0))
    assert value.value == 7


def a_stream_waits_for_an_event_on_another_card():
    first = start(0)
    event = ok(cu.cuEventCreate(0))
    x = upload([1])
    with Held(0):
        ok(spin(20 * MS))
        ok(saxpy(1, x, x, 1))
        ok(cu.cuEventRecord(event, 0))
        second = start(1)
        y = ok(cu.cuMemAlloc(4))
        ok(cu.cuStreamWaitEvent(0, event, 0))
        ok(cu.cuMemcpyPeerAsync(y, second, x, first, 4, 0))
        assert error(cu.cuStreamQuery(0)) == "NOT_READY"
    assert download(y, 1) == [2]


def launches_block_when_a_thousand_are_unfinished():
    start()
    function, event = kernel(b"kerf_spin"), ok(cu.cuEventCreate(0))
    ok(spin(300 * MS))
    ok(cu.cuEventRecord(event, 0))
    for _ in range(1024):
        ok(spin(1, 0, function))
    ok(cu.cuEventQuery(event))


def a_bad_address_fails_later_for_good_and_raises_an_xid():
    start()
    nvml.nvmlInit()
    events = nvml.nvmlEventSetCreate()
    nvml.nvmlDeviceRegisterEvents(card(), nvml.nvmlEventTypeXidCriticalError, events)
    x = upload([1])
    ok(saxpy(1, x, x, 2))
    assert error(cu.cuCtxSynchronize()) == error(cu.cuMemAlloc(1)) == "ILLEGAL_ADDRESS"
    assert nvml.nvmlEventSetWait(events, 60_000).eventData == 31
    ok(cu.cuDevicePrimaryCtxReset(0))
    start()
    ok(cu.cuMemAlloc(1))


def code_that_a_card_cannot_load_is_refused():
    start()
    assert error(cu.cuModuleLoadData(b"not ptx\0")) == "INVALID_PTX"
    assert error(cu.cuModuleLoadData(PTX.replace(b"sm_70", b"sm_90"))) == "NO_BINARY_FOR_GPU"
    assert error(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(PTX)), b"absent")) == "NOT_FOUND"


def utilization_follows_the_work_late():
    start()
    ok(spin(HOUR))
    eventually(lambda: nvml.nvmlDeviceGetUtilizationRates(card()).gpu == 100)
    [sample] = nvml.nvmlDeviceGetProcessUtilization(card(), 0)
    assert sample.smUtil == 100
    assert time.time() - sample.timeStamp / 1e6 > 0.09
    assert nvml.nvmlDeviceGetUtilizationRates(card(1)).gpu == 0
