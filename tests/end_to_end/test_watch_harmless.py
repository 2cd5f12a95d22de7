"""A job under `watch` behaves as it does alone."""

import os
import signal
import subprocess
import sys
import unittest

from harness import BINARY, ToolTest
from watching import DLOPEN_JOB, LINKED_JOB, Watched, needs_stand_ins, ranks_of

ALL_DONE = [f"rank {rank} is done" for rank in range(4)]

# It wraps a function of the C library, as profilers do, and finds the next one with RTLD_NEXT.
WRAPPER = """#include <dlfcn.h>
extern "C" int getppid() { return -reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "getppid"))(); }
"""


@needs_stand_ins
class HarmlessTest(ToolTest):
    def test_the_streams_the_arguments_and_the_exit_code_pass_through(self) -> None:
        script = 'cat; printf "%s|" "$@"; echo oops >&2; exit 7'
        done = subprocess.run(
            [BINARY, "watch", "--", "sh", "-c", script, "sh", "--json", "a b", "$HOME", ""],
            input=b"\xff\x00in",
            capture_output=True,
            check=False,
        )
        self.assertEqual(
            (done.returncode, done.stdout, done.stderr), (7, b"\xff\x00in--json|a b|$HOME||", b"oops\n")
        )

    def test_a_signal_reaches_the_job(self) -> None:
        script = "trap 'exit 42' $0; echo ready >&2; while :; do sleep 0.05; done"
        for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
            with self.subTest(number), Watched("--", "sh", "-c", script, int(number)) as job:
                job.wait_for("ready")
                job.process.send_signal(number)
                self.assertEqual(job.finish(), 42)

    def test_watch_dies_of_the_signal_that_killed_the_job(self) -> None:
        with Watched("--", "sh", "-c", "kill -USR2 $$") as job:
            self.assertEqual(job.finish(), -signal.SIGUSR2)

    def test_the_job_outlives_a_watch_that_is_killed(self) -> None:
        command = ranks_of(LINKED_JOB, "idle")
        with Watched("--out", "out", "--", *command) as job:
            job.wait_until(lambda: len(list(job.folder.glob("out/*.rec"))) == 4)
            job.process.kill()
            job.wait_until(lambda: not job.processes())
            self.assertEqual(sorted(job.output.splitlines()), ALL_DONE)

    def test_a_crash_of_watch_leaves_the_job_its_exit_code(self) -> None:
        script = "trap 'echo heard >&2' USR1; echo ready >&2; until [ -e go ]; do sleep 0.05; done; exit 7"
        with Watched("--out", "out", "--", "sh", "-c", script) as job:
            job.wait_for("ready")
            # Once it passes a signal on, `watch` has finished starting the job.
            job.process.send_signal(signal.SIGUSR1)
            job.wait_for("heard")
            job.process.send_signal(signal.SIGSEGV)
            job.wait_for("watch has crashed")
            (job.folder / "go").touch()
            self.assertEqual(job.finish(), 7)

    def test_the_users_own_preloaded_library_keeps_working(self) -> None:
        library = self.folder / "wrapper.so"
        subprocess.run(
            ["g++", "-shared", "-fPIC", self.write("wrapper.cpp", WRAPPER), "-o", library], check=True
        )
        code = "import os; print(os.getppid())"
        # LD_PRELOAD cannot hold a path with a space, as the scratch folder's has.
        env = {"LD_PRELOAD": library.name, "LD_LIBRARY_PATH": str(self.folder)}
        with Watched("--", sys.executable, "-c", code, env=env) as job:
            self.assertEqual((job.finish(), job.output), (0, f"{-job.process.pid}\n"))

    def test_a_process_with_no_nccl_finds_none(self) -> None:
        code = "import ctypes; print(hasattr(ctypes.CDLL(None), 'ncclAllReduce'))"
        with Watched("--", sys.executable, "-c", code) as job:
            self.assertEqual((job.finish(), job.output), (0, "False\n"))
            self.assertIn("the job made no NCCL communicator", job.said)

    def test_a_recorder_that_cannot_work_says_so_once_and_the_job_goes_on(self) -> None:
        faults = {
            "STAND_IN_NCCL=30100": "NCCL version 30100",
            "STAND_IN_CUDA=14000": "CUDA 14",
            "STAND_IN_CANNOT_REGISTER=1": "progress to the recording; cuMemHostRegister_v2 failed",
            "NCCL_SCENARIOS_RECORD=/nowhere": "cannot create /nowhere",
        }
        for setting, cause in faults.items():
            command = ["env", setting, *ranks_of(DLOPEN_JOB, "healthy")]
            with self.subTest(setting), Watched("--kill", "--", *command) as job:
                self.assertEqual((job.finish(), sorted(job.output.splitlines())), (0, ALL_DONE))
                self.assertEqual(job.said.count("the recorder stops in process"), 4, job.said)
                self.assertIn(cause, job.said)

    def test_a_limit_on_file_size_does_not_kill_the_job(self) -> None:
        command = ["sh", "-c", 'ulimit -f 1500; exec "$@"', "sh", LINKED_JOB, "static-nccl", 0]
        with Watched("--", *command) as job:
            self.assertEqual(job.finish(), 0, job.said)
            self.assertIn("the recorder stops in process", job.said)

    def test_an_out_folder_that_goes_away_does_not_stop_the_job(self) -> None:
        with Watched("--out", "out", "--", *ranks_of(LINKED_JOB, "idle")) as job:
            job.wait_until(lambda: len(list(job.folder.glob("out/*.rec"))) == 4)
            os.rename(job.folder / "out", job.folder / "moved")
            self.assertEqual((job.finish(), sorted(job.output.splitlines())), (0, ALL_DONE))
            self.assertIn("the job goes on", job.said)

    def test_a_static_nccl_is_reported_as_unseen(self) -> None:
        with Watched("--json", "o.json", "--", LINKED_JOB, "static-nccl", 0) as job:
            self.assertEqual(job.finish(), 0)
            self.assertIn("linked statically", job.said)
            self.assertEqual(job.read_json("o.json")["verdict"], "insufficient-evidence")

    def test_bad_arguments_start_no_job(self) -> None:
        self.write("file", "")
        for flags, cause in [
            (["--out", "file/sub"], "cannot make the folder"),
            (["--timeout", "soon"], "--timeout"),
            (["--json", "-"], "standard output belongs to the job"),
            (["--json", "nowhere/o.json"], "nowhere"),
        ]:
            with self.subTest(flags):
                self.assertIn(cause, self.tool("watch", *flags, "--", "touch", "ran", code=2).stderr)
                self.assertFalse((self.folder / "ran").exists())
        self.assertIn("no-such-program", self.tool("watch", "--", "no-such-program", code=2).stderr)


if __name__ == "__main__":
    unittest.main()
