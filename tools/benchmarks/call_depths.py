#!/usr/bin/env python3
"""Times an empty NCCL call from Python, at several depths of the stack. watch_cost.py runs it, on a GPU.

Each line of input is a depth, and the answer is the microseconds of one call. Four frames are this file's.
The rest count as an installed package's, as in a PyTorch job. The call queues no mark, so finding its stack
is most of what the recorder adds.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

CALLS = 20_000
LIBRARY = "def descend(depth, work):\n    return work() if depth <= 1 else descend(depth - 1, work)"

import_module("torch").cuda.set_device(0)
nccl, comm = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p()
if nccl.ncclCommInitAll(ctypes.byref(comm), 1, None) != 0:
    sys.exit("NCCL made no communicator")
library: dict[str, Any] = {}
exec(compile(LIBRARY, "/site-packages/library.py", "exec"), library)


def time_calls(all_reduce: Callable[..., int]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        all_reduce(None, None, None, 7, 0, comm, None)
    return (time.perf_counter() - start) / CALLS * 1e6


def answer(depth: int) -> None:
    print(library["descend"](depth - 4, lambda: time_calls(nccl.ncclAllReduce)), flush=True)


for line in sys.stdin:
    answer(int(line))
