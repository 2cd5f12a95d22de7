#!/usr/bin/env python3
"""Measures nccl-scenarios beside nccl-tests on one GPU, and prints a Markdown row as each measurement ends.

The ranks share GPU 0, so NCCL must be 2.30 or later, and all_reduce_perf must be built to put every rank on
that GPU. It gets the NCCL settings that nccl-scenarios made for itself. Exit code 1: a row missed or failed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

ROUNDS = 3
MIB = 1 << 20


@dataclass
class Row:
    work: str
    ours: str
    other: str
    target: str
    met: bool


class Failure(Exception):
    """A measurement could not be made."""


def within(seconds: int, *command: object) -> list[str]:
    return ["timeout", "--kill-after=2", str(seconds), *map(str, command)]


def execute(command: list[str], env: dict[str, str] | None = None) -> tuple[float, str]:
    """The wall time and output of a command that must succeed."""
    start = time.monotonic()
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Failure(f"{' '.join(command)} exited {done.returncode}:\n{(done.stdout + done.stderr)[-1500:]}")
    return time.monotonic() - start, done.stdout


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / MIB


def children(pid: int) -> list[int]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if int((folder / "stat").read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(folder.name))
        except OSError:
            continue  # it has ended
    return found


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.stack = ["--nccl", options.nccl, "--devices", "0"]
        (scratch / "libnccl.so.2").symlink_to(options.nccl.resolve())

    def ours(self, limit: int, *arguments: object) -> tuple[float, Any]:
        seconds, text = execute(within(limit, self.options.binary, *arguments, *self.stack, "--json", "-"))
        return seconds, json.loads(text)

    def peer(self, limit: int, report: Any, *arguments: object) -> tuple[float, list[list[str]]]:
        """Its wall time and the rows of its table, with the ranks and NCCL settings of our report."""
        env = {name: value for name, value in report["settings_made"].items() if name.startswith("NCCL_")}
        env["LD_LIBRARY_PATH"] = f"{self.scratch}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
        seconds, text = execute(
            within(limit, self.options.peer, "-t", 1, "-g", report["ranks"], *arguments), env
        )
        return seconds, [line.split() for line in text.splitlines() if re.match(r"\s*\d+\s+\d+\s", line)]

    def types(self) -> Iterator[Row]:
        cases = ["conformance/all-types:full", "conformance/all-types:float8"]
        runs = [self.ours(20, "run", *cases, "--ranks", 4) for _ in range(ROUNDS)]
        ours = median(seconds for seconds, _ in runs)
        peer, rows = self.peer(
            40, runs[0][1], "-b", "1M", "-e", "1M", "-d", "all", "-o", "all", "-n", 1, "-w", 0
        )
        # It has a sixth, user-defined operator, so its time is scaled down to our 60 pairs, start-up and all.
        ratio = peer * min(1, 60 / len(rows)) / ours
        yield Row(
            "verified all-reduce, 4 ranks, 1 MiB, every type and operator, whole process",
            f"{ours:.2f} s for 60 pairs; {ratio:.1f} times faster a pair",
            f"{peer:.2f} s for {len(rows)} pairs",
            "10 times faster",
            ratio >= 10,
        )

    def all_reduce(self) -> Iterator[Row]:
        sweep = ["-b", 8, "-e", "128M", "-f", 4096, "-n", 200, "-w", 20]
        ours: dict[int, list[float]] = {}
        peer: dict[int, list[float]] = {}
        for _ in range(ROUNDS):
            report = self.ours(20, "bench", "all_reduce", "-g", 2, *sweep)[1]
            for timing in (timing for result in report["results"] for timing in result["timings"]):
                ours.setdefault(timing["bytes"], []).append(median(timing["host_seconds"]) * 1e6)
            for row in self.peer(20, report, *sweep)[1]:
                peer.setdefault(int(row[0]), []).append(float(row[5]))
        for size, name, target, allowed in (
            (8, "8 B", "no slower", 1),
            (128 * MIB, "128 MiB", "within 3%", 1.03),
        ):
            cells = [
                f"{median(us):.1f} us ({min(us):.1f} to {max(us):.1f})" for us in (ours[size], peer[size])
            ]
            met = median(ours[size]) <= median(peer[size]) * allowed
            yield Row(f"`bench` all-reduce, 2 ranks, {name}", cells[0], cells[1], target, met)

    def verify(self) -> Iterator[Row]:
        program = (self.options.gpu_test or self.options.binary.parent / "tests" / "test_gpu").resolve()
        output = self.scratch / "kernels.json"
        execute(within(30, program, f"--gtest_output=json:{output}"), {"LD_LIBRARY_PATH": str(self.scratch)})
        speeds = next(
            test for test in json.loads(output.read_text())["testsuites"][0]["testsuite"] if "read" in test
        )
        for name in "float32", "int8", "int8_avg_misaligned":
            share = float(speeds[name]) / float(speeds["read"])
            yield Row(
                f"verifying 1 GiB, {name.replace('_', ' ')}",
                f"{speeds[name]} GB/s, {share:.0%}",
                f"a plain read: {speeds['read']} GB/s",
                "70%",
                share >= 0.7,
            )

    def memory(self) -> Iterator[Row]:
        values = ",".join(map(str, range(1, 101)))
        scenario = self.scratch / "many.scn"
        scenario.write_text(
            f"ranks 2\nmatrix a={values}\nmatrix b={values}\n"
            "rank all:\nwarm_up\nall_reduce count=$b offset=$a\n"
        )
        sizes = []
        passed = 0
        command = within(90, self.options.binary, "run", scenario, *self.stack)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
            for line in process.stdout or []:
                if "[a=" not in line or not line.upper().startswith("PASS"):
                    continue
                passed += 1
                if passed in (1000, 9000):
                    supervisor = children(process.pid)[0]
                    sizes.append((resident_mib(supervisor), max(map(resident_mib, children(supervisor)))))
        if passed != 10_000:
            raise Failure(f"{passed} of 10,000 cases passed; exit code {process.returncode}")
        for process_name, before, after in zip(("supervisor", "worker"), *sizes, strict=True):
            yield Row(
                f"host memory of the {process_name}, from case 1,000 to case 9,000 of 10,000",
                f"{before:.1f} to {after:.1f} MiB, {(after - before) * MIB / 8000:.0f} B a case",
                "",
                "flat (within 1 MiB)",
                after <= before + 1,
            )

    def whole(self, work: str, target: int, *selection: str) -> Iterator[Row]:
        seconds, report = self.ours(3 * target, "run", *selection, "--ranks", 4)
        yield Row(
            work, f"{seconds:.1f} s for {len(report['results'])} cases", "", f"{target} s", seconds <= target
        )


MEASUREMENTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "types": Bench.types,
    "all-reduce": Bench.all_reduce,
    "verify": Bench.verify,
    "memory": Bench.memory,
    "quick": lambda bench: bench.whole("`quick`, 4 ranks", 15, "--tag", "quick"),
    "suite": lambda bench: bench.whole("default suite, 4 ranks", 150),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="nccl-scenarios")
    parser.add_argument("peer", type=Path, help="nccl-tests' all_reduce_perf")
    parser.add_argument("nccl", type=Path, help="the libnccl.so.2 that both use")
    parser.add_argument("--gpu-test", type=Path, help="by default tests/test_gpu beside the binary")
    parser.add_argument("--rows", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    options = parser.parse_args()
    options.binary, options.peer = options.binary.resolve(), options.peer.resolve()
    all_met = True
    print("| Work | nccl-scenarios | nccl-tests | Target | Met |\n|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for name in options.rows:
            try:
                for row in MEASUREMENTS[name](bench):
                    cells = row.work, row.ours, row.other, row.target, "yes" if row.met else "no"
                    print(f"| {' | '.join(cells)} |", flush=True)
                    all_met &= row.met
            # One row's trouble must not cost the others their time on the GPU.
            except (Failure, OSError, LookupError, ValueError, ArithmeticError, RuntimeError) as error:
                print(f"{name} was not measured: {error!r}".replace("\\n", "\n"), file=sys.stderr, flush=True)
                all_met = False
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
