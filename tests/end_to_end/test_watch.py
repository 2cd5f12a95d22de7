"""`watch` explains the mistakes of a small training job, which runs on the stand-in libraries."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from harness import MPIRUN, ROOT, ToolTest
from runtime_harness import fault
from watching import DLOPEN_JOB, LINKED_JOB, STAND_IN, Watched, needs_stand_ins, ranks_of


class Mistake(NamedTuple):
    name: str
    verdict: str
    culprits: list[int]
    words: str
    certain: bool = False  # it is reported with no wait for the timeout


# Rank 2 makes each of them.
MISTAKES = [
    Mistake("stuck-loader", "absent-rank", [2], "in its own code"),
    Mistake("stops-late", "absent-rank", [2], "in its own code"),  # after the ring has wrapped
    Mistake("stops-after-churn", "absent-rank", [2], "Ranks 0,1,3 have waited"),
    Mistake("stops-after-recovery", "absent-rank", [2], "in its own code"),
    Mistake("stops-after-many-streams", "absent-rank", [2], "in its own code"),
    Mistake("stops-after-reset", "absent-rank", [2], "in its own code"),
    Mistake("dies", "absent-rank", [2], "has ended"),
    Mistake("reuses-split-handle", "absent-rank", [2], "Rank 3 has waited"),
    Mistake("never-connects", "stuck-in-init", [2], "in its own code"),
    Mistake("skips-graph-replay", "absent-rank", [2], "in its own code"),
    Mistake("skips-window", "absent-rank", [2], "in its own code"),
    Mistake("stops-after-growth", "absent-rank", [2], "in its own code"),
    Mistake("stops-after-nonblocking-init", "absent-rank", [2], "last NCCL call was comm_init"),
    Mistake("stops-after-nonblocking-splits", "absent-rank", [2], "on ranks 2,3"),
    Mistake("stops-before-first-put", "absent-rank", [2], "first one-sided call"),
    Mistake("skips-signal", "absent-rank", [2], "wait_signal from rank 2"),
    Mistake("puts-too-few", "absent-rank", [2], "wait_signal for 2 signals from rank 2"),
    Mistake("endless-kernel", "absent-rank", [2], "spin"),
    Mistake("runs-ahead", "absent-rank", [2], "in its own code"),
    Mistake("skips-backward", "mismatch", [2], "count=4096"),
    Mistake("evaluates-alone", "mismatch", [2], "broadcast"),
    Mistake("wrong-root", "mismatch", [2], "root=1"),
    Mistake("no-root", "mismatch", [2], "root=0", certain=True),
    Mistake("pipeline-receives-first", "cycle", [2], "recv", certain=True),
]


MPI_JOB = """
    #include <mpi.h>
    #include <nccl.h>
    #include <unistd.h>
    int main(int words, char**) {
      int rank;
      ncclUniqueId id;
      ncclComm_t comm;
      float* data;
      MPI_Init(nullptr, nullptr);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      if (words > 1) rank == 1 ? pause() : MPI_Barrier(MPI_COMM_WORLD);
      if (rank == 0) ncclGetUniqueId(&id);
      MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
      ncclCommInitRank(&comm, 3, id, rank);
      cudaMalloc(&data, 64);
      if (rank != 1) ncclAllReduce(data, data, 8, ncclFloat32, ncclSum, comm, nullptr);
      cudaDeviceSynchronize();
      MPI_Barrier(MPI_COMM_WORLD);
    }
