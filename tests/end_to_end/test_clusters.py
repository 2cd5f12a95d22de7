"""Several supervisors on this machine: under MPI, and joined by NCCL_COMM_ID."""

import os
import shutil
import signal
import socket
import subprocess
import unittest
from pathlib import Path

from harness import BINARY, MPIRUN
from runtime_harness import FINE, RunTest, fault, read

MPI_BINARY = BINARY.with_name("nccl-scenarios-mpi")
RUN = [MPI_BINARY, "run", "--backend", "sim", "--json", "report.json"]


@unittest.skipUnless(MPI_BINARY.exists() and shutil.which("mpirun"), "needs MPI")
class Mpi(RunTest):
    def mpirun(self, processes: int, *arguments: object, **options: object) -> subprocess.Popen[str]:
        return self.launch([*MPIRUN, "-np", processes, *RUN, *arguments], **options)

    def test_a_pass_a_hang_in_another_process_and_a_pass(self) -> None:
        self.write(
            "meet.scn",
            "ranks 4\ncomm odd ranks=3,1\nrank all:\n barrier\nrank odd:\n reduce count=9 comm=odd\n",
        )
        for processes in (2, 4):
            output = self.finish(self.mpirun(processes, "fine.scn", "absent.scn", "meet.scn"), 1)
            self.assertEqual(output.count("2 passed, 1 failed"), 1, output)
            self.assertIn(f"{processes} processes on {socket.gethostname()}", output)
            self.assertNotIn("\033", output)
            report = self.saved()
            self.assertEqual(report["rank_process"], [rank * processes // 4 for rank in range(4)])
            fine, absent, meet = report["results"]
            self.assertEqual(
                (fine["status"], meet["status"], fine["devices"]), ("pass", "pass", [0, 1, 2, 3])
            )
            self.assertEqual((absent["culprits"], absent["hang"]["early_verdict"]), ([3], True))

    def test_a_dead_worker_is_a_crash_that_names_its_host(self) -> None:
        self.write("next.scn", FINE)
        for processes in (2, 4):
            planted = fault(f"segfault rank=3 once=struck{processes}")
            self.finish(self.mpirun(processes, "fine.scn", "next.scn", env=planted), 1)
            crashed, after = self.saved()["results"]
            self.assert_ends(crashed, "fail", "crash")
            self.assertEqual(crashed["faults"][0]["host"], socket.gethostname())
            self.assert_ends(after, "pass", "completed")

    def test_the_triage_tries_the_networks_switches(self) -> None:
        planted = fault("error call=all_reduce unless=NCCL_IB_DISABLE=1")
        self.finish(self.mpirun(2, "basic/*", env=planted), 1)
        self.assertRegex(self.saved()["triage"]["conclusion"], "^It works with NCCL_IB_DISABLE=1. InfiniBand")

    def test_a_lone_process_of_many_does_not_pass_for_a_cluster(self) -> None:
        for variable in ("SLURM_STEP_NUM_TASKS", "PMI_SIZE"):
            lone = [*MPIRUN, "-np", 1, "env", f"{variable}=4", *RUN, "fine.scn"]
            self.assertIn(f"4 processes were started ({variable})", self.finish(self.launch(lone), 2))
            self.assertFalse((self.folder / "report.json").exists())

    def test_bench_spreads_too(self) -> None:
        command = [
            *MPIRUN,
            "-np",
            2,
            MPI_BINARY,
            "bench",
            "--backend",
            "sim",
            "-e",
            "16",
            "-g",
            3,
            "--json",
            "b.json",
        ]
        self.finish(self.launch(command), 0)
        self.assertEqual(len(self.saved("b.json")["results"][0]["timings"][0]["rank_gpu_seconds"]), 6)

    def test_differences_are_reported_before_anything_runs(self) -> None:
        self.write("elsewhere/fine.scn", FINE.replace("1024", "512"))
        self.write("empty/other.scn", FINE)
        for second, complaint in (
            (["-x", "NCCL_PROTO=LL"], "NCCL_PROTO: LL there, absent in the first"),
            (["-x", "NCCL_SCENARIOS_SIM_FAULT=version nccl=2.22.3"], "NCCL version: 2.22.3 there"),
            (["-wdir", self.folder / "elsewhere"], "scenario fine.scn: checksum"),
            (["-wdir", self.folder / "empty"], "process 1 has left"),
        ):
            command = [*MPIRUN, "-np", 1, *RUN, "fine.scn", ":", "-np", 1, *second, *RUN, "fine.scn"]
            output = self.finish(self.launch(command), 2)
            self.assertIn(complaint, output)
            self.assertNotIn("PASS", output)

    def test_a_silent_supervisor_is_not_waited_for(self) -> None:
        process = self.mpirun(2, "fine.scn", "sleeper.scn")
        self.wait_for(lambda: self.saved()["results"])
        second = b"OMPI_COMM_WORLD_RANK=1\0"
        (supervisor,) = (pid for pid in self.processes("run") if second in read(Path(f"/proc/{pid}/environ")))
        os.kill(supervisor, signal.SIGSTOP)
        self.finish(process, 1)
        self.assertTrue(self.saved()["partial"])
        self.assertIn("process 1 on", self.saved()["stopped_because"])


class Joining(RunTest):
    def setUp(self) -> None:
        super().setUp()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = {"NCCL_COMM_ID": f"127.0.0.1:{probe.getsockname()[1]}"}

    def join(
        self, ranks: str, *arguments: object, env: dict[str, str] | None = None
    ) -> subprocess.Popen[str]:
        flags = ["--backend", "sim", "--rank", ranks, "--world-size", 3, "--json", f"{ranks}.json"]
        return self.launch([BINARY, *arguments, *flags], env=self.address | (env or {}))

    def test_a_scenario_and_bench_pass(self) -> None:
        for arguments in (["run", "fine.scn", "--repeat", 3], ["bench", "-b", "8", "-e", "32"]):
            for process in [self.join(ranks, *arguments) for ranks in ("2", "0..1")]:
                self.finish(process, 0)
            self.assertEqual({result["status"] for result in self.saved("2.json")["results"]}, {"pass"})

    def test_each_process_reports_its_own_wrong_data(self) -> None:
        first, second = (
            self.join(ranks, "run", "fine.scn", env=fault("corrupt rank=2")) for ranks in ("0..1", "2")
        )
        self.finish(first, 0)
        self.finish(second, 1)
        self.assert_ends(self.saved("2.json")["results"][0], "fail", "wrong-data")

    def test_a_hang_shows_only_own_ranks_and_blames_nobody(self) -> None:
        self.write(
            "crossed.scn",
            "ranks 3\nrank all:\n warm_up\n recv from=prev count=1\n stream_sync\n send to=next count=1\n",
        )
        for process in [self.join(ranks, "run", "crossed.scn", "--timeout", "2s") for ranks in ("0..1", "2")]:
            self.finish(process, 1)
        (result,) = self.saved("2.json")["results"]
        self.assertEqual((result["outcome"], result["culprits"]), ("hang", []))
        self.assertEqual([(at["rank"], at["line"]) for at in result["stuck"]], [(2, 5)])

    def test_what_needs_more_than_nccl_is_refused(self) -> None:
        for text, complaint in (
            ("ranks 3\nrank all:\n barrier\n", "case.scn:3"),
            ("ranks 3\ncomm pair ranks=0,1\n", "'pair'"),
            ("ranks 2\n", "--world-size 3"),
        ):
            self.assertIn(complaint, self.finish(self.join("0", "run", self.write("case.scn", text)), 2))


if __name__ == "__main__":
    unittest.main()
