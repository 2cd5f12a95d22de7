#!/usr/bin/env python3
"""Measures how soon the tool refuses an oversized scenario, and how soon it reports a certain deadlock.

Exit code 1: a refusal took over 1 s, or a report came over 0.6 s after the last progress.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OVERSIZED = {
    "a long loop": "repeat 1T\nfree\nend",
    "every pair of ranks": "for p in all\nsend to=$p count=1\nend",
    "a loop that varies": "for i in 1..4M\nrepeat $i%2\nfree\nend\nend",
}


def seconds_to_refuse(binary: Path, scenario: Path) -> float:
    start = time.monotonic()
    done = subprocess.run([binary, "check", scenario], capture_output=True, check=False)
    return time.monotonic() - start if done.returncode == 2 else float("inf")


def seconds_to_report(binary: Path, backend: str) -> float:
    command = [str(binary), "run", "absent/missing-rank", "--backend", backend, "--json", "-"]
    results = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["results"]
    return max(float(result["hang"]["quiet_seconds"]) for result in results if result["expect"] == "hang")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--backend", default="sim")
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder) / "large.scn"
        for name, steps in OVERSIZED.items():
            scenario.write_text(f"ranks 65536\nrank all:\n{steps}\n")
            rows.append((f"Refusing {name}", [seconds_to_refuse(binary, scenario) for _ in range(5)], 1.0))
    reports = [seconds_to_report(binary, arguments.backend) for _ in range(5)]
    rows.append(("Reporting a certain deadlock", reports, 0.6))
    print("| Work | Median of 5 |\n|---|---|")
    for name, times, _ in rows:
        print(f"| {name} | {statistics.median(times):.2f} s |")
    return 0 if all(statistics.median(times) <= limit for _, times, limit in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
