#!/usr/bin/env python3
"""Measures what `watch` costs a job, by alternating runs, and how fast recordings are analysed.

With no --calls it uses the stand-in libraries beside the binary, and does not time the calls.
"""

import argparse
import json
import os
import statistics
import struct
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
Command = list[str | Path]

# Where format.hpp has these fields, in bytes.
PID, LAUNCHER_RANK, COMMS_TABLE, HOST = 12, 24, 64, 168
RANK_IN_COMM = 24


def compare(binary: Path, command: Command, pairs: int) -> list[tuple[float, float]]:
    """For each number that the command prints, its median alone and under `watch`."""
    runs: tuple[list[list[float]], list[list[float]]] = ([], [])
    for pair in range(pairs):
        for watched in (pair % 2, 1 - pair % 2):
            prefix: Command = [binary, "watch", "--"] if watched else []
            output = subprocess.run(prefix + command, stdout=subprocess.PIPE, text=True, check=True).stdout
            runs[watched].append([float(word) for word in output.splitlines()[-1].split()])
    alone, under_watch = ([statistics.median(column) for column in zip(*rows, strict=True)] for rows in runs)
    return list(zip(alone, under_watch, strict=True))


def copy_as_rank(recording: bytes, rank: int, ranks: int) -> bytes:
    copy = bytearray(recording)
    struct.pack_into("<i", copy, PID, 1000 + rank)
    struct.pack_into("<ii", copy, LAUNCHER_RANK, rank, ranks)
    struct.pack_into("16s", copy, HOST, f"node{rank // 8}".encode())
    struct.pack_into("<ii", copy, struct.unpack_from("<I", copy, COMMS_TABLE)[0] + RANK_IN_COMM, rank, ranks)
    return bytes(copy)


def seconds_to_analyze(binary: Path, ranks: int) -> float:
    """Records a job of four ranks in which rank 2 stops, and copies rank 0 until there are so many."""
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        launch, job = HERE / "../../tests/stand_in/launch", binary.parent / "stand_in/linked_job"
        watch: Command = [binary, "watch", "--out", small, "--timeout", "1s", "--kill", "--"]
        subprocess.run([*watch, launch, "0 1 2 3", job, "stops-late", "2"], capture_output=True, check=False)
        files = [file.read_bytes() for file in small.iterdir()]
        by_rank = {struct.unpack_from("<i", file, LAUNCHER_RANK)[0]: file for file in files}
        large.mkdir()
        for rank in range(ranks):
            (large / f"{rank}.rec").write_bytes(copy_as_rank(by_rank[2 if rank == 2 else 0], rank, ranks))
        times = []
        for _ in range(5):
            start = time.monotonic()
            done = subprocess.run([binary, "analyze", large, "--json", "-"], capture_output=True, check=False)
            times.append(time.monotonic() - start)
            report = json.loads(done.stdout)
            if report["culprits"] != [2] or len(report["victims"]) != ranks - 1:
                raise SystemExit(f"analyze gave a wrong answer: {report['explanation']}")
        return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--calls", type=Path, help="tests/stand_in/call_times.cpp, built for a GPU")
    parser.add_argument("--python", help="a Python that has PyTorch, to time a training step")
    parser.add_argument("--pairs", type=int, default=9)
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()

    def row(name: str, figures: tuple[float, float]) -> None:
        print(f"| {name} | {figures[0]:.2f} | {figures[1]:.2f} |", flush=True)

    print("| Figure | Alone | Under `watch` |\n|---|---|---|")
    if arguments.python:
        step = compare(binary, [arguments.python, HERE / "training_step.py"], arguments.pairs)
        row("A training step, ms", step[0])
    if not arguments.calls:
        os.environ["LD_LIBRARY_PATH"] = str(binary.parent / "stand_in")
    calls = arguments.calls or binary.parent / "stand_in/call_times"
    if arguments.calls:
        launch, call, _ = compare(binary, [calls, "200000"], arguments.pairs)
        row("A kernel launch, µs", launch)
        row("An NCCL call, µs", call)
    for count in (200_000, 10_000_000):
        alone, watched = compare(binary, [calls, str(count)], 1)[2]
        row(f"Peak memory after {count:,} calls, MiB", (alone / 1024, watched / 1024))
    if not arguments.calls:
        for ranks in (1024, 4096):
            print(f"\n`analyze` reads {ranks} recordings in {seconds_to_analyze(binary, ranks):.2f} s.")


if __name__ == "__main__":
    main()
