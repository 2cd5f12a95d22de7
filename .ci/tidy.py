"""Runs clang-tidy on every C++ source in the repository. Usage: tidy.py BUILD_DIRECTORY

clang-tidy spends nearly all its time on library headers, so it checks the units of the unity build: each
includes all the sources of one target.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass
class Unit:
    flags: list[str]
    sources: list[Path]


def units_of(build: Path) -> list[Unit]:
    units = []
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        included = (
            re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE)
            if "Unity" in file.parts
            else [file]
        )
        sources = [
            path for path in map(Path, included) if path.suffix == ".cpp" and build not in path.parents
        ]
        if not seen.issuperset(sources):
            seen.update(sources)
            words = shlex.split(entry["command"])
            units.append(Unit(words[1 : words.index("-o")], sources))
    return sorted(units, key=lambda unit: -sum(source.stat().st_size for source in unit.sources))


def tidy(unit: Unit) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.writelines(f'#include "{source}"  // NOLINT\n' for source in unit.sources)
        joined.flush()
        command = ["clang-tidy-14", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", joined.name]
        done = subprocess.run(
            [*command, "--", *unit.flags, "-w"], capture_output=True, text=True, check=False
        )
    if done.returncode != 0:
        print(done.stdout, done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    units = units_of(Path(sys.argv[1]).resolve())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(tidy, units)).count(False)
    print(f"clang-tidy: {sum(len(unit.sources) for unit in units)} files, findings in {failed} units")
    return 1 if failed or not units else 0


if __name__ == "__main__":
    sys.exit(main())
