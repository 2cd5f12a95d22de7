"""`run` on sim: outcomes, judging, the watchdog's deadlines, devices and the console."""

import os
import pty
import unittest

from harness import BINARY
from runtime_harness import ABSENT, FINE, RunTest, fault

LONE_SEND = """
    ranks 2
    expect may-hang
    rank all:
      warm_up
    rank 0:
      send to=1 count=1
    """

TWINS = """
    ranks 2
    variant crossed expect hang
    variant fixed expect ok
    rank all:
      warm_up
    rank 1:
      [crossed] barrier
    rank all:
      all_reduce count=16
      stream_sync
    rank 0:
      [crossed] barrier
    """


class Judging(RunTest):
    def test_a_correct_program_passes(self) -> None:
        self.assert_ends(self.one(FINE), "pass", "completed")

    def test_a_hang_names_the_culprit_and_each_stuck_line(self) -> None:
        result = self.one(ABSENT, code=1)
        self.assert_ends(result, "fail", "hang")
        self.assertEqual(result["culprits"], [3])
        self.assertEqual({(at["rank"], at["line"]) for at in result["stuck"]}, {(0, 6), (1, 6), (2, 6)})
        streams = [at for at in result["positions"] if at["kind"] == "stream"]
        self.assertEqual([(at["rank"], at["line"]) for at in streams], [(0, 5), (1, 5), (2, 5)])

    def test_an_expected_hang_passes_and_does_not_poison_the_next_case(self) -> None:
        crossed, fixed = self.sim(self.write("twins.scn", TWINS))["results"]
        self.assert_ends(crossed, "pass", "hang")
        self.assertEqual(crossed["culprits"], [0, 1])
        self.assert_ends(fixed, "pass", "completed")

    def test_completing_fails_a_case_that_must_hang_or_be_refused(self) -> None:
        for verdict in ("hang", "error"):
            result = self.one(FINE.replace("ranks 2..8", f"ranks 2\nexpect {verdict}"), code=1)
            self.assert_ends(result, "fail", "completed")

    def test_a_hang_of_the_platform_does_not_pass_for_the_predicted_one(self) -> None:
        path = self.write("twins.scn", TWINS)
        report = self.sim(path, "--timeout", "300ms", env=fault("stall call=all_reduce"), code=1)
        self.assertEqual([result["status"] for result in report["results"]], ["fail", "fail"])

    def test_a_refusal_passes_only_at_its_own_step(self) -> None:
        text = (
            "ranks 2\nexpect error\nrank all:\n all_reduce count=4\n stream_sync\n broadcast count=4 root=7\n"
        )
        result = self.one(text)
        self.assert_ends(result, "pass", "error")
        self.assertEqual(result["faults"][0]["line"], 6)
        self.assert_ends(self.one(text, env=fault("error call=all_reduce"), code=1), "fail", "error")

    def test_may_hang_excuses_a_hang_and_nothing_else(self) -> None:
        text = FINE.replace("ranks 2..8", "ranks 2\nexpect may-hang")
        self.assert_ends(self.one(text), "observed", "completed")
        self.assert_ends(self.one(text, "--timeout", "1s", env=fault("stall")), "observed", "hang")
        self.assert_ends(self.one(text, env=fault("corrupt"), code=1), "fail", "wrong-data")
        self.assert_ends(self.one(text, env=fault("segfault"), code=1), "fail", "crash")

    def test_a_fault_in_init_fails_even_an_undefined_case(self) -> None:
        text = FINE.replace("ranks 2..8", "ranks 2\nexpect undefined")
        self.assert_ends(self.one(text, env=fault("error call=comm_init"), code=1), "fail", "error")

    def test_a_variable_for_some_ranks_reaches_those_alone(self) -> None:
        text = "ranks 3\nenv NCCL_P2P_DISABLE=1 ranks=1\nrank all:\n all_reduce count=4\n"
        for rank, status in ((1, "pass"), (2, "fail")):
            planted = fault(f"error call=all_reduce rank={rank} unless=NCCL_P2P_DISABLE=1")
            self.assertEqual(self.one(text, env=planted, code=int(status == "fail"))["status"], status)

    def test_a_corrupted_element_is_found(self) -> None:
        result = self.one(FINE, env=fault("corrupt rank=2 index=1023"), code=1)
        self.assert_ends(result, "fail", "wrong-data")
        (found,) = result["faults"]
        self.assertEqual((found["rank"], found["line"], found["element"]["index"]), (2, 3, 1023))
        self.assertFalse(result["intermittent"])

    def test_a_fault_that_a_rerun_does_not_repeat_still_fails(self) -> None:
        result = self.one(FINE, env={"NCCL_SCENARIOS_SIM_FAULT": "corrupt once=struck"}, code=1)
        self.assert_ends(result, "fail", "wrong-data")
        self.assertTrue(result["intermittent"])

    def test_repeats_are_counted(self) -> None:
        result = self.one(FINE, "--repeat", 5, env=fault("corrupt once=struck"), code=1)
        self.assertEqual(result["runs"], {"completed": 4, "wrong-data": 1})

    def test_unread_data_does_not_reach_the_next_case(self) -> None:
        self.write("lone.scn", LONE_SEND)
        self.write("pair.scn", LONE_SEND.replace("expect may-hang", "") + "rank 1:\n recv from=0 count=1\n")
        results = self.sim(
            "pair.scn", "lone.scn", self.write("again.scn", (self.folder / "pair.scn").read_text())
        )
        self.assertEqual([result["status"] for result in results["results"]], ["pass", "observed", "pass"])

    def test_skips_give_their_reason_and_are_no_pass(self) -> None:
        for directive, flags, reason in (
            ("requires hardware", [], "real GPU"),
            ("requires nccl>=9.1", [], "needs NCCL 9.1"),
            ("requires separate-gpus", ["--devices", 0], "GPU per rank"),
            ("requires shared-gpu", [], "share a GPU"),
            ("requires memory>=1TiB", [], "memory"),
            ("", ["--max-memory", "1KiB"], "--max-memory"),
        ):
            result = self.one(f"{directive}\n{FINE}", *flags, code=77)
            self.assert_ends(result, "skip", None)
            self.assertIn(reason, result["reason"])


