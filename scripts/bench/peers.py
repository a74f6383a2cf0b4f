"""The peers' side of speed.lua.

Usage: peers.py versions
       peers.py torch|onnxruntime NAME FOLDER THREADS TIMES SECONDS

Prints `name=number` for each figure. Each peer imports only itself, which keeps its memory apart.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

SAMPLE_SECONDS, LEAST_SAMPLES, WARM_UP_CALLS = 1e-3, 5, 3
TURNS = 2
TOLERANCE = 1e-3  # of the largest element


def seconds_per_call(run: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def median_time(run: Callable[[], object], seconds: float) -> float:
    seconds_per_call(run, WARM_UP_CALLS)
    calls = math.ceil(SAMPLE_SECONDS / seconds_per_call(run, 1))
    samples: list[float] = []
    stop = time.perf_counter() + seconds
    while len(samples) < LEAST_SAMPLES or time.perf_counter() < stop:
        samples.append(seconds_per_call(run, calls))
    return statistics.median(samples)


def resident(field: str) -> int:
    """Bytes of this process, or 0 where the system does not tell."""
    status = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text() if status.exists() else "")
    return 1024 * int(found[1]) if found else 0


def time_onnxruntime(stem: str, threads: int, seconds: float) -> None:
    import numpy
    import onnxruntime

    x, expected = numpy.load(f"{stem}.input.npy"), numpy.load(f"{stem}.output.npy")
    before = resident("VmRSS")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(f"{stem}.onnx", options, ["CPUExecutionProvider"])
    binding, result = session.io_binding(), numpy.empty_like(expected)
    binding.bind_cpu_input("x", x)
    output = onnxruntime.OrtValue.ortvalue_from_numpy(result)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, output)
    print(f"seconds={median_time(partial(session.run_with_iobinding, binding), seconds)}")
    if before:
        print(f"memory={resident('VmHWM') - before}")
    if not abs(result - expected).max() <= TOLERANCE * abs(expected).max():
        sys.exit(f"{stem}: ONNX Runtime and wick disagree")


def keep_freed_memory() -> None:
    """Or glibc gives large results back to the system, and page faults are timed."""
    trim_threshold, most_mappings = -1, -4
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(most_mappings, 0)


def time_torch(name: str, threads: int, times: int, seconds: float) -> None:
    keep_freed_memory()
    import torch
    import torch_workloads

    torch.set_num_threads(threads)
    torch.manual_seed(1)
    with torch.inference_mode(name not in torch_workloads.WITH_GRADIENTS):
        runs = torch_workloads.ways_to_run(name, times)
        print(f"seconds={min(median_time(run, seconds) for run in runs * TURNS)}")


def main() -> None:
    if sys.argv[1:] == ["versions"]:
        version("torchvision")
        print(f"Peers: PyTorch {version('torch')} and ONNX Runtime (ORT) {version('onnxruntime')}.")
        return
    peer, name, folder, threads, times, seconds = sys.argv[1:]
    if peer == "torch":
        time_torch(name, int(threads), int(times), float(seconds))
    else:
        time_onnxruntime(f"{folder}/{name}", int(threads), float(seconds))


if __name__ == "__main__":
    main()
