#!/usr/bin/env python3
"""Trains a small transformer in PyTorch on one GPU, for watch_cost.py.

For each line of its input it makes some steps, and prints their median in milliseconds.
"""

import os
import statistics
import sys
import time
from contextlib import suppress
from importlib import import_module

STEPS = 5


def main() -> None:
    torch = import_module("torch")
    distributed = import_module("torch.distributed")
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.TransformerEncoder(layer, 6).cuda())
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(16, 128, 256, device="cuda")

    def time_step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()
        return 1000 * (time.perf_counter() - start)

    time_step()
    # Every copy of this program then runs on the same cores, so that none is luckier than another.
    cores = sorted(os.sched_getaffinity(0))[-4:]
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)
    for _ in sys.stdin:
        print(statistics.median(time_step() for _ in range(STEPS)), flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
