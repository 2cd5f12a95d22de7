#!/usr/bin/env python3
"""Prints the median milliseconds of a small transformer's training step in PyTorch, for watch_cost.py."""

import statistics
import time
from importlib import import_module


def main() -> None:
    torch = import_module("torch")
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    distributed = import_module("torch.distributed")
    distributed.init_process_group(
        "nccl" if on_gpu else "gloo", store=distributed.HashStore(), rank=0, world_size=1
    )
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.TransformerEncoder(layer, 6).to(device))
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(16 if on_gpu else 1, 128, 256, device=device)
    times = []
    for _ in range(200 if on_gpu else 30):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()
        times.append(time.perf_counter() - start)
    print(1000 * statistics.median(times))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
