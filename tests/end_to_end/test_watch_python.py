"""`watch` explains the hangs of a Python job in the user's words and lines."""

import contextlib
import os
import shutil
import signal
import sys
import time
import unittest
from collections.abc import Iterator
from typing import Any

from harness import ToolTest
from recording_file import (
    ALL_REDUCE,
    DEVICE_SYNC,
    NONE,
    SEQUENCES,
    RecordingFile,
)
from watching import (
    ALL_DONE,
    ON_FAKE_TORCH,
    PYTHON_JOBS,
    Watched,
    needs_stand_ins,
    python_line,
    python_ranks,
    with_own_mounts,
)

FILES = ["--out", "out", "--json", "o.json"]
STOP = python_line("stops <b>here</b>")
LIKE_TORCHRUN = {"END_ALL_AT_FAILURE": "1"}

# Runs its arguments under a seccomp filter that denies process_vm_readv, as older container runtimes do.
WITHOUT_READING = """
import ctypes, os, struct, sys
call = {"x86_64": 310, "aarch64": 270}[os.uname().machine]
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, call), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, word(1), word(0), word(0), word(0)) == 0
assert prctl(22, word(2), struct.pack("HP", len(rules), ctypes.addressof(program))) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


def has_exit_status_of_any_process() -> bool:
    return tuple(map(int, os.uname().release.split("-")[0].split(".")[:2])) >= (6, 15)


def parting_of(report: Any) -> list[str]:
    """The first calls that differ: the peers', and the named rank's."""
    row = next(row for row in report["paths"]["rows"] if row["part"] != "together")
    return [row[side]["text"].removesuffix("  (waits)") for side in ("peers", "named")]


@needs_stand_ins
class PythonJobTest(ToolTest):
    @contextlib.contextmanager
    def hung(
        self, mistake: str, *flags: str, timeout: str = "2s", **options: Any
    ) -> Iterator[tuple[Watched, Any]]:
        """The job after `watch` has ended it, and its report. `analyze` must give the same answer."""
        options["env"] = ON_FAKE_TORCH | options.get("env", {})
        with Watched(
            *FILES, "--timeout", timeout, "--kill", *flags, "--", *python_ranks(mistake), **options
        ) as job:
            self.assertNotEqual(job.finish(), 0, job.said)
            report, saved = job.read_json("o.json"), self.tool_json("analyze", job.folder / "out", code=None)
            for field in ("verdict", "culprits", "suspects"):
                self.assertEqual(saved[field], report[field], f"{job.said}\n{saved['explanation']}")
            yield job, report

    def assert_silent(self, mistake: str, *flags: str) -> None:
        with Watched(
            "--timeout", "2s", "--kill", *flags, "--", *python_ranks(mistake), env=ON_FAKE_TORCH
        ) as job:
            self.assertEqual((job.finish(), job.said, sorted(job.output.splitlines())), (0, "", ALL_DONE))


class LinesTest(PythonJobTest):
    def test_a_rank_that_stops_is_shown_at_its_line_with_that_lines_text(self) -> None:
        with self.hung("stops") as (job, report):
            self.assertIn(f"for rank 2, which is in its own code at {STOP}.", job.said)
            self.assertIn(
                f"now backward at {python_line('backward')} (waits) its own code at {STOP}", job.said
            )
            self.assertIn(f"{STOP} in stop time.sleep(seconds)", job.said)
            odd, usual = report["stacks"][:2]
            self.assertEqual((odd["ranks"], usual["ranks"]), ([2], [0, 1, 3]))
            place = report["sites"][odd["site"]]["place"]
            self.assertEqual(place, str(PYTHON_JOBS / STOP))
            self.assertEqual(report["sources"][place], "time.sleep(seconds)  # stops <b>here</b>")
            self.assertIn(STOP, self.tool("analyze", job.folder / "out", code=1).stdout)

    def test_a_call_of_an_autograd_thread_belongs_to_its_backward(self) -> None:
        with self.hung("skips-backward") as (job, report):
            self.assertEqual((report["verdict"], report["culprits"]), ("mismatch", [2]))
            self.assertEqual(
                parting_of(report),
                [f"backward at {python_line('backward')}", f"all_reduce at {python_line('loss')}"],
            )
            self.assertRegex(
                report["explanation"].splitlines()[0], f"^Rank 2 .*backward at {python_line('backward')}"
            )
            self.assertNotIn("same arguments", job.said)

    def test_under_a_trainer_the_librarys_frame_tells_calls_apart(self) -> None:
        trainer = "site-packages/transformers/trainer.py"
        with self.hung("logs-alone-in-trainer") as (_, report):
            calls = [
                f"all_reduce at {python_line('trainer')}, in {python_line(line, trainer)}"
                for line in ("the gradients", "the loss")
            ]
            self.assertEqual(parting_of(report), calls)

    def test_a_replay_has_its_own_line_and_that_of_its_capture(self) -> None:
        with self.hung("replays-too-few") as (job, _):
            self.assertIn(
                f"all_reduce at {python_line('replay')}, captured at {python_line('capture')}", job.said
            )

    def test_a_rank_stands_where_the_thread_that_makes_its_calls_does(self) -> None:
        with self.hung("serves-on-thread") as (job, _):
            self.assertIn(f"rank 2, which is in its own code at {STOP}", job.said)

    def test_generated_code_leaves_room_for_the_users_lines(self) -> None:
        with self.hung("generates-code") as (job, _):
            self.assertIn(f"now all_reduce at {python_line('after generated code')}", job.said)

    def test_a_stuck_worker_of_a_data_loader_is_shown(self) -> None:
        with self.hung("loader-hangs") as (job, report):
            self.assertIn(f"rank 2, which is in DataLoader at {python_line('loader')}", job.said)
            self.assertIn(f"holds that worker at {STOP}", report["fix"])
            (child,) = (stack for stack in report["stacks"] if stack["role"] == "child")
            self.assertEqual(
                [frame["function"] for frame in report["sites"][child["site"]]["frames"] if frame["user"]],
                ["stop"],
            )

    def test_where_reading_is_denied_the_recorded_stacks_are_shown(self) -> None:
        with self.hung("stops", before=[sys.executable, "-c", WITHOUT_READING]) as (job, report):
            self.assertEqual(report["culprits"], [2])
            self.assertIn("does not let `watch` read its memory (Operation not permitted)", job.said)
            self.assertRegex(job.said, f"rank 2, when last recorded, in all_reduce {python_line('loss')}")

    def test_a_file_that_has_changed_since_is_not_quoted(self) -> None:
        script = shutil.copy(PYTHON_JOBS / "job.py", self.folder / "job.py")
        script.write_bytes(b"\xef\xbb\xbf" + script.read_bytes().replace(b"\n", b"\r\n"))
        command = [script if word == PYTHON_JOBS / "job.py" else word for word in python_ranks("stops")]
        with Watched(
            "--out", self.folder / "out", "--timeout", "1s", "--kill", "--", *command, env=ON_FAKE_TORCH
        ) as job:
            job.finish()
        self.assertIn("# stops <b>here</b>\n", self.tool("analyze", "out", code=1).stdout)
        script.write_text("\n" + script.read_text())
        self.assertEqual(self.tool_json("analyze", "out", code=1)["sources"], {})

    def test_a_saved_recording_keeps_two_thousand_calls_with_threads_times_and_stacks(self) -> None:
        with self.hung("stops-late") as (job, _):
            files = [RecordingFile(path) for path in job.folder.glob("out/*.rec")]
        digests = {}
        for file in files:
            calls = [record for record in file.records if record.kind == ALL_REDUCE]
            self.assertGreaterEqual(len(calls), 2000)
            self.assertEqual([call.turn for call in calls], list(range(calls[0].turn, calls[-1].turn + 1)))
            self.assertTrue(all(record.time > 0 and record.thread != NONE for record in file.records))
            # A call of autograd's belongs to the thread in `backward`.
            self.assertEqual(len({call.thread for call in calls}), 1)
            syncs = {record.stack for record in file.records if record.kind == DEVICE_SYNC}
            self.assertEqual({file.stack(stack)[0][0] for stack in syncs}, {"step"})
            ((total, digest),) = file.table(SEQUENCES, "<Q8xQ")
            digests.setdefault(total, set()).add(digest)
        # Rank 2 has made fewer calls.
        self.assertEqual([len(alike) for alike in digests.values()], [1, 1])
        self.assertEqual(len(set.union(*digests.values())), 2)


class HostWaitTest(PythonJobTest):
    def test_ranks_in_a_barrier_wait_for_one_that_is_elsewhere(self) -> None:
        with self.hung("misses-barrier") as (job, report):
            self.assertEqual((report["verdict"], report["culprits"]), ("absent-rank", [2]))
            self.assertIn(
                f"in barrier at {python_line('barrier')} for rank 2, which is in its own code at {STOP}",
                job.said,
            )

    def test_a_rank_that_never_starts_is_named_before_any_communicator_exists(self) -> None:
        with self.hung("never-starts") as (job, report):
            self.assertEqual((report["verdict"], report["culprits"]), ("stuck-in-init", [2]))
            self.assertIn(f"init_process_group at {python_line('init')} for rank 2", job.said)

    def test_a_rank_that_is_alone_in_a_barrier_is_only_a_suspect(self) -> None:
        with self.hung("calls-barrier-alone") as (_, report):
            self.assertEqual((report["culprits"], report["suspects"]), ([], [2]))

    def test_two_nodes_agree_on_a_wait_on_the_host(self) -> None:
        for mistake in ("never-starts", "misses-barrier"):
            folder = self.folder / mistake
            folder.mkdir()
            flags = [
                "--out",
                folder / "out",
                "--timeout",
                "4s",
                "--kill",
                "--json",
                "o.json",
                "--",
                "env",
                "-C",
                folder,
            ]
            env = ON_FAKE_TORCH | {"WORLD_SIZE": "4", "NCCL_COMM_ID": f"127.0.0.1:{os.getpid()}"}
            with (
                self.subTest(mistake),
                Watched(*flags, *python_ranks(mistake, "0 1 3"), env=env) as first,
                Watched(*flags, *python_ranks(mistake, "2"), env=env) as second,
            ):
                for node in (first, second):
                    self.assertEqual(
                        (node.finish(), node.read_json("o.json")["culprits"]), (1, [2]), node.said
                    )
                self.assertIn(STOP, first.said)

    def test_a_loop_that_is_always_found_in_its_barrier_is_no_hang(self) -> None:
        self.assert_silent("lags-in-barriers")
        self.assert_silent("lags-in-new-groups")

    def test_a_thread_that_listens_in_a_barrier_beside_other_work_is_no_hang(self) -> None:
        self.assert_silent("listens-in-barrier")

    def test_the_time_for_which_the_job_is_suspended_does_not_count(self) -> None:
        with Watched(
            "--timeout", "3s", "--kill", "--", *python_ranks("starts-late"), env=ON_FAKE_TORCH
        ) as job:
            job.wait_until(lambda: job.output.count("ready") == 4)
            time.sleep(0.5)
            job.signal_all(signal.SIGSTOP)
            time.sleep(4)
            job.signal_all(signal.SIGCONT)
            self.assertEqual((job.finish(), job.said), (0, ""))

    def test_a_wrapper_does_not_hide_its_rank(self) -> None:
        launch, ranks, *rank = python_ranks("never-starts")
        wrapper = [sys.executable, "-c", "import gpu, subprocess, sys; subprocess.run(sys.argv[1:])"]
        with Watched(
            "--timeout", "2s", "--kill", "--", launch, ranks, *wrapper, *rank, env=ON_FAKE_TORCH
        ) as job:
            self.assertEqual(job.finish(), 1)
            self.assertRegex(job.said, f"culprit: rank 2 .* a child of rank 2 .process \\d+. {STOP}")

    def test_another_wait_on_the_host_is_no_hang_by_itself(self) -> None:
        self.assert_silent("idles-on-host")

    def test_a_report_on_a_barrier_is_withdrawn(self) -> None:
        with Watched(
            *FILES, "--timeout", "2s", "--", *python_ranks("is-late-for-barrier"), env=ON_FAKE_TORCH
        ) as job:
            self.assertEqual((job.finish(), job.read_json("o.json")["verdict"]), (0, "no-fault"))
            self.assertRegex(job.said, f"culprit: rank 2.*add --idle-at {STOP}$")

    def test_a_python_job_without_nccl_leaves_no_file(self) -> None:
        command = ["env", "RANK=0", "WORLD_SIZE=2", sys.executable, "-c", "import time; time.sleep(2)"]
        with Watched("--out", "out", "--timeout", "1s", "--kill", "--", *command) as job:
            self.assertEqual((job.finish(), list((job.folder / "out").iterdir())), (0, []))


class MeantWaitTest(PythonJobTest):
    def test_a_withdrawn_report_prints_the_flag_that_prevents_it(self) -> None:
        with Watched("--timeout", "2s", "--", *python_ranks("idles-in-nccl"), env=ON_FAKE_TORCH) as job:
            self.assertEqual(job.finish(), 0)
            flag = job.said.split("if that wait is meant, add ")[1].split()
        self.assertEqual(flag, ["--idle-at", STOP])
        self.assert_silent("idles-in-nccl", *flag)

    def test_the_line_may_be_that_of_the_ranks_that_wait(self) -> None:
        self.assert_silent("idles-in-nccl", "--idle-at", f"./python/{python_line('awaits a request')}")

    def test_a_hang_elsewhere_is_still_reported(self) -> None:
        with self.hung("idles-and-then-hangs", "--idle-at", STOP) as (_, report):
            self.assertEqual(report["culprits"], [1])

    def test_a_part_of_a_files_name_does_not_match(self) -> None:
        with self.hung("stops", "--idle-at", STOP[1:]) as (_, report):
            self.assertEqual(report["culprits"], [2])

    def test_a_value_that_is_no_line_is_refused(self) -> None:
        for value in ("job.py", "job.py:", ":7", "job.py:0", "job.py:7x", "job.py:99999999999"):
            said = self.tool("watch", "--idle-at", value, "--", "true", code=2).stderr
            self.assertIn(f"--idle-at: '{value}' is not a file and a line", said)


class FailureTest(PythonJobTest):
    def test_an_exception_that_a_clean_up_hides_is_shown(self) -> None:
        with self.hung("raises") as (job, _):
            self.assertIn(
                f"Rank 2 is handling the KeyError that was raised at {python_line('raises')}.", job.said
            )
        with self.hung("raises-and-exits") as (job, report):
            self.assertIn("has ended with exit code 1", job.said)
            self.assertIn(f"Mend the KeyError at {python_line('raises too')}.", report["fix"])

    @unittest.skipUnless(has_exit_status_of_any_process(), "the shell collects its children at once")
    def test_a_rank_that_dies_before_its_first_call_has_its_exit_code(self) -> None:
        # It dies late in its peers' wait. The saved recordings must still show that it went first.
        with self.hung("dies-at-start", timeout="6s") as (job, _):
            saved = self.tool_json("analyze", job.folder / "out", code=None)
            for text in (job.said, saved["explanation"]):
                self.assertIn("rank 2, which has ended with exit code 7", text)

    def test_an_error_that_a_rank_survives_does_not_outrank_anothers_exit(self) -> None:
        with self.hung("raises-after-survived-error", env=LIKE_TORCHRUN) as (_, report):
            self.assertEqual((report["culprits"], report["suspects"]), ([], [0]))

    def test_a_mended_job_is_not_blamed_for_its_earlier_hang(self) -> None:
        flags = ["--timeout", "2s", "--out", self.folder / "out", "--"]
        with Watched(*flags, *python_ranks("skips-backward"), env=ON_FAKE_TORCH) as job:
            job.wait_for("the job is still running")
        self.assertEqual(self.tool_json("analyze", "out", code=1)["culprits"], [2])
        with Watched("--out", self.folder / "out", "--", *python_ranks("step"), env=ON_FAKE_TORCH) as job:
            self.assertEqual(job.finish(), 0, job.said)
        self.assertEqual(self.tool_json("analyze", "out")["verdict"], "no-fault")

    def test_a_rank_that_exits_normally_has_its_exit_code(self) -> None:
        with self.hung("exits") as (job, _):
            self.assertIn("rank 2, which has ended with exit code 0.", job.said)

    @unittest.skipUnless(has_exit_status_of_any_process(), "the shell collects its children at once")
    def test_a_killed_rank_has_its_signal(self) -> None:
        with self.hung("is-killed", env=LIKE_TORCHRUN) as (job, _):
            self.assertIn("Rank 2 has ended by signal 9 (Killed).", job.said)

    def test_a_rank_that_the_kernel_killed_for_memory_is_told_apart(self) -> None:
        counters = self.write("vmstat", "oom_kill 7\n")
        before = with_own_mounts('mount --bind "$VMSTAT" /proc/vmstat')
        # This parent never collects the rank, so any kernel shows its status.
        slow_parent = ["bash", "-c", '"$@" & exec sleep 3600', "bash"]
        launch, ranks, *rank = python_ranks("is-killed")
        env = ON_FAKE_TORCH | {"VMSTAT": str(counters)}
        with Watched(
            "--timeout", "2s", "--kill", "--", launch, ranks, *slow_parent, *rank, env=env, before=before
        ) as job:
            self.assertEqual(job.finish(), 1)
            self.assertIn("by signal 9 (Killed) from the kernel's out-of-memory killer", job.said)
            self.assertIn("Fix: Give the job more host memory", job.said)

    def test_an_error_of_nccls_is_the_cause_of_the_wait_that_follows(self) -> None:
        with self.hung("passes-bad-root") as (job, report):
            self.assertEqual((report["verdict"], report["culprits"]), ("error", [2]))
            self.assertIn(
                f"{python_line('bad root')}, in passes_bad_root: ncclBcast failed with code 5: ", job.said
            )
            self.assertRegex(report["explanation"], "code 5: .*99")

    def test_the_recorder_goes_on_after_an_error_that_the_job_survives(self) -> None:
        with self.hung("survives-bad-root") as (job, report):
            self.assertEqual((report["verdict"], report["culprits"]), ("absent-rank", [0]))
            self.assertRegex(
                job.said,
                f"On rank 2, at \\S+{python_line('survived')}, in survives_bad_root, ncclBcast failed",
            )


if __name__ == "__main__":
    unittest.main()
