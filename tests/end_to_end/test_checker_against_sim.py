"""The checker's verdicts hold when random programs run on sim, which shares none of its code.

SCN_FUZZ_SEED picks other programs, and SCN_FUZZ_SCALE multiplies their number.
"""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import ToolTest

FIRST_SEED = int(os.environ.get("SCN_FUZZ_SEED", "1"))
SCALE = float(os.environ.get("SCN_FUZZ_SCALE", "1"))
DEPLOYMENTS = [
    ("--ranks", 2),
    ("--ranks", 3),
    ("--ranks", 4),
    ("--ranks", 5),
    ("--ranks", 2, "--layout", "processes"),
    ("--ranks", 3, "--devices", 0),
]

PUT_BETWEEN_PROCESSES = "sim cannot put to a rank in another process"


class CheckerAgainstSimTest(ToolTest):
    def fuzz(
        self, verdict: str, count: int, runs: int, deployments: list[Any] = DEPLOYMENTS, varied: bool = True
    ) -> list[Any]:
        """Side by side, since a hung program only waits. Each run has its own timing."""

        def run(index: int) -> list[Any]:
            seed = FIRST_SEED + index
            report = self.tool_json(
                *(
                    "fuzz",
                    "--backend",
                    "sim",
                    "--expect",
                    verdict,
                    "--seed",
                    seed,
                    "--sim-seed",
                    seed if varied else 0,
                ),
                *("--count", max(1, round(count * SCALE / runs)), "--cold", 25, "--max-failures", 1000),
                *deployments[index % len(deployments)],
                code=None,
                timeout=1500,
            )
            self.assertFalse(report["partial"], report["stopped_because"])
            return [result for result in report["results"] if result["reason"] != PUT_BETWEEN_PROCESSES]

        with ThreadPoolExecutor(runs) as pool:
            return [result for results in pool.map(run, range(runs)) for result in results]

    def assert_none(self, results: list[Any]) -> None:
        for result in results[:1]:
            saved = self.folder / f"{result['name']}.scn"
            self.fail(f"{len(results)} such as {result}\n{saved.read_text() if saved.exists() else ''}")

    def test_ok_completes_with_right_data(self) -> None:
        results = self.fuzz("ok", 2400, runs=6)
        self.assert_none([result for result in results if result["status"] != "pass"])

    def test_ok_completes_on_one_thread(self) -> None:
        results = self.fuzz("ok", 300, runs=2, deployments=[("--ranks", 3, "--layout", "single-thread")])
        self.assert_none([result for result in results if result["status"] not in ("pass", "skip")])
        self.assertIn("pass", [result["status"] for result in results])

    def test_hang_hangs_and_the_live_diagnosis_agrees(self) -> None:
        results = self.fuzz("hang", 1200, runs=24)
        self.assert_none([result for result in results if result["outcome"] != "hang"])
        self.assert_none(
            [result for result in results if result["status"] == "fail" and not result["culprits"]]
        )
        # A program with several mistakes may stop at a possible wait before it reaches the certain one.
        elsewhere = [result for result in results if result["status"] != "pass"]
        if len(elsewhere) > 2 + len(results) * 0.04:
            self.assert_none(elsewhere)

    def test_error_is_refused_at_its_step(self) -> None:
        # After a refusal the ranks' calls no longer match, so the checker cannot rule out that a wait between
        # threads, which other seeds and a shared GPU bring, hangs first.
        results = self.fuzz("error", 120, runs=5, deployments=DEPLOYMENTS[:-1], varied=False)
        self.assert_none([result for result in results if result["status"] != "pass"])

    def test_may_hang_does_nothing_worse_and_sometimes_hangs(self) -> None:
        results = self.fuzz("may-hang", 120, runs=12)
        self.assert_none([result for result in results if result["status"] != "observed"])
        self.assertEqual({result["outcome"] for result in results}, {"completed", "hang"})


if __name__ == "__main__":
    unittest.main()