class Deadlines(RunTest):
    def test_a_certain_deadlock_is_reported_early(self) -> None:
        hang = self.one(ABSENT, "--timeout", "1h", code=1)["hang"]
        self.assertTrue(hang["early_verdict"])

    def test_a_hang_without_a_cause_waits_for_the_timeout_and_blames_no_rank(self) -> None:
        result = self.one(FINE, "--timeout", "1s", env=fault("stall rank=1"), code=1)
        self.assertEqual((result["cause"], result["culprits"]), ("platform", []))
        self.assertFalse(result["hang"]["early_verdict"])
        self.assertGreaterEqual(result["hang"]["quiet_seconds"], 1)

    def test_a_long_sleep_or_kernel_outlasts_the_timeout(self) -> None:
        for step in ("sleep 2s", "kernel 2s"):
            text = f"ranks 2\nrank 1:\n {step}\nrank all:\n all_reduce count=4\n stream_sync\n"
            self.assert_ends(self.one(text, "--timeout", "1s"), "pass", "completed")

    @unittest.skipIf(b"__tsan_init" in BINARY.read_bytes(), "under TSan, sim is slower than any transport")
    def test_a_large_transfer_outlasts_the_timeout(self) -> None:
        text = "ranks 2\nrank all:\n broadcast size=200MiB in_place=yes\n"
        self.assert_ends(
            self.one(text, "--timeout", "1s", env=fault("slow time=1200ms")), "pass", "completed"
        )

    def test_a_slow_rank_is_not_taken_for_an_expected_hang(self) -> None:
        text = FINE.replace("ranks 2..8", "ranks 2\nexpect may-hang")
        result = self.one(text, env=fault("delay call=all_reduce rank=1 time=1500ms"))
        self.assert_ends(result, "observed", "completed")

    def test_the_timeout_counts_time_without_progress(self) -> None:
        text = "ranks 2\nrank all:\n repeat 20\n all_reduce count=4\n end\n"
        self.assert_ends(self.one(text, "--timeout", "1s", env=fault("slow time=100ms")), "pass", "completed")


class Devices(RunTest):
    def test_by_default_every_gpu_gets_a_rank(self) -> None:
        self.assertEqual(self.one(FINE, env=fault("gpus count=6"))["devices"], [0, 1, 2, 3, 4, 5])

    def test_one_gpu_is_shared_by_four_ranks(self) -> None:
        report = self.sim("fine.scn", env=fault("gpus count=1"))
        self.assertEqual((report["results"][0]["devices"], report["shares_gpus"]), ([0, 0, 0, 0], True))

    def test_ranks_that_share_a_gpu_claim_copy_queues_only_if_they_may_copy(self) -> None:
        copies = "ranks 2\nexpect ok\nrank 0:\ncopy_to_device\n"
        # Rank 1 has no copy among its steps, so only a claim can fail there.
        for text, gpus, code in ((copies, 1, 1), (copies, 2, 0), (FINE, 1, 0)):
            result = self.one(text, env=fault(f"gpus count={gpus}; error call=copy rank=1"), code=code)
            self.assertEqual(result["outcome"], "error" if code else "completed")

    def test_the_nodes_setting_does_not_make_communicators_non_blocking(self) -> None:
        inherited = fault("error unless=NCCL_COMM_BLOCKING=-1") | {"NCCL_COMM_BLOCKING": "0"}
        self.assertEqual(self.one(FINE, env=inherited)["outcome"], "completed")

    def test_ranks_really_run_on_the_listed_devices(self) -> None:
        for layout in ("threads", "processes", "single-thread"):
            result = self.one(
                FINE, "--devices", "5,2,7", "--layout", layout, env=fault("corrupt gpu=2"), code=1
            )
            self.assertEqual(result["devices"], [5, 2, 7])
            self.assertEqual([found["rank"] for found in result["faults"]], [1])

    def test_a_missing_gpu_fails_the_node(self) -> None:
        (result,) = self.sim("fine.scn", "--require-gpus", 8, env=fault("gpus count=7"), code=1)["results"]
        self.assertIn("shows 7 GPUs", result["reason"])
        self.sim("fine.scn", "--require-gpus", 7, env=fault("gpus count=7"))
        self.tool("run", "--backend", "sim", "--require-gpus", 1, env=fault("gpus count=0"), code=1)

    def test_no_gpu_is_77_with_a_pointer_to_sim(self) -> None:
        done = self.tool("run", "fine.scn", env={"CUDA_VISIBLE_DEVICES": ""}, code=77)
        self.assertIn("--backend sim", done.stderr)

    def test_bad_flags_are_refused_by_name(self) -> None:
        for flag, value in (
            ("--devices", "0,0"),
            ("--devices", "a"),
            ("--devices", "3"),
            ("--ranks", "0"),
            ("--timeout", "0s"),
            ("--layout", "thread"),
            ("--max-memory", "5"),
            ("--nccl", "libnccl.so"),
            ("--rank", "1"),
            ("--dot", "absent/graph.dot"),
        ):
            done = self.tool(
                "run", "--backend", "sim", "fine.scn", flag, value, env=fault("gpus count=2"), code=2
            )
            self.assertIn(flag, done.stderr)


