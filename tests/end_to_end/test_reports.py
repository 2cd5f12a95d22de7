"""The files that run writes, and the schema that describes them."""

import os
import signal
import socket
import subprocess
import time
import unittest
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from harness import BINARY, FIXTURES
from reporting import OLD_REPORT, SCENARIOS, SCHEMA, ReportTest, validator_python

FREE_KEYS = {"environment", "settings_made", "runs", "summary", "parameters", "expect_since_nccl", "flags"}
VALIDATE = """
import json, sys, jsonschema
schema, *documents = (json.load(open(path)) for path in sys.argv[1:])
jsonschema.Draft202012Validator.check_schema(schema)
for document in documents:
    jsonschema.Draft202012Validator(schema).validate(document)
"""


def keys_in(value: Any) -> Iterator[str]:
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(key, str):
            yield key
        if isinstance(inner, dict | list) and key not in FREE_KEYS:
            yield from keys_in(inner)


class ReportFilesTest(ReportTest):
    def test_json_and_junit_tell_the_same_story(self) -> None:
        env = {"NCCL_DEBUG": "WARN", "MY_TOKEN": "hunter2"}
        files = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
        self.run_sim(*SCENARIOS, *files, env=env, fault="corrupt call=all_gather", code=1)
        report = self.load("r.json")
        _, _, cycle, _, skipped, wrong = report["results"]
        self.assertEqual(report["summary"], {"pass": 2, "fail": 2, "observed": 1, "skip": 1})
        self.assertEqual((report["stack"]["backend"], report["partial"]), ("sim", False))
        self.assertEqual(report["environment"]["NCCL_DEBUG"], "WARN")
        self.assertEqual((cycle["outcome"], cycle["culprits"]), ("hang", [0, 1]))
        self.assertEqual(cycle["stuck"], [{"rank": 0, "line": 7}, {"rank": 1, "line": 10}])
        self.assertIsNone(skipped["outcome"])
        self.assertEqual(wrong["faults"][0]["element"]["index"], 0)

        cases = ElementTree.parse(self.folder / "r.xml").findall("testsuite/testcase")
        self.assertEqual([case.get("name") for case in cases], [each["name"] for each in report["results"]])
        marks = [[child.tag for child in case if not child.tag.startswith("system")] for case in cases]
        self.assertEqual(marks, [["failure"], [], [], [], ["skipped"], ["failure"]])
        for name in files[1::2]:
            self.assertNotIn("hunter2", (self.folder / name).read_text())

    def test_a_report_on_standard_output_stands_alone(self) -> None:
        self.assertEqual(len(self.tool_json("run", "--backend", "sim", "good.scn")["results"]), 1)
        self.assertEqual(
            ElementTree.fromstring(self.run_sim("good.scn", "--junit", "-").stdout).get("tests"), "1"
        )

    def test_placeholders(self) -> None:
        self.run_sim("good.scn", "--json", "job-%j/%h 100%%.json", env={"SLURM_JOB_ID": "../42"})
        self.assertEqual(os.listdir(self.folder / "job-.._42"), [f"{socket.gethostname()} 100%.json"])

    def test_bad_paths_are_refused_before_the_run(self) -> None:
        for flags, cause in [
            (["--html", "absent/r.html"], "No such file"),
            (["--junit", "."], "Is a directory"),
            (["--json", "r", "--html", "./r"], "both name"),
            (["--json", "-", "--junit", "-"], "both name"),
            (["--json", "-", "--junit", "/dev/stdout"], "both name"),
            (["--json", "r", "--dot", "r"], "both name"),
            (["--json", "%N.json"], "unknown placeholder %N"),
            (["--json", "cycle.scn"], "names a scenario"),
        ]:
            with self.subTest(flags):
                done = self.run_sim("good.scn", *flags, code=2)
                self.assertIn(cause, done.stderr)
                self.assertEqual(done.stdout, "")
        self.assertCountEqual(os.listdir(self.folder), SCENARIOS)

    def test_a_node_that_lost_its_gpus_does_not_keep_its_earlier_pass(self) -> None:
        files = ["--json", "node.json", "--junit", "node.xml"]
        self.run_sim("good.scn", "--json", "baseline.json")
        for gpus, flags, code in ((0, [], 77), (0, ["--require-gpus", 1], 1), (3, ["--devices", "0..3"], 2)):
            self.run_sim("good.scn", *files)
            self.run_sim("good.scn", *files, *flags, fault=f"gpus count={gpus}", code=code)
            [node] = self.tool_json("compare", "baseline.json", "node.json", "--fleet", code=1)["nodes"]
            self.assertEqual(
                (node["host"], node["state"]), (socket.gethostname(), "undecided" if gpus else "failed")
            )
            self.assertIn("GPU", node["summary"])
            self.assertEqual(ElementTree.parse(self.folder / "node.xml").getroot().get("errors"), "1")

    def test_a_joined_run_that_a_hang_cuts_short_does_not_exit_0(self) -> None:
        self.write("stuck.scn", "ranks 2\nexpect hang\nrank 0:\n  all_reduce count=1\n")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            env = {"NCCL_COMM_ID": f"127.0.0.1:{probe.getsockname()[1]}"}
        flags = ["--rank", "0..1", "--world-size", 2, "--timeout", "2s", "--json", "r.json"]
        self.run_sim("stuck.scn", "good.scn", *flags, env=env, code=1)
        report = self.load("r.json")
        self.assertEqual((report["partial"], report["summary"]["fail"]), (True, 0))

    def test_a_full_disk_costs_only_the_file_on_it(self) -> None:
        done = self.run_sim("good.scn", "--json", "/dev/full", "--junit", "r.xml", code=2)
        self.assertIn("No space left", done.stderr)
        self.assertEqual(ElementTree.parse(self.folder / "r.xml").getroot().get("errors"), "0")

    def test_a_stopped_run_leaves_its_finished_results_marked_partial(self) -> None:
        self.write("long.scn", "ranks 2\nrank all:\n  sleep 10min\n")
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            with self.subTest(stop.name):
                path = self.folder / f"{stop.name}.json"
                command = [BINARY, "run", "--backend", "sim", "good.scn", "long.scn", "--json", path]
                with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL) as process:
                    deadline = time.monotonic() + 120
                    while time.monotonic() < deadline and not (path.exists() and self.load(path)["results"]):
                        time.sleep(0.02)
                    process.send_signal(stop)
                self.assertTrue(self.load(path)["partial"])
                self.assertEqual(self.load(path)["results"][0]["status"], "pass")
                self.assertIn("partial", self.tool("compare", path, path, code=2).stderr)


