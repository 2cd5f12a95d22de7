"""`reproduce` on sim: the checker shrinks certain hangs, and runs shrink planted platform faults."""

import json
import re
import shutil
import signal
import socket
import subprocess
import unittest

from harness import BINARY, FIXTURES, ToolTest

JOB = """
    # Written on secret-login-node.
    ranks 4
    rank all:
      for layer in 1..6
        all_gather count=$layer*100
        all_reduce count=500 type=float16
      end
      broadcast count=2000
      stream_sync
    """
ABSENT = JOB + "rank 0,1,3:\n      all_reduce count=4096\n"
STALLS = {"NCCL_SCENARIOS_SIM_FAULT": "stall call=broadcast rank=1 unless=NCCL_P2P_DISABLE=1"}


class ReproduceTest(ToolTest):
    def reproduce(self, text: str, *flags: object, code: int = 1, **options: object) -> str:
        self.write("job.scn", text)
        return self.tool("reproduce", "job.scn", "--backend", "sim", *flags, code=code, **options).stdout

    def read(self, name: str) -> str:
        return (self.folder / "repro-job" / name).read_text()

    def steps(self) -> list[str]:
        return re.findall(r"^  (\w+)", self.read("minimal.scn"), re.MULTILINE)

    def test_a_certain_hang_becomes_a_report(self) -> None:
        said = self.reproduce(ABSENT, "--repeat", 2, "--no-switches")
        self.assertIn("hang in 2 of 2 runs", said)
        self.assertRegex(said, r"to 2 ranks and 1 step, keeping ranks (0,2|1,2|2,3|1\.\.2|2\.\.3)")
        self.assertEqual(self.steps(), ["all_reduce"])
        self.assertIn("ncclAllReduce", self.read("repro.cu"))
        self.assertIn("digraph", self.read("waits.dot"))
        self.assertEqual(json.loads(self.read("report.json"))["results"][0]["outcome"], "hang")
        [rerun] = self.tool_json("run", "repro-job/minimal.scn", "--backend", "sim")["results"]
        self.assertEqual((rerun["status"], rerun["outcome"]), ("pass", "hang"))
        issue = self.read("issue.md")
        self.assertRegex(
            issue,
            "(?s)simulator.*rules predict.*# How is this issue impacting you.*Application hang.*# Share Your"
            ".*# Steps to Reproduce.*2 of 2.*# NCCL Version.*# Your platform.*# Error Message",
        )

    def test_stacks_are_taken_while_the_worker_is_stuck(self) -> None:
        if not shutil.which("gdb"):
            self.skipTest("gdb is not installed")
        self.reproduce("ranks 2\nrank 0:\nbarrier", "--repeat", 1, "--no-switches")
        if "ptrace: " in self.read("stacks.txt"):
            self.skipTest("this machine does not let a debugger attach")
        self.assertIn("scn::Rank::", self.read("stacks.txt"))

    def test_a_platform_hang_shrinks_by_runs_and_a_switch_cures_it(self) -> None:
        said = self.reproduce(JOB, "--repeat", 1, "--timeout", "2s", "--budget", "20min", env=STALLS)
        self.assertEqual(self.steps(), ["broadcast"])
        for text in (said, self.read("issue.md")):
            self.assertRegex(text, "NCCL_P2P_DISABLE=1 +completed in 1 of 1")
            self.assertRegex(text, "NCCL_SHM_DISABLE=1 +hang in 1 of 1")
            self.assertRegex(text, "--layout processes +hang in 1 of 1")
        self.assertNotRegex(self.read("issue.md"), "rules predict|did not show again")

    def test_wrong_data_is_pursued_too(self) -> None:
        corrupts = {"NCCL_SCENARIOS_SIM_FAULT": "corrupt call=all_gather"}
        self.reproduce(JOB, "--repeat", 1, "--no-switches", env=corrupts)
        self.assertEqual(self.steps(), ["all_gather"])
        self.assertIn("Data corruption", self.read("issue.md"))
        self.assertIn("does not check data", self.read("no-repro.txt"))

    def test_a_fault_that_does_not_return_is_reported_unshrunk(self) -> None:
        once = {"NCCL_SCENARIOS_SIM_FAULT": "corrupt call=broadcast rank=1 once=struck"}
        said = self.reproduce(JOB, "--repeat", 2, "--no-switches", env=once)
        self.assertIn("wrong-data in 1 of 2 runs, completed in 1 of 2", said)
        self.assertEqual(self.read("minimal.scn"), self.read("original.scn"))
        self.assertIn("did not show again", self.read("issue.md"))

    def test_the_budget_cuts_the_work_but_not_the_report(self) -> None:
        said = self.reproduce(ABSENT, "--repeat", 1000, "--budget", "1ms")
        self.assertRegex(said, "(?s)hang in 1 of 1 run.*ran out of time.*no time left")
        self.assertIn("Application hang", self.read("issue.md"))

    def test_ctrl_c_keeps_what_was_found(self) -> None:
        self.write("job.scn", ABSENT)
        command = [BINARY, "reproduce", "job.scn", "--backend", "sim", "--repeat", "1"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as tool:
            self.assertIn("hang in 1 of 1", tool.stdout.readline())
            tool.send_signal(signal.SIGINT)
            self.assertIn("Stopped early", tool.stdout.read())
        self.assertEqual(tool.returncode, 1)
        self.assertIn("Application hang", self.read("issue.md"))

    def test_masking_covers_every_file(self) -> None:
        host = socket.gethostname()
        settings = {"NCCL_SOCKET_IFNAME": f"{host},10.9.8.7,other-node", "NCCL_PLUGIN_PEERS": f"a\n{host}"}
        self.reproduce(ABSENT, "--repeat", 1, "--no-switches", "--mask", "login,other-node", env=settings)
        self.assertRegex(self.read("issue.md"), r"masked-host-\d,masked-address-\d,masked-host-\d")
        for path in (self.folder / "repro-job").iterdir():
            self.assertNotRegex(
                path.read_text(), rf"\b({re.escape(host)}|10\.9\.8\.7|other-node|secret)\b", path
            )
        self.assertRegex(
            json.loads(self.read("report.json"))["environment"]["NCCL_PLUGIN_PEERS"], "^a\nmasked"
        )

    def test_a_secret_in_the_environment_is_withheld_unasked(self) -> None:
        settings = {"NCCL_PLUGIN_API_TOKEN": "hunter2", "NCCL_IB_PKEY": "0x8001"}
        self.reproduce(ABSENT, "--repeat", 1, "--no-switches", env=settings)
        self.assertIn("NCCL_IB_PKEY: 0x8001\nNCCL_PLUGIN_API_TOKEN: WITHHELD", self.read("issue.md"))
        for path in (self.folder / "repro-job").iterdir():
            self.assertNotIn("hunter2", path.read_text(), path)

    def test_a_secret_is_withheld_from_the_scenario_and_from_what_was_logged(self) -> None:
        fault = "error call=all_reduce rank=1 message=the plugin refused hunter2"
        settings = {"NCCL_PLUGIN_API_TOKEN": "hunter2", "NCCL_SCENARIOS_SIM_FAULT": fault}
        secrets = "env NCCL_A_SECRET=swordfish\nenv NCCL_B_KEY=opensesame ranks=1\n"
        self.reproduce(
            f"ranks 2\n{secrets}rank all:\nall_reduce count=1\n", "--repeat", 1, "--no-switches", env=settings
        )
        self.assertIn("the plugin refused WITHHELD", self.read("diagnosis.txt"))
        for path in (self.folder / "repro-job").iterdir():
            self.assertNotRegex(path.read_text(), "hunter2|swordfish|opensesame", path)
        self.tool("check", "repro-job/original.scn")

    def test_without_a_fault_nothing_is_written(self) -> None:
        self.assertIn("completed in 3 of 3 runs", self.reproduce(JOB, "--repeat", 3, code=0))
        self.assertIn("not run", self.reproduce("requires hardware\n" + JOB, code=77))
        self.assertEqual([path.name for path in self.folder.iterdir()], ["job.scn"])

    def test_earlier_results_are_never_overwritten(self) -> None:
        self.write("repro-job/issue.md", "mine")
        self.reproduce(ABSENT, "--out", "repro-job", code=2)
        self.assertIn("Wrote repro-job-2", self.reproduce(ABSENT, "--budget", "1ms"))
        self.assertEqual(self.read("issue.md"), "mine")

    def test_a_pytorch_hang_shrinks_to_about_ten_lines(self) -> None:
        self.tool("analyze", FIXTURES / "evidence/torch-absent/pickle", "--emit", "emitted.scn", code=1)
        self.reproduce((self.folder / "emitted.scn").read_text(), "--repeat", 1, "--no-switches")
        self.assertLessEqual(len(self.read("minimal.scn").splitlines()), 10)


if __name__ == "__main__":
    unittest.main()
