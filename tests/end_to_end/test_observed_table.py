"""The script that tabulates reports from hardware."""

import json
import subprocess
import sys
import unittest
from pathlib import Path
from typing import Any

from harness import ROOT, ToolTest


def result(name: str, expect: str, status: str, runs: dict[str, int], **more: object) -> dict[str, object]:
    return {"name": name, "expect": expect, "status": status, "runs": runs, "tags": []} | more


class ObservedTableTest(ToolTest):
    def report(self, name: str, version: str, results: list[Any], shared: bool = True) -> Path:
        stack = {"backend": "nccl", "nccl_version": version}
        header = {"schema": 1, "kind": "run", "stack": stack, "layout": "threads", "shares_gpus": shared}
        return self.write(name, json.dumps(header | {"results": results}))

    def script(self, *reports: Path, code: int = 0) -> str:
        command = [sys.executable, ROOT / "tools/observed_table.py", *reports]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, code, done.stderr)
        return done.stdout + done.stderr

    def test_runs_add_up_by_version_and_unseen_faults_are_marked(self) -> None:
        new = [
            result("a:racy", "may-hang", "observed", {"completed": 1}),
            result("b:fixed", "ok", "pass", {"completed": 1}),
            result("c:free", "may-hang", "observed", {"hang": 1}, cause="sharing"),
            result("d:sync", "may-hang", "observed", {"hang": 1}, cause="sharing", tags=["shared-gpu"]),
            result("e:shrink", "hang", "skip", {}),
            result("f:fixed", "ok", "fail", {"wrong-data": 1}),
        ]
        table = self.script(
            self.report("new.json", "2.30.7", new),
            self.report("old.json", "2.9.6", [result("a:racy", "may-hang", "observed", {"completed": 1})]),
            self.report("more.json", "2.9.6", [result("a:racy", "may-hang", "observed", {"hang": 2})]),
        )
        self.assertEqual(
            table.splitlines(),
            [
                "| Scenario | Expect | 2.9.6, threads, shared GPU | 2.30.7, threads, shared GPU | Note |",
                "| --- | --- | --- | --- | --- |",
                "| `a:racy` | may-hang | hang 2/3 | completed |  |",
                "| `c:free` | may-hang |  | hang (from sharing) | not seen; needs a run on separate GPUs |",
                "| `d:sync` | may-hang |  | hang (from sharing) |  |",
                "| `e:shrink` | hang |  | skipped | not run |",
                "| `f:fixed` | ok |  | **wrong-data: failed** |  |",
            ],
        )

    def test_a_run_on_separate_gpus_is_not_asked_for_again(self) -> None:
        results = [result("a:racy", "may-hang", "observed", {"completed": 3})]
        table = self.script(self.report("node.json", "2.30.7", results, shared=False))
        self.assertIn("| completed 3/3 | not seen |", table)

    def test_it_reads_what_run_writes_but_refuses_sim(self) -> None:
        report = self.tool_json("run", "absent/missing-rank:connected", "--backend", "sim")
        self.assertIn("sim says nothing", self.script(self.write("sim.json", json.dumps(report)), code=2))
        report["stack"]["backend"] = "nccl"
        table = self.script(self.write("relabelled.json", json.dumps(report)))
        self.assertIn("| `absent/missing-rank:connected` | hang | hang |  |", table)

    def test_other_files_are_refused_by_name(self) -> None:
        for text in ("", "[]", "{}"):
            self.assertIn("odd.json: ", self.script(self.write("odd.json", text), code=2))


if __name__ == "__main__":
    unittest.main()
