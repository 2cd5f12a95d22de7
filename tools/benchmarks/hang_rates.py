#!/usr/bin/env python3
"""Sets the tool's hang rate beside that of its own exports, and prints a Markdown row for each case.

An export makes the same calls with no harness, so a hang that only it shows is one that the harness hides.
This needs nvcc and a GPU. Ranks that share a GPU need NCCL 2.30 or later.
Exit code 1: the tool hung less than half as often as an export.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def tool_json(options: argparse.Namespace, *arguments: object) -> Any:
    command = [options.binary, *map(str, arguments), "--json", "-"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout)


def build_export(options: argparse.Namespace, name: str, folder: Path) -> Path | None:
    """None if the case cannot be exported."""
    folder.mkdir()
    source = folder / "repro.cu"
    export = [options.binary, "export", name, "--ranks", str(options.ranks), "--out", source]
    if subprocess.run(export, capture_output=True, check=False).returncode != 0:
        return None
    libraries = [f"-L{folder.parent}", "-l:libnccl.so.2", "-Xlinker", "--allow-shlib-undefined"]
    subprocess.run(["nvcc", "-arch=native", "-o", folder / "repro", source, *libraries], check=True)
    return folder / "repro"


def export_hangs(program: Path, seconds: float) -> bool:
    """An export that fails has not hung. `timeout` also ends the processes that the export has started."""
    library_path = f"{program.parent.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    command = ["timeout", "--kill-after=2", str(seconds), str(program)]
    done = subprocess.run(
        command, env=os.environ | {"LD_LIBRARY_PATH": library_path}, capture_output=True, check=False
    )
    return done.returncode in (124, 137)


def compare(options: argparse.Namespace, name: str, program: Path) -> bool:
    """Prints the case's row, and returns whether the tool found the hang often enough."""
    flags = ["--nccl", options.nccl, "--ranks", options.ranks, "--repeat", options.runs, "--timeout", "2s"]
    result = tool_json(options, "run", name, *flags)["results"][0]
    if result["status"] == "skip":
        print(f"| {name} | skipped: {result['reason']} | | |", flush=True)
        return True
    ours = int(result["runs"].get("hang", 0))
    theirs = sum(export_hangs(program, options.patience) for _ in range(options.runs))
    met = 2 * ours >= theirs
    print(
        f"| {name} | {ours} of {options.runs} | {theirs} of {options.runs} | {'' if met else 'hidden'} |",
        flush=True,
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="nccl-scenarios")
    parser.add_argument("cases", nargs="*", help="by default, every may-hang variant of the catalogue")
    parser.add_argument("--nccl", type=Path, required=True, help="the library that both sides load")
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--runs", type=int, default=10, help="of each case, on each side")
    parser.add_argument("--patience", type=float, default=10, help="seconds after which an export has hung")
    options = parser.parse_intermixed_args()
    listed = tool_json(options, "list")["scenarios"]
    names = options.cases or [entry["name"] for entry in listed if entry["expect"] == "may-hang"]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as compilers:
        (Path(scratch) / "libnccl.so.2").symlink_to(options.nccl.resolve())
        folders = [Path(scratch) / str(number) for number in range(len(names))]
        programs = list(compilers.map(build_export, [options] * len(names), names, folders))
        print("| Case | Hangs in the tool | Hangs as an export | |\n|---|---|---|---|", flush=True)
        met = [
            compare(options, name, program) for name, program in zip(names, programs, strict=True) if program
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
