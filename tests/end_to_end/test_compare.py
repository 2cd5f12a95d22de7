"""compare, on reports that run really wrote."""

import unittest
from typing import Any

from reporting import OLD_REPORT, ReportTest


def regressions(comparison: Any) -> list[tuple[str, str]]:
    return [(change["kind"], change["name"]) for change in comparison["changes"] if change["regression"]]


class UpgradeTest(ReportTest):
    def upgrade(self, *arguments: object, fault: str, run_code: int = 0, code: int = 1) -> Any:
        self.run_sim(*arguments, "--json", "old.json")
        self.run_sim(*arguments, "--json", "new.json", fault=fault, code=run_code)
        return self.tool_json("compare", "old.json", "new.json", code=code)

    def test_a_new_version_that_behaves_alike_is_no_regression(self) -> None:
        comparison = self.upgrade("good.scn", "risky.scn", fault="version nccl=2.31.2", code=0)
        self.assertEqual(comparison["changes"], [])
        text = self.tool("compare", "old.json", "new.json").stdout
        self.assertRegex(
            text, r"(?s)^SIM.*nccl +2\.30\.7 -> 2\.31\.2.*No regression; compared 2 cases on sim"
        )

    def test_a_planted_hang_is_a_regression_and_its_removal_a_fix(self) -> None:
        self.write("gather.scn", "ranks 2\nrank all:\n  all_gather count=4\n")
        self.run_sim("gather.scn", "--json", "old.json")
        self.run_sim(
            "gather.scn", "--json", "new.json", "--timeout", "2s", fault="stall call=all_gather", code=1
        )
        comparison = self.tool_json("compare", "old.json", "new.json", code=1)
        self.assertEqual(regressions(comparison), [("new-failure", "gather.scn")])
        self.assertIn("Fixed (1)", self.tool("compare", "new.json", "old.json").stdout)

    def test_a_planted_slowdown(self) -> None:
        comparison = self.upgrade("timed.scn", fault="slow call=all_gather time=300ms")
        self.assertEqual(regressions(comparison), [("slowdown", "timed.scn")] * 2)
        self.tool("compare", "old.json", "new.json", "--threshold", "100000000%")

    def test_a_new_skip(self) -> None:
        self.write("recent.scn", "ranks 2\nrequires nccl>=2.28\nrank all:\n  barrier\n")
        comparison = self.upgrade("good.scn", "recent.scn", fault="version nccl=2.22.3")
        self.assertEqual(regressions(comparison), [("new-skip", "recent.scn")])

    def test_a_lost_gpu(self) -> None:
        for flags in ([], ["--ranks", 4]):
            comparison = self.upgrade("good.scn", *flags, fault="gpus count=3")
            self.assertEqual([kind for kind, _ in regressions(comparison)], ["lost-gpu"])

    def test_other_ranks_or_layout_are_warnings(self) -> None:
        self.run_sim("good.scn", "--json", "old.json", "--ranks", 4)
        self.run_sim("good.scn", "--json", "new.json", "--ranks", 2, "--layout", "processes")
        text = self.tool("compare", "old.json", "new.json").stdout
        self.assertIn("warning: the ranks differ: 4, now 2", text)
        self.assertIn("warning: the layouts differ: threads, now processes", text)


class InputTest(ReportTest):
    def test_reports_as_windows_saves_them(self) -> None:
        for encoding in ("utf-8-sig", "utf-16"):
            (self.folder / "saved.json").write_text(OLD_REPORT.read_text(), encoding=encoding, newline="\r\n")
            comparison = self.tool_json("compare", OLD_REPORT, "saved.json")
            self.assertEqual(
                (comparison["cases"], comparison["changes"], comparison["stack_changes"]), (3, [], [])
            )

    def test_refusals_name_the_file_and_the_cause(self) -> None:
        self.run_sim("good.scn", "--json", "sim.json", "--html", "r.html")
        self.tool("--list", "--json", "list.json")
        self.tool("check", "good.scn", "--json", "check.json")
        with open(self.folder / "huge.json", "wb") as huge:
            huge.truncate(1 << 30)
        for name, cause in {
            "sim.json": "is from sim",
            "list.json": "the output of list",
            "check.json": "the output of check",
            "r.html": "HTML or XML",
            "good.scn": "not a JSON report",
            "huge.json": "larger than the limit",
            "absent.json": "No such file",
        }.items():
            self.assertRegex(self.tool("compare", OLD_REPORT, name, code=2).stderr, f"{name}.*{cause}")

    def test_bad_flags(self) -> None:
        self.assertIn("OLD.json NEW.json", self.tool("compare", OLD_REPORT, code=2).stderr)
        for value, cause in {
            "0.2": "write 20% or 0.2%",
            "nan": "not a percentage",
            "1,5": "not a percentage",
        }.items():
            self.assertIn(
                cause, self.tool("compare", OLD_REPORT, OLD_REPORT, "--threshold", value, code=2).stderr
            )

    def test_it_never_overwrites_a_runs_report(self) -> None:
        self.save("node.json", self.load(OLD_REPORT))
        self.tool("compare", OLD_REPORT, "--json", "node.json", OLD_REPORT, code=2)
        self.assertEqual(self.load("node.json"), self.load(OLD_REPORT))


if __name__ == "__main__":
    unittest.main()
