#!/usr/bin/env python3
"""Measures what `watch` costs a job, by alternating runs, and how fast recordings are analysed.

--python and --calls need a GPU. With neither, it uses the stand-in libraries beside the binary.
"""

import argparse
import json
import os
import statistics
import struct
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).resolve().parent
Command = list[str | Path]

# Where format.hpp has these fields, in bytes.
PID, LAUNCHER_RANK, COMMS_TABLE, HOST = 12, 24, 64, 168
RANK_IN_COMM = 24

ROUNDS = 15


def alternating(binary: Path, command: Command, pairs: int) -> list[tuple[bool, Command]]:
    """Whether each run is watched, and its command. The two kinds take turns to go first."""
    order = [run % 4 in (1, 2) for run in range(2 * pairs)]
    return [(watched, [binary, "watch", "--", *command] if watched else command) for watched in order]


def print_row(name: str, figures: list[tuple[bool, float]]) -> None:
    """Prints the mean of each kind of run, and their difference with its standard error."""
    alone, watched = ([figure for kind, figure in figures if kind == wanted] for wanted in (False, True))
    error = ((statistics.variance(alone) + statistics.variance(watched)) / len(alone)) ** 0.5
    before, after = statistics.mean(alone), statistics.mean(watched)
    print(f"| {name} | {before:.2f} | {after:.2f} | {after - before:.2f} ± {error:.2f} |", flush=True)


def time_calls(binary: Path, program: Path, calls: int, pairs: int) -> list[list[tuple[bool, float]]]:
    """Each run's microseconds of a launch, microseconds of an NCCL call, and peak memory in MiB."""
    runs = []
    for watched, command in alternating(binary, [program, str(calls)], pairs):
        launch, call, memory = map(float, subprocess.check_output(command).splitlines()[-1].split())
        runs.append([(watched, launch), (watched, call), (watched, memory / 1024)])
    return [list(column) for column in zip(*runs, strict=True)]


def time_training(binary: Path, python: str, pairs: int) -> list[tuple[bool, float]]:
    """Each process's median step. They take short turns, so the host's drift reaches all of them alike."""
    runs = alternating(binary, [python, HERE / "training_step.py"], pairs)
    with ExitStack() as stack:
        jobs = [
            stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
            )
            for _, command in runs
        ]

        def take_turn(job: subprocess.Popen[bytes]) -> float:
            assert job.stdin and job.stdout
            job.stdin.write(b"\n")
            return next(float(line) for line in job.stdout if line[:1].isdigit())

        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(take_turn, jobs))  # warms them up
        rounds = [[take_turn(job) for job in jobs] for _ in range(ROUNDS)]
    return [(watched, statistics.median(times)) for (watched, _), *times in zip(runs, *rounds, strict=True)]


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

    print("| Figure | Alone | Under `watch` | Added |\n|---|---|---|---|")
    if arguments.python:
        print_row("A training step, ms", time_training(binary, arguments.python, arguments.pairs))
    if arguments.calls:
        columns = time_calls(binary, arguments.calls.resolve(), 20_000, arguments.pairs)
        for name, figures in zip(
            ("A kernel launch, µs", "An NCCL call, µs", "Peak memory, MiB"), columns, strict=True
        ):
            print_row(name, figures)
    if arguments.python or arguments.calls:
        return
    os.environ["LD_LIBRARY_PATH"] = str(binary.parent / "stand_in")
    for calls in (200_000, 10_000_000):
        memory = time_calls(binary, binary.parent / "stand_in/call_times", calls, 2)[2]
        print_row(f"Peak memory after {calls:,} calls, MiB", memory)
    for ranks in (1024, 4096):
        print(f"\n`analyze` reads {ranks} recordings in {seconds_to_analyze(binary, ranks):.2f} s.")


if __name__ == "__main__":
    main()
