"""What a run says about its node, and the ways to stop, repeat and show a run."""

import gzip
import os
import pty
import socket
import subprocess
import unittest
from typing import Any
from xml.etree import ElementTree

from harness import BASIC, BINARY
from reporting import OLD_REPORT, ReportTest

QUICK = ("--tag", "quick")


class VerdictTest(ReportTest):
    def report(self, *arguments: object, **options: Any) -> Any:
        self.run_sim(*arguments, "--json", "r.json", **options)
        return self.load("r.json")

    def test_a_healthy_node_passes_and_says_what_was_not_covered(self) -> None:
        verdict = self.report(*QUICK, "--devices", "0,2", fault="gpus count=4")["verdict"]
        self.assertEqual((verdict["state"], verdict["findings"]), ("passed", []))
        self.assertRegex(" ".join(verdict["covered"]), r"GPUs 0,2\..*1 GPU pair.*bus bandwidth")
        self.assertRegex(" ".join(verdict["not_covered"]), r"real GPU.*2 of the node's 4 GPUs.*network")

    def test_failures_on_one_gpu_are_summed_up_and_the_advice_works(self) -> None:
        planted = "corrupt call=broadcast gpu=2"
        verdict = self.report(*QUICK, fault=planted, code=1)["verdict"]
        self.assertEqual(verdict["state"], "failed")
        self.assertRegex(verdict["findings"][0], "^GPU 2 is the only one")
        self.assertEqual(verdict["findings"][1], "platform/collectives: wrong data from broadcast on GPU 2.")
        self.assertRegex(verdict["findings"][2], r"^\d+ cases: wrong data")
        self.assertIn("--devices 0,1,3 ", verdict["next"][-1])
        self.tool("run", "--rerun", "r.json", "--devices", "0,1,3", env={"NCCL_SCENARIOS_SIM_FAULT": planted})

    def test_a_gpu_that_corrupts_any_one_collective_fails_the_node(self) -> None:
        calls = self.report(*QUICK)["verified_collectives"]
        self.assertEqual(len(calls), 10)
        for number, call in enumerate(calls):
            report = self.report(*QUICK, "--fail-fast", fault=f"corrupt call={call} gpu={number % 4}", code=1)
            self.assertEqual(report["verdict"]["state"], "failed", call)

    def test_collectives_that_the_library_lacks_are_named_and_leave_no_doubt(self) -> None:
        verdict = self.report(*QUICK, "--nccl", "2.22.3")["verdict"]
        self.assertEqual(verdict["state"], "passed")
        self.assertIn("lacks: all_to_all, gather, scatter.", " ".join(verdict["not_covered"]))

    def test_a_node_has_its_schedulers_name(self) -> None:
        pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}
        for env, name in (
            ({"SLURMD_NODENAME": "n7"}, "n7"),
            ({"SLURMD_NODENAME": "n7", "NCCL_SCENARIOS_NODE": "mine"}, "mine"),
            (pod | {"NODE_NAME": "gpu017"}, "gpu017"),
            ({"KUBERNETES_SERVICE_HOST": "", "NODE_NAME": "built-in"}, socket.gethostname()),
        ):
            self.run_sim("good.scn", "--json", "%h.json", env=env)
            stack = self.load(f"{name}.json")["stack"]
            self.assertEqual((stack["host"], stack["hostname"]), (name, socket.gethostname()))

    def test_a_fault_on_every_gpu_names_none(self) -> None:
        verdict = self.report(*QUICK, fault="corrupt call=broadcast", code=1)["verdict"]
        self.assertNotIn("GPU", " ".join(verdict["findings"]))

    def test_a_users_own_failure_does_not_fail_the_node(self) -> None:
        self.write("mine.scn", "ranks 2\nrank 0:\n  recv from=1 count=1\n  stream_sync\n")
        verdict = self.report(*BASIC, "mine.scn", code=1)["verdict"]
        self.assertEqual(verdict["state"], "undecided")

    def test_a_small_run_passes_no_node(self) -> None:
        self.assertEqual(self.report("basic/ring")["verdict"]["state"], "undecided")

    def test_a_node_whose_gpus_are_too_full_for_quick_does_not_pass(self) -> None:
        verdict = self.report(*QUICK, fault="memory size=1MiB")["verdict"]
        self.assertRegex(verdict["headline"], "^UNDECIDED.* was skipped: .*memory")

    def test_two_bad_gpus_are_not_taken_for_bad_links(self) -> None:
        report = self.report(
            *QUICK, "--fail-fast", fault="corrupt call=recv gpu=1; corrupt call=recv gpu=2", code=1
        )
        self.assertIn("one of GPUs 1,2", report["verdict"]["findings"][0])

    def test_a_pair_with_no_like_is_not_said_to_be_judged(self) -> None:
        verdict = self.report(*QUICK, "--ranks", 2)["verdict"]
        self.assertIn("speed of 1 GPU pair is normal", " ".join(verdict["not_covered"]))

    def test_a_floor_for_the_bandwidth(self) -> None:
        self.assertEqual(self.report(*QUICK, "--min-busbw", "1e-6")["verdict"]["state"], "passed")
        report = self.report("basic/ring", "--min-busbw", "900 GB/s", code=1)
        self.assertEqual([result["status"] for result in report["results"]], ["pass", "fail"])
        self.assertIn("below the floor of 900 GB/s", report["verdict"]["findings"][0])
        self.assertGreaterEqual(len(report["results"][1]["timings"][0]["host_seconds"]), 9)
        unmeasured = self.report("basic/ring", "--min-busbw", 1, "--max-memory", "1KiB", code=1)
        self.assertEqual(unmeasured["verdict"]["state"], "undecided")
        for wrong in ("0", "-1", "nan", "300Gb/s", "fast"):
            self.assertIn("gigabytes a second", self.run_sim(f"--min-busbw={wrong}", code=2).stderr)

    def test_the_pairs_of_a_slow_gpu_are_named(self) -> None:
        names = (
            "basic/smoke",
            "basic/back-to-back",
            "conformance/mixed-group",
            "basic/decomposed-all-reduce",
        )
        report = self.report(*names, "good.scn", fault="slow call=send gpu=2 time=60ms", code=1)
        first = report["results"][0]
        self.assertEqual(first["name"], "platform/pair-speed")
        self.assertRegex(first["reason"], r"3 pairs .*: 0,2; 1,2; 2,3\. Each includes GPU 2")
        self.assertEqual(len(report["pair_speeds"]), 6)

    def test_fail_fast_stops_after_the_first_failure(self) -> None:
        flags = ("--fail-fast", "--one-at-a-time")
        report = self.report(*QUICK, *flags, fault="corrupt call=broadcast", code=1)
        self.assertEqual((report["summary"]["fail"], report["partial"]), (1, True))
        self.assertIn("--fail-fast", report["stopped_because"])
        self.assertTrue(report["stopped_by_fail_fast"])
        self.assertEqual(report["verdict"]["state"], "failed")
        whole = self.report("good.scn", *flags, fault="corrupt", code=1)
        self.assertEqual((whole["partial"], whole["stopped_by_fail_fast"]), (False, False))


