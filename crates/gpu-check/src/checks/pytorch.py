"""Answers one question about PyTorch on the card, as a line of JSON."""

import importlib
import importlib.util
import json
import sys
import time
from collections.abc import Callable
from typing import Any

PIECE = 128 << 20
# Twice the limit, so that this ends even if the limit does not hold.
MOST_PIECES = 64


def memory(torch: Any) -> object:
    pieces = []
    try:
        for _ in range(MOST_PIECES):
            pieces.append(torch.zeros(PIECE, dtype=torch.uint8, device="cuda"))
    except torch.cuda.OutOfMemoryError:
        pass
    held = len(pieces) * PIECE
    pieces.clear()
    torch.cuda.empty_cache()
    ones = torch.ones(1024, 1024, device="cuda")
    return {
        "version": str(torch.__version__),
        "total": torch.cuda.mem_get_info()[1],
        "held": held,
        "recovered": (ones @ ones)[0, 0].item() == 1024,
    }


def rate(torch: Any, step: Callable[[], object], seconds: float) -> float:
    steps, start = 0, time.monotonic()
    while time.monotonic() - start < seconds:
        step()
        torch.cuda.synchronize()
        steps += 1
    return steps / (time.monotonic() - start)


def speed(torch: Any, seconds: float) -> object:
    # Zeros draw little power, which keeps the card's clock steady.
    matrix = torch.zeros(4096, 4096, dtype=torch.float16, device="cuda")

    def layers() -> None:
        for _ in range(50):
            torch.relu(matrix @ matrix)

    layers()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        layers()
    rate(torch, layers, seconds / 4)
    return [rate(torch, layers, seconds), rate(torch, graph.replay, seconds)]


def answer(question: str) -> object:
    if question == "installed":
        return importlib.util.find_spec("torch") is not None
    torch = importlib.import_module("torch")
    if question == "memory":
        return memory(torch)
    return speed(torch, 3.0 if question == "speed" else 0.5)


print("answer:", json.dumps(answer(sys.argv[1])), flush=True)
