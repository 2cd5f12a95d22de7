#!/usr/bin/env python3
"""A real PyTorch job with a planted fault, to try `analyze` on. It needs one GPU, which all ranks share.

It hangs, leaves FOLDER/pickle, FOLDER/json and FOLDER/log, prints the answer that `analyze` should give
for each of them, and ends itself.
"""

import argparse
import multiprocessing
import os
import socket
import sys
import time
from multiprocessing.synchronize import Barrier
from pathlib import Path
from threading import Thread

RANKS = 4
FAULTY_STEP = 3
DEADLINE_SECONDS = 45
# The verdict and culprits. Logs cannot show that a healthy job's work completed: they give all-launched.
ANSWERS = {
    "none": "no-fault",
    "absent": "absent-rank 2",  # rank 2 stops calling
    "size": "mismatch 1",  # rank 1 reduces a smaller tensor
    "order": "cycle",  # rank 3 swaps two collectives; rank 2 is its partner
    "p2p": "absent-rank 1",  # rank 1 leaves the send out of its batch, then stops
}


def configure(rank: int, port: int, folder: Path, trace: bool) -> None:
    os.environ.update(
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
        NCCL_HOSTID=f"host{rank}",  # NCCL refuses two ranks of one host on one GPU
        NCCL_SOCKET_IFNAME="lo",
        NCCL_IB_DISABLE="1",
        NCCL_MAX_CTAS="4",
        NCCL_DEBUG="TRACE" if trace else "INFO",
        NCCL_DEBUG_SUBSYS="INIT,COLL,CALL",
        NCCL_DEBUG_FILE=str(folder / "log" / "nccl.%h.%p.log"),
        TORCH_NCCL_TRACE_BUFFER_SIZE="2000",
        TORCH_FR_BUFFER_SIZE="2000",
        TORCH_NCCL_ASYNC_ERROR_HANDLING="0",  # an abort would end the hang before the dump
    )


def run_rank(rank: int, port: int, options: argparse.Namespace, together: Barrier) -> None:
    configure(rank, port, options.folder, options.trace)
    import torch
    import torch.distributed as dist

    torch.cuda.set_device(0)
    dist.init_process_group("nccl", rank=rank, world_size=RANKS)
    pair = [dist.new_group([0, 1]), dist.new_group([2, 3])][rank // 2]
    small, large, inbox = (torch.zeros(count, device="cuda") for count in (256, 1 << 20, 256))
    gathered = torch.zeros(256 * RANKS, device="cuda")
    uneven_in, uneven_out = torch.zeros(10, device="cuda"), torch.zeros(RANKS * (rank + 1), device="cuda")

    def step(fault: str) -> None:
        if (fault, rank) == ("absent", 2):
            return
        if (fault, rank) == ("order", 3):
            dist.all_reduce(large)
            dist.all_reduce(small, group=pair)
        else:
            dist.all_reduce(small, group=pair)
            dist.all_reduce(large[:4096] if (fault, rank) == ("size", 1) else large)
        batch = [
            dist.P2POp(dist.irecv, inbox, (rank - 1) % RANKS),
            dist.P2POp(dist.isend, small, (rank + 1) % RANKS),
        ]
        for work in dist.batch_isend_irecv(batch[:1] if (fault, rank) == ("p2p", 1) else batch):
            work.wait()
        if (fault, rank) == ("p2p", 1):
            return
        dist.all_to_all_single(uneven_out, uneven_in, [rank + 1] * RANKS, [1, 2, 3, 4])
        dist.all_gather_into_tensor(gathered, small)
        dist.broadcast(small, src=1)

    def dump() -> None:
        time.sleep(3)
        recorder = torch._C._distributed_c10d
        (options.folder / "pickle" / f"trace_{rank}").write_bytes(recorder._dump_nccl_trace())
        (options.folder / "json" / f"trace_{rank}.json").write_bytes(recorder._dump_nccl_trace_json())
        together.wait(DEADLINE_SECONDS)  # an early exit would end the others' hang
        os._exit(0)

    for _ in range(FAULTY_STEP):
        step("none")
    torch.cuda.synchronize()
    together.wait(DEADLINE_SECONDS)
    dumper = Thread(target=dump)
    dumper.start()
    step(options.fault)
    dumper.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fault", choices=list(ANSWERS), default="absent")
    parser.add_argument("--trace", action="store_true", help="log CALL lines too, which show groups")
    options = parser.parse_args()
    for kind in ("pickle", "json", "log"):
        (options.folder / kind).mkdir(parents=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    context = multiprocessing.get_context("spawn")
    together = context.Barrier(RANKS)
    ranks = [context.Process(target=run_rank, args=(rank, port, options, together)) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    deadline = time.monotonic() + DEADLINE_SECONDS
    while time.monotonic() < deadline and all(process.is_alive() for process in ranks):
        time.sleep(0.1)
    for process in ranks:
        process.kill()
        process.join()
    if len(list((options.folder / "json").iterdir())) < RANKS:
        print("the job ended before every rank had written its dumps", file=sys.stderr)
        return 1
    print(ANSWERS[options.fault])
    return 0


if __name__ == "__main__":
    sys.exit(main())