"""


def line_of(comment: str) -> str:
    lines = (ROOT / "tests/stand_in/job.cpp").read_text().splitlines()
    return f"job.cpp:{next(number for number, line in enumerate(lines, 1) if line.endswith(comment))}"


@needs_stand_ins
class WatchTest(ToolTest):
    def analyze(self, job: Watched, code: int = 1) -> Any:
        return self.tool_json("analyze", job.folder / "out", code=code)

    def check_mistake(self, mistake: Mistake, program: object) -> None:
        timeout = "1h" if mistake.certain else "1s"
        command = ranks_of(program, mistake.name)
        with Watched("--out", "out", "--timeout", timeout, "--", *command) as job:
            job.wait_for("the recordings are in")
            self.assertIn(mistake.words, job.said)
            self.assertIn(",".join(map(str, mistake.culprits)), job.said.split("culprit")[1][:12])
            live = self.analyze(job)
            self.assertIsNone(job.process.poll(), "only --kill ends the job")
            job.signal_all(signal.SIGKILL)
            job.finish()
            for report in (live, self.analyze(job)):
                self.assertEqual((report["verdict"], report["culprits"]), mistake[1:3], job.said)
                self.assertEqual(report["coverage"]["kind"], "recording")

    def test_each_mistake_names_its_rank_live_and_after_sigkill(self) -> None:
        with ThreadPoolExecutor(3) as pool:
            checks = {
                (mistake.name, program.name): pool.submit(self.check_mistake, mistake, program)
                for mistake in MISTAKES
                for program in (LINKED_JOB, DLOPEN_JOB)
            }
        for case, check in checks.items():
            with self.subTest(case):
                check.result()

    def test_a_job_that_makes_progress_or_idles_gets_no_report(self) -> None:
        # Where a rank waits for another, it does so for less than the timeout.
        timeouts = {
            "slow-checkpoint": "1m",
            "slow-kernel": "1m",
            "healthy": "1m",
            "forks": "1m",
            "sends-from-new-thread": "1m",
            "exchanges": "1m",
            "idle": "1s",
            "idle-after-nonblocking-init": "1s",
            "idle-after-nonblocking-splits": "1s",
        }
        for mistake, timeout in timeouts.items():
            command = ranks_of(DLOPEN_JOB, mistake)
            with self.subTest(mistake), Watched("--timeout", timeout, "--kill", "--", *command) as job:
                self.assertEqual((job.finish(), job.said), (0, ""))
                self.assertEqual(sorted(job.output.splitlines()), [f"rank {n} is done" for n in range(4)])

    def test_a_suspended_rank_is_the_culprit_live_and_after_its_job_is_killed(self) -> None:
        command = ranks_of(LINKED_JOB, "suspended-in-a-call")
        with Watched("--out", "out", "--timeout", "3s", "--", *command) as job:
            job.wait_for("kill -CONT")
            self.assertIn("Culprit: rank 2.", job.said)
            for pid in set(job.processes()) - {job.process.pid}:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            job.finish()
            self.assertIn("Rank 2 has been suspended", self.analyze(job)["explanation"])

    def test_a_suspended_rank_that_nobody_needs_is_no_culprit(self) -> None:
        command = ranks_of(LINKED_JOB, "suspended-beside-a-pair")
        with Watched("--timeout", "1s", "--", *command, env=fault("stall call=reduce")) as job:
            job.wait_for("Suspended by a signal or a debugger: rank 2.")
            self.assertIn("ALL-LAUNCHED", job.said)

    def test_a_job_that_is_suspended_as_a_whole_is_not_waiting(self) -> None:
        command = ranks_of(LINKED_JOB, "stuck-loader")
        with Watched("--out", "out", "--timeout", "5s", "--", *command) as job:
            job.wait_until(lambda: sum(not file.is_symlink() for file in job.folder.glob("out/*.rec")) >= 3)
            for pid in set(job.processes()) - {job.process.pid}:
                os.kill(pid, signal.SIGSTOP)
            time.sleep(6)
            self.assertEqual(job.said, "")
            job.signal_all(signal.SIGCONT)
            job.wait_for("have waited 5 s for rank 2, which is in its own code")

    def test_a_slow_call_is_no_deadlock(self) -> None:
        def said(call: int) -> tuple[int, str]:
            command = ranks_of(LINKED_JOB, "healthy")
            with Watched("--kill", "--", *command, env={"STAND_IN_DELAY": str(call)}) as job:
                return job.finish(), job.said

        with ThreadPoolExecutor(5) as pool:
            self.assertEqual(set(pool.map(said, range(1, 31))), {(0, "")})

    def test_a_rank_that_is_busy_with_calls_of_its_own_is_not_waiting(self) -> None:
        with Watched("--timeout", "500ms", "--kill", "--", LINKED_JOB, "lone-rank", 0) as job:
            self.assertEqual((job.finish(), job.said), (0, ""))

    def test_a_report_is_withdrawn_when_progress_resumes(self) -> None:
        command = ranks_of(LINKED_JOB, "slow-checkpoint")
        with Watched("--out", "out", "--timeout", "500ms", "--json", "o.json", "--", *command) as job:
            self.assertEqual(job.finish(), 0)
            self.assertRegex(job.said, "culprit: rank 2.*(progress has resumed|the job went on)")
            for report in (job.read_json("o.json"), self.analyze(job, code=0)):
                self.assertEqual((report["verdict"], report["culprits"]), ("no-fault", []))

    def test_a_rank_whose_wait_is_not_recorded_is_only_a_suspect(self) -> None:
        doubts = {
            "reads-before-host-barrier": "perhaps waiting for rank 2 outside NCCL",
            "puts-too-few-beside-transfer": "a one-sided call that cannot be recorded",
            "splits-alone": "a communicator that NCCL makes in the background",
        }
        flags = ["--timeout", "1s", "--kill", "--json", "o.json"]
        for mistake, doubt in doubts.items():
            with self.subTest(mistake), Watched(*flags, "--", *ranks_of(LINKED_JOB, mistake)) as job:
                self.assertEqual(job.finish(), 1)
                report = job.read_json("o.json")
                self.assertEqual((report["culprits"], report["suspects"]), ([], [2]), job.said)
                self.assertIn(doubt, job.said)

    def test_the_wait_is_explained_after_the_job_gave_up_by_itself(self) -> None:
        with Watched("--out", "out", "--timeout", "1s", "--", *ranks_of(LINKED_JOB, "gives-up")) as job:
            job.wait_for("the recordings are in")
            job.wait_until(lambda: job.output.count("gives up") == 3)
            job.signal_all(signal.SIGTERM)
            job.finish()
            self.assertEqual(self.analyze(job)["culprits"], [2])
            self.assertNotIn("progress has resumed", job.said)

    def test_one_thread_that_leaves_out_a_gpu(self) -> None:
        with Watched(
            "--timeout", "1s", "--kill", "--json", "o.json", "--", LINKED_JOB, "one-thread", 1
        ) as job:
            self.assertEqual(job.finish(), 1)
            self.assertEqual(job.read_json("o.json")["culprits"], [1], job.said)

    def test_one_threads_groups_are_alike_on_every_gpu(self) -> None:
        flags = ["--timeout", "1s", "--kill", "--json", "o.json"]
        with Watched(*flags, "--", LINKED_JOB, "one-thread", -1, env=fault("stall")) as job:
            self.assertEqual(job.finish(), 1)
            self.assertEqual(job.read_json("o.json")["verdict"], "all-launched", job.said)

    def test_kill_ends_every_process_and_the_files_lead_to_a_reproducer(self) -> None:
        files = ["--json", "o.json", "--html", "o.html", "--dot", "o.dot"]
        command = ranks_of(LINKED_JOB, "stuck-loader")
        with Watched("--out", "out", "--timeout", "1s", "--kill", *files, "--", *command) as job:
            self.assertEqual((job.finish(), job.processes()), (1, []))
            places = " ".join(entry["place"] for entry in job.read_json("o.json")["evidence"])
            self.assertIn("in its own code", (job.folder / "o.html").read_text())
            self.assertIn("digraph", (job.folder / "o.dot").read_text())
            self.tool("analyze", job.folder / "out", "--emit", "hang.scn", "--html", "hang.html", code=1)
        if shutil.which("addr2line"):
            self.assertIn(line_of("// the all-reduce"), places)
        self.assertIn("in its own code", (self.folder / "hang.html").read_text())
        self.assertIn("culprit: rank 2", self.tool("run", "--backend", "sim", "hang.scn").stdout)
        self.assertIn("ncclAllReduce", self.tool("export", "hang.scn").stdout)

    def test_kill_ends_a_process_that_has_outlived_its_main_thread(self) -> None:
        helper = (
            "import ctypes, threading, time\n"
            "threading.Thread(target=time.sleep, args=[600]).start()\n"
            "ctypes.CDLL(None).pthread_exit(None)"
        )
        beside = ["sh", "-c", '"$1" -c "$2" & shift 2; exec "$@"', "sh", sys.executable, helper]
        with Watched(
            "--timeout", "1s", "--kill", "--", *beside, *ranks_of(LINKED_JOB, "stuck-loader")
        ) as job:
            self.assertEqual((job.finish(), job.processes()), (1, []))

    def build_mpi_job(self) -> object:
        if not (shutil.which("mpicxx") and shutil.which("mpirun")):
            self.skipTest("Open MPI is not installed")
        flags = ["-std=c++20", "-DOMPI_SKIP_MPICXX", f"-I{ROOT}/tests/stand_in/include", f"-L{STAND_IN}"]
        source, program = self.write("job.cpp", MPI_JOB), self.folder / "job"
        subprocess.run(["mpicxx", *flags, source, "-o", program, "-lnccl", "-lcuda", "-ldl"], check=True)
        return program

    def test_a_rank_that_goes_to_mpi_barrier_instead(self) -> None:
        with Watched("--timeout", "1s", "--kill", "--", *MPIRUN, "-np", 3, self.build_mpi_job()) as job:
            self.assertEqual(job.finish(), 1)
            self.assertIn("rank 1, which is in MPI_Barrier", job.said)
            self.assertIn("Culprit: rank 1.", job.said)

    def test_ranks_in_mpi_barrier_wait_for_one_that_has_made_no_call(self) -> None:
        with Watched(
            "--timeout", "2s", "--kill", "--", *MPIRUN, "-np", 3, self.build_mpi_job(), "stops"
        ) as job:
            self.assertEqual(job.finish(), 1)
            self.assertRegex(job.said, "suspect: rank 1 Ranks 0,2 have waited 2 s in a barrier.* for rank 1")

    def test_an_init_that_outlasts_the_timeout_is_no_hang_while_it_gets_further(self) -> None:
        command = ranks_of(LINKED_JOB, "healthy")
        with Watched("--timeout", "2s", "--kill", "--", *command, env={"STAND_IN_SLOW_INIT": "1"}) as job:
            self.assertEqual((job.finish(), job.said), (0, ""))

    def test_a_job_that_is_ended_in_a_slow_init_gets_no_report(self) -> None:
        command = ranks_of(LINKED_JOB, "healthy")
        with Watched(
            "--out", "out", "--json", "o.json", "--", *command, env=fault("hang call=comm_init")
        ) as job:
            job.wait_until(lambda: sum(not file.is_symlink() for file in job.folder.glob("out/*.rec")) == 4)
            time.sleep(0.5)
            job.signal_all(signal.SIGTERM)
            self.assertEqual((job.finish(), job.said), (-signal.SIGTERM, ""))
            self.assertEqual(job.read_json("o.json")["verdict"], "insufficient-evidence")

    def test_a_missing_or_cut_recording_makes_no_culprit_of_an_innocent_rank(self) -> None:
        with Watched(
            "--out",
            self.folder / "out",
            "--timeout",
            "1s",
            "--kill",
            "--",
            *ranks_of(LINKED_JOB, "stuck-loader"),
        ) as job:
            job.finish()
        files = sorted((self.folder / "out").iterdir())
        self.assertEqual(len(files), 4)
        for file in files:
            whole = file.read_bytes()
            for size in (0, 300, len(whole) - 2000, len(whole) - 10):
                file.write_bytes(whole[:size])
                with self.subTest(file=file.name, size=size):
                    self.assertIn(self.tool_json("analyze", "out", code=None)["culprits"], ([], [2]))
            file.write_bytes(whole)


if __name__ == "__main__":
    unittest.main()
