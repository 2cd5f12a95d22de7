"""`run` with several --nccl says where each case changed. On sim, a version stands for a library."""

import unittest
from typing import Any
from xml.etree import ElementTree

from harness import BASIC
from reporting import SCENARIOS, ReportTest

THREE = ("--nccl", "2.22.3", "--nccl", "2.28.3", "--nccl", "2.30.7")


def changes(series: Any) -> list[tuple[int, int, str, str]]:
    return [
        (step["from"], step["to"], change["kind"], change["name"])
        for step in series["steps"]
        for change in step["comparison"]["changes"]
    ]


class LibrariesTest(ReportTest):
    def series(self, *arguments: object, **options: Any) -> Any:
        self.run_sim(*arguments, *THREE, "--json", "s.json", **options)
        return self.load("s.json")

    def test_each_change_is_placed_between_two_versions(self) -> None:
        planted = "corrupt call=all_reduce since=2.28; slow call=all_gather time=100ms since=2.30"
        self.write(
            "short.scn", SCENARIOS["timed.scn"].replace("16,256", "16").replace("repeat 9", "repeat 2")
        )
        series = self.series("good.scn", "short.scn", "--junit", "s.xml", fault=planted, code=1)
        self.assertEqual(
            changes(series), [(0, 1, "new-failure", "good.scn"), (1, 2, "slowdown", "short.scn")]
        )
        failed = ElementTree.parse(self.folder / "s.xml").iterfind(".//testcase[failure]")
        self.assertIn("good.scn (2.22.3 -> 2.28.3)", [case.get("name") for case in failed])

    def test_timed_cases_run_in_three_rounds_and_others_once(self) -> None:
        series = self.series("good.scn", "timed.scn", code=None)
        self.assertEqual([report["stack"]["nccl_version"] for report in series["reports"]], list(THREE[1::2]))
        for report in series["reports"]:
            good, timed = report["results"]
            self.assertEqual((good["runs"], timed["runs"]), ({"completed": 1}, {"completed": 3}))
            self.assertEqual(len(timed["timings"][0]["host_seconds"]), 27)

    def test_no_change_exits_with_0(self) -> None:
        self.assertIn("3 libraries on sim: no regression.", self.run_sim("good.scn", *THREE).stdout)

    def test_a_library_that_cannot_all_reduce_hides_no_other(self) -> None:
        libraries = ("--nccl", "2.22.3", "--nccl", "2.30.7", "--nccl", "2.22.3")
        planted = "error call=all_reduce since=2.30"
        self.run_sim(
            "p2p/one-to-many:pinned",
            *BASIC,
            "--ranks",
            2,
            *libraries,
            "--json",
            "s.json",
            fault=planted,
            code=1,
        )
        series = self.load("s.json")
        self.assertEqual([(step["from"], step["to"]) for step in series["steps"]], [(0, 1), (0, 2)])
        self.assertEqual(changes(series)[0], (0, 1, "new-failure", "platform/all-reduce"))

    def test_a_wrong_library_is_refused_before_anything_runs(self) -> None:
        for wrong in ("", "/no/such/libnccl.so.2"):
            self.assertEqual(self.run_sim("good.scn", *THREE, "--nccl", wrong, code=2).stdout, "")


if __name__ == "__main__":
    unittest.main()
