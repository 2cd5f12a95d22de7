#!/usr/bin/env python3
"""Trains a transformer in PyTorch on two data-parallel ranks, for watch_cost.py.

One thread drives both ranks. Processes that share a GPU would take turns on it, and those waits would hide
the cost of `watch`. With one GPU it needs NCCL 2.30 in LD_PRELOAD, and NCCL_MULTI_RANK_GPU_ENABLE=1.

Usage: training_step.py launch-bound|gpu-bound
Each line of its input names a measurement, and it answers with one line:
  step    the median step in milliseconds
  cores   the percent of a core that the poller and `watch` take, while busy and then idle
"""

import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

torch = import_module("torch")
nccl = ctypes.CDLL("libnccl.so.2")
FLOAT32, AVERAGE = 7, 4
GPUS = [0, min(1, torch.cuda.device_count() - 1)]
# The layers, their width, the tokens of a sample, and the steps of one measurement.
SIZES = {"launch-bound": (2, 64, 16, 3), "gpu-bound": (4, 1024, 256, 1)}


class Training:
    def __init__(self, comms: Any, layers: int, width: int, tokens: int, steps: int) -> None:
        self.comms, self.steps = comms, steps
        layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
        self.models = [torch.nn.TransformerEncoder(layer, layers).cuda(gpu) for gpu in GPUS]
        self.optimizers = [torch.optim.AdamW(model.parameters()) for model in self.models]
        self.batches = [torch.randn(16, tokens, width, device=gpu) for gpu in GPUS]
        self.streams = [torch.cuda.Stream(gpu) for gpu in GPUS]

    def average(self, gradients: tuple[Any, ...]) -> None:
        """Each rank's call runs on a stream of its own, as in DistributedDataParallel."""
        nccl.ncclGroupStart()
        for comm, stream, gradient in zip(self.comms, self.streams, gradients, strict=True):
            stream.wait_stream(torch.cuda.current_stream(stream.device))
            data, count = ctypes.c_void_p(gradient.data_ptr()), ctypes.c_size_t(gradient.numel())
            place = ctypes.c_void_p(comm), ctypes.c_void_p(stream.cuda_stream)
            nccl.ncclAllReduce(data, data, count, FLOAT32, AVERAGE, *place)
        if nccl.ncclGroupEnd() != 0:
            raise SystemExit("an all-reduce failed")

    def time_step(self) -> float:
        start = time.perf_counter()
        losses = [
            model(batch).square().mean() for model, batch in zip(self.models, self.batches, strict=True)
        ]
        for loss in losses:
            loss.backward()
        weights = [[one.grad for one in model.parameters() if one.dim() > 1] for model in self.models]
        for gradients in zip(*weights, strict=True):
            self.average(gradients)
        for stream, optimizer in zip(self.streams, self.optimizers, strict=True):
            torch.cuda.current_stream(stream.device).wait_stream(stream)
            optimizer.step()
            optimizer.zero_grad()
        for loss in losses:
            loss.item()
        return 1000 * (time.perf_counter() - start)

    def median_step(self) -> float:
        self.time_step()  # other processes have had the GPU and the caches meanwhile
        return statistics.median(self.time_step() for _ in range(self.steps))


def percent_of_core(work: Callable[[], object]) -> list[float]:
    """What the poller and `watch` take while the work is repeated for two seconds."""
    threads = Path("/proc/self/task").iterdir()
    poller = next(int(one.name) for one in threads if (one / "comm").read_text() == "nccl-scn-marks\n")
    # Linux's ids for the CPU clocks of a thread and of a process.
    clocks = [~poller << 3 | 6, ~os.getppid() << 3 | 2]
    start, before = time.monotonic(), [time.clock_gettime(clock) for clock in clocks]
    while time.monotonic() - start < 2:
        work()
    seconds = time.monotonic() - start
    return [
        100 * (time.clock_gettime(clock) - then) / seconds for clock, then in zip(clocks, before, strict=True)
    ]


def main() -> None:
    comms = (ctypes.c_void_p * 2)()
    if nccl.ncclCommInitAll(comms, 2, (ctypes.c_int * 2)(*GPUS)) != 0:
        raise SystemExit("NCCL refuses two ranks here")
    training = Training(comms, *SIZES[sys.argv[1]])
    training.time_step()
    # Every copy of this program then runs on the same core, so that none is luckier than another.
    cores = sorted(os.sched_getaffinity(0))[-1:]
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)
    for line in map(str.strip, sys.stdin):
        if line == "step":
            print(training.median_step(), flush=True)
        else:
            busy = percent_of_core(training.time_step)
            time.sleep(1)
            print(*busy, *percent_of_core(lambda: time.sleep(0.1)), flush=True)


if __name__ == "__main__":
    main()
