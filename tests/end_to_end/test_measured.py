"""The checker and sim agree with what a set of scenarios did on real GPUs."""

import csv
import re
import unittest
from pathlib import Path

from harness import FIXTURES, ToolTest


class MeasuredTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        folder = FIXTURES / "measured"
        with (folder / "outcomes.tsv").open() as table:
            self.rows = {
                str(folder / f"{row['scenario']}.scn"): row for row in csv.DictReader(table, delimiter="\t")
            }
        self.assertTrue(self.rows)

    def test_check_gives_an_accepted_verdict(self) -> None:
        results = self.tool_json("check", *self.rows, code=1)["results"]
        self.assertEqual(len(results), len(self.rows))
        for result in results:
            with self.subTest(result["name"]):
                self.assertIn(result["verdict"], self.rows[result["name"]]["verdict"].split("|"))

    def test_certain_hangs_stop_on_sim_in_the_calls_where_they_stopped_on_hardware(self) -> None:
        certain = [name for name, row in self.rows.items() if row["verdict"] == "hang"]
        for layout in ("threads", "processes"):
            results = self.tool_json("run", *certain, "--backend", "sim", "--layout", layout, code=1)[
                "results"
            ]
            self.assertEqual(len(results), len(certain))
            for result in results:
                with self.subTest(Path(result["name"]).name, layout=layout):
                    self.assertEqual(result["outcome"], "hang")
                    calls = {
                        (str(p["rank"]), p["text"].split()[0])
                        for p in result["positions"]
                        if p["kind"] == "host"
                    }
                    measured = self.rows[result["name"]][layout]
                    self.assertEqual(calls, set(re.findall(r"rank (\d+) in (\w+)", measured)))

    def test_each_ends_on_sim_as_its_verdict_allows(self) -> None:
        labelled = {}
        for result in self.tool_json("check", *self.rows, code=1)["results"]:
            path = Path(result["name"])
            self.write(path.name, f"expect {result['verdict']}\n{path.read_text()}")
            labelled[path.name] = self.rows[result["name"]]
        for layout in ("threads", "processes"):
            results = self.tool_json("run", *labelled, "--backend", "sim", "--layout", layout)["results"]
            self.assertEqual(len(results), len(self.rows))
            for result in results:
                if labelled[result["name"]]["verdict"] == "ok":
                    self.assertEqual(result["outcome"], "completed", result["name"])

    def test_a_correct_program_that_hung_on_a_shared_gpu_does_so_on_sim(self) -> None:
        names = [
            n for n, row in self.rows.items() if row["verdict"] == "ok" and row["threads"] != "completed"
        ]
        self.assertTrue(names)
        report = self.tool_json("run", *names, "--backend", "sim", "--devices", 0, "--timeout", "2s")
        self.assertEqual([result.get("cause") for result in report["results"]], ["sharing"] * len(names))


if __name__ == "__main__":
    unittest.main()