class RerunTest(ReportTest):
    def test_it_runs_the_failures_with_the_flags_of_their_run(self) -> None:
        self.write("sized.scn", "ranks 2..\nparam n=1\nmatrix k=1,2\nrank all:\n  broadcast count=$n*$k\n")
        self.write("other.scn", "ranks 2\nparam m=1\nrank all:\n  all_reduce count=$m\n")
        flags = ("--ranks", 3, "--layout", "processes", "--set", "n=50", "--set", "m=2", "--repeat", 2)
        planted = "corrupt call=broadcast index=70"
        self.run_sim("sized.scn", "other.scn", *flags, "--json", "r.json", fault=planted, code=1)
        again = self.tool_json("run", "--rerun", "r.json", env={"NCCL_SCENARIOS_SIM_FAULT": planted}, code=1)
        failed = [result["name"] for result in self.load("r.json")["results"] if result["status"] == "fail"]
        self.assertIn("sized.scn[k=2]", failed)
        self.assertEqual([result["name"] for result in again["results"]], failed)
        last = again["results"][-1]
        self.assertEqual((last["ranks"], last["layout"], last["runs"]), (3, "processes", {"wrong-data": 2}))
        self.assertEqual(again["skew_seed"], self.load("r.json")["skew_seed"])
        mended = self.tool_json("run", "--rerun", "r.json", "--ranks", 2)
        self.assertEqual((mended["ranks"], mended["verdict"]["state"]), (2, "undecided"))

    def test_a_failed_check_of_the_platform_is_made_again(self) -> None:
        env = {"NCCL_SCENARIOS_SIM_FAULT": "error call=all_reduce"}
        self.run_sim(*QUICK, "--ranks", 2, "--json", "r.json", env=env, code=1)
        again = self.tool_json("run", "--rerun", "r.json", env=env, code=1)
        self.assertEqual([result["name"] for result in again["results"]], ["platform/all-reduce"])

    def test_a_report_with_no_failure_runs_nothing(self) -> None:
        self.run_sim("good.scn", "--json", "r.json")
        self.assertIn("no case failed", self.tool("run", "--rerun", "r.json", code=77).stderr)

    def test_a_report_cannot_choose_a_library_or_a_file_to_write(self) -> None:
        self.run_sim("good.scn", "--json", "r.json", fault="corrupt", code=1)
        flags = {"nccl": ["/tmp/evil.so"], "html": ["planted.html"], "ranks": []}
        self.save("r.json", self.load("r.json") | {"flags": flags})
        self.tool("run", "--rerun", "r.json")
        self.assertFalse((self.folder / "planted.html").exists())


