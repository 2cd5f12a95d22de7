"""The built-in scenarios end as they are labelled on sim, and their pages are current."""

import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import BINARY, ROOT, ToolTest

OUTCOMES = {
    "ok": {"completed"},
    "hang": {"hang"},
    "error": {"error"},
    "may-hang": {"completed", "hang"},
    "undefined": {"completed", "hang", "error", "wrong-data"},
}


class CatalogueTest(ToolTest):
    def run_on_sim(self, arguments: tuple[str, ...]) -> Any:
        return self.tool_json("run", "--backend", "sim", *arguments, timeout=1500)

    def cases_run(self, report: Any) -> set[str]:
        """Checks each outcome against its label, apart from the tool's own judgement."""
        self.assertFalse(report["partial"])
        ran = [result for result in report["results"] if result["status"] != "skip"]
        for result in ran:
            with self.subTest(result["name"], layout=report["layout"]):
                self.assertIn(result["outcome"], OUTCOMES[result["expect"]])
                self.assertNotEqual(result.get("cause"), "platform", "sim hung where the model sees no cause")
        return {result["name"] for result in ran}

    def test_the_default_suite_in_every_layout(self) -> None:
        # Side by side, since most of the time goes to waiting out hangs.
        with ThreadPoolExecutor() as pool:
            layouts = [("--layout", layout) for layout in ("threads", "processes", "single-thread")]
            reports = list(pool.map(self.run_on_sim, layouts))
        threads, processes, single_thread = map(self.cases_run, reports)
        self.assertEqual(threads ^ processes, {"memory/one-sided:ring"}, "sim cannot put across processes")
        self.assertGreaterEqual(len(threads), 150)
        self.assertGreaterEqual(len(single_thread), 60)

    def test_what_the_default_suite_skips_on_sim(self) -> None:
        for arguments in (
            ("--tag", "shared-gpu", "--devices", "0", "--exclude", "sharing/launch-blocking"),  # needs a GPU
            ("--tag", "extended", "--exclude", "conformance/*", "--exclude", "bench/*"),
            ("basic/back-to-back", "--ranks", "2"),
            ("p2p/send-before-recv:large", "--set", "size=16MiB"),
        ):
            report = self.run_on_sim(arguments)
            self.assertEqual(len(self.cases_run(report)), len(report["results"]), arguments)

    def test_the_generated_pages_are_up_to_date(self) -> None:
        for page in ("catalogue.md", "steps.md"):
            self.assertEqual(
                (ROOT / "docs" / page).read_text(),
                (BINARY.parent / "tools/manual" / page).read_text(),
                "stale: build the target update-scenario-pages",
            )


if __name__ == "__main__":
    unittest.main()