class Output(RunTest):
    def on_terminal(self, env: dict[str, str]) -> str:
        ours, theirs = pty.openpty()
        process = self.start("fine.scn", stdout=theirs, env={"TERM": "xterm", "NO_COLOR": ""} | env)
        self.finish(process, 0)
        text = os.read(ours, 65536).decode()
        os.close(ours)
        os.close(theirs)
        return text

    def test_piped_output_is_plain_and_labelled(self) -> None:
        text = self.tool(
            "run", "--backend", "sim", "fine.scn", "absent.scn", "--dot", "waits.dot", code=1
        ).stdout
        self.assertNotRegex(text, "[\033\r]")
        self.assertRegex(
            text, r"(?s)^sim backend.*PASS +fine.scn.*HANG  absent.scn   4 ranks.*early verdict.*Fix:"
        )
        self.assertRegex(text, r"1 passed, 1 failed.*on sim")
        self.assertIn("->", (self.folder / "waits.dot").read_text())

    def test_exit_codes_and_counts_need_no_report_file(self) -> None:
        self.write("skipped.scn", "requires hardware" + FINE)
        self.assertIn("1 skipped", self.tool("run", "--backend", "sim", "skipped.scn", code=77).stdout)
        self.assertIn("1 passed", self.tool("run", "--backend", "sim", "skipped.scn", "fine.scn").stdout)

    def test_a_terminal_gets_progress_and_colour(self) -> None:
        self.assertRegex(self.on_terminal({}), r"(?s)\[1/1\] fine.scn.*\033\[32mPASS")
        self.assertNotRegex(self.on_terminal({"NO_COLOR": "1"}), r"\033\[[0-9;]*m")

    def test_timers_report_each_rank(self) -> None:
        text = "ranks 2\nrank all:\ntimer_start loop\nrepeat 4\nall_reduce size=1KiB\nend\ntimer_stop loop\n"
        (timing,) = self.one(text, env=fault("slow time=20ms"))["timings"]
        self.assertEqual((timing["name"], timing["iterations"], timing["bytes"]), ("loop", 4, 1024))
        self.assertEqual(len(timing["rank_gpu_seconds"]), 2)
        self.assertGreaterEqual(timing["host_seconds"][0], 0.02)


class Triage(RunTest):
    def triage(self, planted: str) -> tuple[dict[str, str], str]:
        report = self.sim("--tag", "quick", env=fault(planted), code=1)
        self.assertEqual([result["name"] for result in report["results"]], ["platform/all-reduce"])
        self.assertTrue(report["partial"])
        triage = report["triage"]
        return {tried["change"]: tried["outcome"] for tried in triage["attempts"]}, triage["conclusion"]

    def test_it_finds_the_switch_that_helps(self) -> None:
        tried, conclusion = self.triage("error call=all_reduce unless=NCCL_P2P_DISABLE=1")
        self.assertEqual([change for change in tried if tried[change] == "completed"], ["NCCL_P2P_DISABLE=1"])
        self.assertIn("ACS", conclusion)

    def test_it_finds_the_gpu_at_fault(self) -> None:
        tried, conclusion = self.triage("corrupt gpu=2")
        self.assertEqual((tried["GPUs 0,1"], tried["GPUs 1,2"]), ("completed", "wrong-data"))
        self.assertIn("includes GPU 2", conclusion)


if __name__ == "__main__":
    unittest.main()