class SchemaTest(ReportTest):
    def validate(self, *files: object) -> subprocess.CompletedProcess[str]:
        if (python := validator_python()) is None:
            self.skipTest("python3-jsonschema is not installed")
        command = [python, "-c", VALIDATE, SCHEMA, *files]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def test_real_output_fits_and_each_field_is_described(self) -> None:
        self.run_sim(*SCENARIOS, "--json", "old.json")
        self.run_sim(*SCENARIOS, "--json", "new.json", fault="segfault call=broadcast", code=1)
        self.tool("compare", "old.json", "new.json", "--json", "compare.json", code=1)
        self.tool("compare", "old.json", "new.json", "absent.json", "--json", "fleet.json", code=1)
        self.tool(
            "compare", "--no-baseline", "old.json", "--expect-nodes", "n1", "--json", "peers.json", code=1
        )
        self.run_sim("good.scn", "--nccl", "2.28.3", "--nccl", "2.30.7", "--json", "libraries.json")
        self.run_sim("good.scn", "--json", "no-gpu.json", fault="gpus count=0", code=77)
        self.tool("--list", "p2p/*", "--json", "list.json")
        self.tool("check", "good.scn", "cycle.scn", "--json", "check.json")
        files = [OLD_REPORT, *self.folder.glob("*.json")]
        done = self.validate(*files)
        self.assertEqual(done.returncode, 0, done.stderr)
        used = {key for file in files for key in keys_in(self.load(file))}
        schema = SCHEMA.read_text()
        self.assertEqual({key for key in used if f'"{key}":' not in schema}, set())

    def test_the_output_of_analyze_fits(self) -> None:
        self.tool("analyze", FIXTURES / "evidence/absent-threads", "--json", "analyze.json", code=1)
        done = self.validate("analyze.json")
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_the_schema_refuses_a_hang_without_its_stuck_ranks(self) -> None:
        report = self.load(OLD_REPORT)
        del report["results"][0]["stuck"]
        self.save("bad.json", report)
        self.assertIn("'stuck' is a required property", self.validate("bad.json").stderr)


if __name__ == "__main__":
    unittest.main()
