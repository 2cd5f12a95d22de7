"""Runs clang-tidy on every C++ source in the repository. Usage: tidy.py BUILD_DIRECTORY

clang-tidy spends nearly all its time on library headers, so the sources of a directory are checked as one
unit. Where two of them define the same private name, that unit is split until its parts compile.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass
class Unit:
    flags: tuple[str, ...]
    sources: list[Path]


def units_of(build: Path) -> list[Unit]:
    groups: dict[tuple[Path, tuple[str, ...]], list[Path]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.suffix == ".cpp" and build not in source.parents:
            words = shlex.split(entry["command"])
            groups[source.parent, tuple(words[1 : words.index("-o")])].append(source)
    units = [Unit(flags, sources) for (_, flags), sources in groups.items()]
    return sorted(units, key=lambda unit: -sum(source.stat().st_size for source in unit.sources))


def run_on(unit: Unit, before: list[str], after: list[str]) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.writelines(f'#include "{source}"  // NOLINT\n' for source in unit.sources)
        joined.flush()
        command = [*before, joined.name, *after, *unit.flags, "-w"]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def clashing(unit: Unit) -> list[Path]:
    """The sources to take out of a unit that does not compile."""
    done = run_on(unit, ["clang++-14", "-fsyntax-only", "-ferror-limit=0"], [])
    errors = [line for line in done.stderr.splitlines() if ": error: " in line]
    blamed = [source for source in unit.sources[1:] if any(line.startswith(f"{source}:") for line in errors)]
    return blamed or (unit.sources[1::2] if done.returncode != 0 else [])


def tidy(unit: Unit) -> bool:
    if len(unit.sources) > 1 and (apart := clashing(unit)):
        rest = [source for source in unit.sources if source not in apart]
        return all([tidy(Unit(unit.flags, rest)), tidy(Unit(unit.flags, apart))])
    done = run_on(unit, ["clang-tidy-14", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"], ["--"])
    if done.returncode != 0:
        print(done.stdout, done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    units = units_of(Path(sys.argv[1]).resolve())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(tidy, units)).count(False)
    print(f"clang-tidy: {sum(len(unit.sources) for unit in units)} files, findings in {failed} directories")
    return 1 if failed or not units else 0


if __name__ == "__main__":
    sys.exit(main())
