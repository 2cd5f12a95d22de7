"""How `run` spreads cases over a node's GPUs, and how it repeats them. Everything runs on sim."""

import resource
import unittest
from pathlib import Path
from typing import Any

from runtime_harness import RunTest, fault

PAIR = """
    ranks 2
    matrix count=1,2,3,4,5,6,7,8
    rank all:
      all_reduce count=$count
    """

TIMED = """
    ranks 2
    rank all:
      timer_start t
      all_reduce count=8
      timer_stop t
    """


def names(report: Any) -> list[str]:
    return [result["name"] for result in report["results"]]


class Spreading(RunTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("pair.scn", PAIR)

    def test_small_cases_use_every_gpu_and_are_reported_in_order(self) -> None:
        self.write("timed.scn", TIMED)
        selection = ["pair.scn", "timed.scn", "fine.scn", "--ranks", 8]
        report = self.sim(*selection)
        self.assertEqual(
            names(report), [*(f"pair.scn[count={n}]" for n in range(1, 9)), "timed.scn", "fine.scn"]
        )
        devices = [result["devices"] for result in report["results"]]
        self.assertEqual(devices, [[0, 1], [2, 3], [4, 5], [6, 7]] * 2 + [[0, 1], list(range(8))])
        in_turn = self.sim(*selection, "--one-at-a-time")
        self.assertEqual([result["devices"] for result in in_turn["results"]], devices)

    def test_only_the_chosen_gpus_are_used(self) -> None:
        report = self.sim("pair.scn", "--devices", "1,3,5,7")
        self.assertEqual({tuple(result["devices"]) for result in report["results"]}, {(1, 3), (5, 7)})

    def test_cases_on_separate_gpus_run_at_once_and_an_interrupt_ends_them_all(self) -> None:
        self.write("sleepers.scn", "ranks 2\nmatrix n=1,2,3,4\nrank all:\n sleep 5min\n")
        process = self.start("sleepers.scn", "--ranks", 8)
        self.wait_for(lambda: len(self.working()) == 4)
        process.terminate()
        self.finish(process, -15)
        self.assertTrue(self.saved()["partial"])

    def test_a_bad_gpu_fails_the_small_cases_that_it_runs(self) -> None:
        self.write("gather.scn", PAIR.replace("all_reduce", "all_gather"))
        report = self.sim("gather.scn", "--ranks", 8, env=fault("corrupt call=all_gather gpu=6"), code=1)
        failed = [result["devices"] for result in report["results"] if result["status"] == "fail"]
        self.assertEqual(failed, [list(range(8)), [6, 7], [6, 7]])

    def test_a_worker_opens_its_gpus_side_by_side(self) -> None:
        # The first GPU never opens, so a worker that waited for it would never get to the last.
        faults = fault("hang call=open gpu=0; segfault call=open gpu=3")
        result = self.sim("fine.scn", "--ranks", 4, env=faults, code=1)["results"][0]
        self.assert_ends(result, "fail", "crash")

    def test_every_pair_of_gpus_is_verified(self) -> None:
        self.assertEqual(self.sim("pair.scn", "--ranks", 8)["verified_gpu_pairs"], 28)
        self.assertEqual(self.sim("pair.scn", "--devices", 0)["verified_gpu_pairs"], 0)

    def test_a_gpu_that_corrupts_what_it_receives_is_named(self) -> None:
        report = self.sim("pair.scn", "--ranks", 4, env=fault("corrupt call=recv gpu=2"), code=1)
        self.assertEqual((report["verified_gpu_pairs"], report["summary"]["pass"]), (0, 8))
        self.assertEqual(report["results"][0]["name"], "platform/gpu-pairs")
        self.assertIn("Every pair that fails includes GPU 2", report["results"][0]["reason"])

    def test_faults_of_a_sender_and_its_receiver_do_not_cancel(self) -> None:
        result = self.sim("basic/ring", env=fault("corrupt"), code=1)["results"][0]
        self.assert_ends(result, "fail", "wrong-data")

    def test_a_case_with_too_many_steps_for_these_ranks_is_skipped_alone(self) -> None:
        self.write("wide.scn", "ranks 2..\nrank all:\n repeat 300*(ranks-2)*10000+1\n  barrier\n end\n")
        wide, fine = self.sim("wide.scn", "fine.scn")["results"]
        self.assertEqual((wide["status"], fine["status"]), ("skip", "pass"))
        self.assertIn("8000000 steps", wide["reason"])

    def test_a_worker_may_open_as_many_files_as_the_hard_limit_allows(self) -> None:
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        process = self.start(
            "sleeper.scn", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
        )
        (worker,) = self.wait_for(self.working)
        self.assertRegex(Path(f"/proc/{worker}/limits").read_text(), rf"Max open files +{hard} +{hard}")
        process.terminate()
        self.finish(process, -15)


class Repeating(RunTest):
    ONE_CALL = "ranks 1\nrank all:\n all_reduce count=8\n"

    def fresh_runs(self, text: str, *arguments: object) -> int:
        """Sim spares only the first all-reduce of a process, so the runs that complete had a new worker."""
        self.write("case.scn", text)
        process = self.start("case.scn", *arguments, env=fault("corrupt after=1"))
        process.communicate(timeout=200)
        return int(self.saved()["results"][0]["runs"]["completed"])

    def test_a_correct_case_keeps_its_worker_unless_fresh_ones_are_asked_for(self) -> None:
        self.assertEqual(self.fresh_runs(self.ONE_CALL, "--repeat", 4), 2)
        self.assertEqual(self.fresh_runs(self.ONE_CALL, "--repeat", 4, "--fresh"), 4)

    def test_a_case_that_may_hang_gets_a_new_worker_for_every_run(self) -> None:
        self.assertEqual(self.fresh_runs("expect may-hang\n" + self.ONE_CALL, "--repeat", 4), 4)

    def test_the_report_gives_the_seed_of_the_run_that_failed(self) -> None:
        self.write("case.scn", self.ONE_CALL)
        report = self.sim("case.scn", "--repeat", 4, "--skew-seed", 50, env=fault("corrupt after=2"), code=1)
        self.assertEqual((report["skew_seed"], report["results"][0]["skew_seed"]), (50, 52))

    def test_only_repeats_of_untimed_cases_are_skewed_by_default(self) -> None:
        self.assertIsNone(self.sim("fine.scn")["skew_seed"])
        self.write("timed.scn", TIMED)
        report = self.sim("fine.scn", "timed.scn", "--repeat", 2)
        self.assertEqual([result["skew_seed"] for result in report["results"]], [report["skew_seed"], None])
        self.assertIsInstance(report["skew_seed"], int)

    def test_a_receive_that_gets_another_payload_is_wrong_data(self) -> None:
        crossed, in_order = self.sim("p2p/crossed-messages")["results"]
        self.assert_ends(crossed, "observed", "wrong-data")
        self.assert_ends(in_order, "pass", "completed")


if __name__ == "__main__":
    unittest.main()
