"""`watch --check` finds the fault of an exported scenario that completes, and none in a correct one.

SCN_FUZZ_SEED picks other random programs.
"""

import json
import os
import re
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from exporting import build_on_stand_ins
from harness import ROOT, ToolTest
from watching import STAND_IN, Watched, needs_stand_ins

SEED = os.environ.get("SCN_FUZZ_SEED", "1")
RANDOM_PROGRAMS = 200
BRIEF = {"STAND_IN_BRIEF": "1"}


def unseen_by_manual() -> list[str]:
    """The starts of the names of those scenarios whose fault the manual says that a recording cannot show."""
    section = (ROOT / "docs/limits.md").read_text().split("## What a check cannot see")[1].split("\n## ")[0]
    return [name.rstrip("*") for name in re.findall(r"`([a-z0-9-]+/[a-z0-9:*-]+)`", section)]


@needs_stand_ins
class CheckExportsTest(ToolTest):
    def check_all(self, names: list[str], timeout: str) -> dict[str, tuple[Any, str]]:
        """The report and the console of each export that completes."""

        def check(program: Path, name: str) -> tuple[Any, str] | None:
            with Watched(
                "--check", "--timeout", timeout, "--kill", "--json", "o.json", "--", program, name, env=BRIEF
            ) as job:
                code = job.finish()
                if "completed" not in job.output:
                    return None
                report = job.read_json("o.json")
                report["findings"] = [one for one in report["findings"] if one["kind"] != "slow-rank"]
                assert code == int(bool(report["findings"])), f"{name}: {job.said}"
                return report, job.said

        programs = build_on_stand_ins(self, names)
        with ThreadPoolExecutor(3) as pool:
            results = dict(zip(programs, pool.map(check, programs.values(), programs), strict=True))
        return {name: result for name, result in results.items() if result}

    def cases(self, *verdicts: str) -> list[str]:
        """One case of each matrix, since the others differ only in their arguments."""
        entries = [entry for entry in self.tool_json("list")["scenarios"] if entry["expect"] in verdicts]
        return list({entry["name"].split("[")[0]: entry["name"] for entry in reversed(entries)}.values())

    def assert_clean(self, names: list[str], fewest: float) -> None:
        results = self.check_all(names, "1m")
        self.assertGreaterEqual(len(results), fewest, set(names) - set(results))
        self.assertGreater(
            sum(report["checked"]["calls"] > 0 for report, _ in results.values()), 0.9 * len(results)
        )
        for name, (report, said) in results.items():
            with self.subTest(name):
                self.assertEqual((report["findings"], report["culprits"]), ([], []), said)

    def test_the_correct_variants(self) -> None:
        names = self.cases("ok")
        self.assert_clean(names, 0.9 * len(names))

    def test_random_correct_programs(self) -> None:
        # A few cannot be exported.
        subprocess.run(
            [STAND_IN / "random_scenarios", SEED, str(RANDOM_PROGRAMS + 10)], cwd=self.folder, check=True
        )
        self.assert_clean(sorted(map(str, self.folder.glob("*.scn"))), RANDOM_PROGRAMS)

    def test_the_faulty_variants(self) -> None:
        results = self.check_all(self.cases("may-hang", "undefined"), "1s")
        unseen = tuple(unseen_by_manual())
        self.assertGreater(sum(bool(report["findings"]) for report, _ in results.values()), 20)
        for name, (report, said) in results.items():
            with self.subTest(name):
                self.assertTrue(report["findings"] or name.startswith(unseen), said)
                if name.startswith("mismatch/") and not name.startswith(("mismatch/grouping", *unseen)):
                    self.assertEqual(
                        (report["verdict"], report["findings"][0]["kind"]), ("mismatch", "wrong-data")
                    )
                # Its own scenario has the fault too.
                for scenario in filter(None, (finding["scenario"] for finding in report["findings"])):
                    predicted = self.tool("check", self.write("finding.scn", scenario), "--json", "-")
                    self.assertNotEqual(json.loads(predicted.stdout)["results"][0]["verdict"], "ok", scenario)


if __name__ == "__main__":
    unittest.main()
