"""`watch` on jobs that crash, restart, are killed, or keep a heartbeat going."""

import shlex
import signal
import time
import unittest
from typing import Any

from harness import ToolTest
from watching import ALL_DONE, LINKED_JOB, Watched, needs_stand_ins, ranks_of

LIKE_TORCHRUN = {"END_ALL_AT_FAILURE": "1"}
TWO_ATTEMPTS = ["bash", "-c", 'ATTEMPT=0 "$@" || { sleep 0.3; ATTEMPT=1 "$@"; }', "bash"]
FILES = ["--out", "out", "--json", "o.json"]


@needs_stand_ins
class EndingTest(ToolTest):
    def assert_answer(self, job: Watched, verdict: str, culprits: list[int]) -> Any:
        """The saved recordings must give the same answer as `watch`."""
        saved = self.tool_json("analyze", job.folder / "out", code=1 if culprits else 0)
        for report in (job.read_json("o.json"), saved):
            answer = (report["verdict"], report["culprits"], report["suspects"])
            self.assertEqual(answer, (verdict, culprits, []), report["explanation"])
        return saved

    def test_a_rank_that_dies_first_is_named_before_any_timeout(self) -> None:
        with Watched(*FILES, "--", *ranks_of(LINKED_JOB, "dies-later"), env=LIKE_TORCHRUN) as job:
            self.assertEqual(job.finish(), 3)
            self.assertIn("culprit: rank 2 Rank 2 exited before the others", job.said)
            self.assert_answer(job, "absent-rank", [2])

    def test_a_rank_that_gives_up_its_wait_is_not_the_cause(self) -> None:
        with Watched(*FILES, "--", *ranks_of(LINKED_JOB, "victim-times-out"), env=LIKE_TORCHRUN) as job:
            self.assertEqual(job.finish(), 3)
            self.assert_answer(job, "absent-rank", [2])

    def test_a_rank_that_dies_while_nobody_waits_is_a_suspect(self) -> None:
        with Watched(*FILES, "--", *ranks_of(LINKED_JOB, "dies-between-calls"), env=LIKE_TORCHRUN) as job:
            self.assertEqual((job.finish(), job.said), (3, ""))
            report = job.read_json("o.json")
            self.assertEqual((report["verdict"], report["suspects"]), ("insufficient-evidence", [2]))

    def test_another_job_of_a_script_does_not_hide_a_crash(self) -> None:
        crash, clean_up = ranks_of(LINKED_JOB, "dies-later"), ranks_of(LINKED_JOB, "healthy", ranks="0 1")
        script = (
            f"{shlex.join(map(str, crash))}; sleep 0.3; WORLD_SIZE=2 {shlex.join(map(str, clean_up))}; exit 3"
        )
        with Watched(*FILES, "--", "bash", "-c", script, env=LIKE_TORCHRUN) as job:
            self.assertEqual(job.finish(), 3)
            self.assert_answer(job, "absent-rank", [2])

    def test_a_crash_that_a_restart_mends_is_no_fault(self) -> None:
        command = [*TWO_ATTEMPTS, *ranks_of(LINKED_JOB, "dies-in-first-attempt")]
        with Watched(*FILES, "--", *command, env=LIKE_TORCHRUN) as job:
            self.assertEqual((job.finish(), job.said, sorted(job.output.splitlines())), (0, "", ALL_DONE))
            notes = self.assert_answer(job, "no-fault", [])["coverage"]["notes"]
            self.assertIn("That attempt was restarted", " ".join(notes))

    def test_the_answer_is_about_the_latest_attempt(self) -> None:
        command = [*TWO_ATTEMPTS, *ranks_of(LINKED_JOB, "stops-after-restart")]
        with Watched(*FILES, "--timeout", "2s", "--kill-ranks", "--", *command, env=LIKE_TORCHRUN) as job:
            self.assertNotEqual(job.finish(), 0)
            self.assertEqual(job.said.count("culprit: "), 1, job.said)
            self.assert_answer(job, "absent-rank", [2])

    def test_a_job_that_is_killed_while_it_trains_has_no_culprit(self) -> None:
        for _ in range(3):
            with Watched(*FILES, "--", *ranks_of(LINKED_JOB, "trains-for-ever")) as job:
                job.wait_until(lambda: job.output.count("is training") == 4)
                job.signal_all(signal.SIGTERM)
                job.finish()
                self.assertEqual((job.said, job.read_json("o.json")["culprits"]), ("", []))

    def test_a_job_that_is_killed_outside_nccl_is_not_called_faultless(self) -> None:
        with Watched(*FILES, "--", *ranks_of(LINKED_JOB, "all-stop")) as job:
            job.wait_until(lambda: job.output.count("has stopped") == 4)
            time.sleep(3)  # longer than a process may take to exit
            job.signal_all(signal.SIGTERM)
            job.finish()
            report = self.assert_answer(job, "insufficient-evidence", [])
            self.assertIn("not seen to finish or to go on", report["explanation"])

    def test_a_heartbeat_does_not_hide_a_hang(self) -> None:
        command = ranks_of(LINKED_JOB, "stops-beside-heartbeat")
        with Watched(*FILES, "--timeout", "2s", "--", *command) as job:
            job.wait_for("the recordings are in")
            time.sleep(1)  # several more beats
            self.assertNotIn("resumed", job.said)
            self.assertIn("count as a heartbeat", job.said)
            self.assert_answer(job, "absent-rank", [2])

    def test_a_call_that_waits_beside_training_is_no_hang(self) -> None:
        for work in ("training", "trainers", "kernels"):
            command = ranks_of(LINKED_JOB, f"listens-beside-{work}")
            with self.subTest(work), Watched("--timeout", "1s", "--kill", "--", *command) as job:
                self.assertEqual((job.finish(), job.said, sorted(job.output.splitlines())), (0, "", ALL_DONE))

    def test_ranks_behind_a_collective_of_their_own_are_not_blamed(self) -> None:
        command = ranks_of(LINKED_JOB, "skips-own-collective")
        with Watched("--timeout", "1s", "--kill", "--", *command) as job:
            job.finish()
            self.assertIn("ABSENT-RANK no culprit; suspect: rank 2", job.said)


if __name__ == "__main__":
    unittest.main()
