#!/usr/bin/env python3
"""Measures `check` on 1,024 to 4,096 ranks of 1,000 steps, and on the whole catalogue.

Exit code 1: one of the programs takes over 2 s or 1 GB, or a verdict is wrong.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RING = "group_start\nsend to=next count=1024\nrecv from=prev count=1024\ngroup_end\n"
PROGRAMS = {
    "all-reduces": ("ok", "rank all:\nrepeat 1000\nall_reduce count=1024\nend\n"),
    "grouped ring": ("ok", f"rank all:\nrepeat 250\n{RING}end\n"),
    "training step": (
        "ok",
        "stream side\nrank all:\ncomm_split node color=rank/8\nrepeat 111\nall_gather count=64 comm=node\n"
        "event_record e\nstream_wait e stream=side\nall_reduce count=64 stream=side\n"
        f"{RING}stream_sync\nend\n",
    ),
    "one rank stops early": (
        "hang",
        "rank all:\nrepeat 999\nall_reduce count=1024\nend\nrank 1..:\nall_reduce count=1024\n",
    ),
}


def measure_once(command: list[str]) -> tuple[float, float, int]:
    """Seconds, peak megabytes and exit code."""
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6, os.waitstatus_to_exitcode(status)


def measure(*command: object) -> tuple[float, float, int]:
    """The median of three runs."""
    return sorted(measure_once(list(map(str, command))) for _ in range(3))[1]


def cell(seconds: float, megabytes: float, code: int) -> str:
    return f"{seconds:.2f} s, {megabytes:.0f} MB" if code == 0 else f"exit code {code}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.resolve()
    met = True
    print("| Program | 1,024 ranks | 2,048 ranks | 4,096 ranks |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder) / "large.scn"
        for name, (verdict, steps) in PROGRAMS.items():
            cells = []
            for ranks in (1024, 2048, 4096):
                scenario.write_text(f"ranks {ranks}\nexpect {verdict}\n{steps}")
                seconds, megabytes, code = measure(binary, "check", scenario)
                met &= seconds <= 2 and megabytes <= 1000 and code == 0
                cells.append(cell(seconds, megabytes, code))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("\n| Ranks | The whole catalogue |\n|---|---|")
    for ranks in (8, 64, 256):
        seconds, megabytes, code = measure(binary, "check", "--ranks", ranks)
        met &= code == 0
        print(f"| {ranks} | {cell(seconds, megabytes, code)} |", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