class ConsoleTest(ReportTest):
    def on_terminal(self, *arguments: str) -> str:
        ours, theirs = pty.openpty()
        command = [BINARY, "run", "--backend", "sim", *arguments]
        with (
            subprocess.Popen(command, stdout=theirs, env=os.environ | {"TERM": "xterm"}),
            open(ours, "rb", 0) as screen,
        ):
            os.close(theirs)
            text = b""
            try:
                while block := screen.read(65536):
                    text += block
            except OSError:  # the other end has closed
                pass
        return text.decode()

    def test_only_a_pipe_and_verbose_get_a_line_for_each_case(self) -> None:
        piped = self.run_sim(*QUICK).stdout
        self.assertRegex(
            piped, r"(?s)\nPASS +basic/ring.*Verdict: the simulated node PASSED.*\n\d+ passed, [^\n]*\n$"
        )
        for text in (self.run_sim(*QUICK, "--quiet").stdout, self.on_terminal(*QUICK)):
            self.assertNotIn("PASS ", text)
            self.assertIn("the simulated node PASSED", text)
        self.assertIn("PASS ", self.on_terminal(*QUICK, "--verbose"))

    def test_quiet_explains_each_symptom_once(self) -> None:
        text = self.run_sim(*QUICK, "--quiet", fault="corrupt call=broadcast", code=1).stdout
        failures = text.split("\nFAIL ")[2:]  # the first is a check of the platform
        self.assertGreater(len(failures), 1)
        self.assertEqual(
            ["element" in failure for failure in failures], [True] + [False] * (len(failures) - 1)
        )

    def test_every_format_says_that_observed_needs_no_action(self) -> None:
        text = self.run_sim("risky.scn", "--junit", "r.xml").stdout
        self.assertIn("OBSERVED needs no action", text)
        self.assertIn(
            "needs no action", ElementTree.parse(self.folder / "r.xml").findtext(".//testcase/system-out")
        )


class ReportCommandTest(ReportTest):
    def test_a_saved_report_gives_the_same_text_and_files(self) -> None:
        files = ("--json", "r.json", "--junit", "r.xml", "--html", "r.html")
        live = self.run_sim(
            "good.scn",
            "cycle.scn",
            "timed.scn",
            *files,
            "--one-at-a-time",
            "--ranks",
            2,
            fault="corrupt call=all_gather",
            code=1,
        ).stdout
        (self.folder / "r.json.gz").write_bytes(gzip.compress((self.folder / "r.json").read_bytes()))
        shown = self.tool(
            "report", "r.json.gz", "--junit", "again.xml", "--html", "again.html", code=1
        ).stdout
        self.assertEqual(sorted(shown.splitlines()), sorted(live.splitlines()))
        for name in ("xml", "html"):
            self.assertEqual(
                (self.folder / f"again.{name}").read_text(), (self.folder / f"r.{name}").read_text()
            )

    def test_a_report_of_the_first_release_opens(self) -> None:
        self.assertIn("Verdict:", self.tool("report", OLD_REPORT, code=None).stdout)

    def test_bad_input_is_refused_and_no_report_is_replaced(self) -> None:
        self.run_sim("good.scn", "--json", "r.json")
        self.assertIn(
            "is the report of a run", self.tool("report", "r.json", "--html", "r.json", code=2).stderr
        )
        (self.folder / "cut.json.gz").write_bytes(gzip.compress((self.folder / "r.json").read_bytes())[:-20])
        self.assertIn("cut short", self.tool("report", "cut.json.gz", code=2).stderr)
        (self.folder / "bomb.json.gz").write_bytes(gzip.compress(b" " * (1 << 20)) * 1000)
        self.assertIn("larger than the limit", self.tool("report", "bomb.json.gz", code=2).stderr)


if __name__ == "__main__":
    unittest.main()
