"""What the environment forbids never fails a node."""

import shutil
import subprocess
import unittest
from pathlib import Path
from typing import Any

from harness import BASIC
from runtime_harness import RunTest, fault, read

QUICK = ("--tag", "quick", "--ranks", 2)
NO_ROOM = "message=Error while creating shared memory segment /dev/shm/nccl-x, error: No space left on device"
ENFORCED = "message=NCCL/NET (shim) mismatch enforced: NCCL_PROTO=LL (expected Simple)"


class ObstacleTest(RunTest):
    def assert_undecided(self, report: Any, obstacle: str, remedy: str) -> None:
        self.assertEqual(report["verdict"]["state"], "undecided", report["verdict"])
        self.assertIn(obstacle, [result["obstacle"] for result in report["results"]])
        self.assertIn(remedy, " ".join(report["verdict"]["next"]))
        self.assertIsNone(report["triage"])

    def test_a_small_dev_shm_gives_each_rank_a_process(self) -> None:
        planted = fault(f"out_of_memory call=all_to_all layout=threads {NO_ROOM}")
        report = self.sim(*QUICK, env=planted)
        self.assertEqual((report["verdict"]["state"], report["layout"]), ("passed", "processes"))
        self.assertIn("/dev/shm is too small", " ".join(report["verdict"]["not_covered"]))
        self.assert_undecided(
            self.sim(*QUICK, "--layout", "threads", env=planted), "shared-memory", "--shm-size"
        )

    def test_each_obstacle_is_named_with_its_remedy(self) -> None:
        for planted, obstacle, remedy in (
            (
                f"out_of_memory call=comm_init {NO_ROOM}",
                "shared-memory",
                "Enlarge /dev/shm to at least 128 MiB",
            ),
            (f"segfault call=comm_init {ENFORCED}", "enforced-setting", "plugin"),
            ("out_of_memory call=open", "memory", "Another process"),
            ("out_of_memory call=all_gather", "memory", "Another process"),
            ("error call=open message=device(s) is/are busy or unavailable", "gpu-in-use", "Another process"),
            ("error call=comm_init message=Too many open files", "open-files", "ulimit"),
            (
                "error call=comm_init message=Check the IMEX channel configuration",
                "imex-channel",
                "imex-channels",
            ),
        ):
            with self.subTest(planted):
                self.assert_undecided(self.sim(*QUICK, env=fault(planted), code=1), obstacle, remedy)

    def test_no_obstacle_excuses_another_fault(self) -> None:
        planted = fault("out_of_memory call=all_gather; corrupt call=broadcast")
        self.assertEqual(self.sim(*QUICK, env=planted, code=1)["verdict"]["state"], "failed")

    def test_a_fault_before_the_change_to_processes_still_counts(self) -> None:
        planted = fault(
            f"corrupt call=all_reduce once=struck; out_of_memory call=send layout=threads {NO_ROOM}"
        )
        report = self.sim(*QUICK, env=planted, code=1)
        self.assertEqual((report["verdict"]["state"], report["layout"]), ("failed", "processes"))

    def test_a_protocol_that_a_plugin_refuses_is_skipped(self) -> None:
        names = (*BASIC, "conformance/forced:ring-ll[type=int8]")
        for kind in ("error", "segfault"):
            planted = fault(f"{kind} call=comm_init if=NCCL_PROTO=LL {ENFORCED}")
            report = self.sim(*names, "--ranks", 2, env=planted)
            self.assertEqual(report["verdict"]["state"], "passed")
            self.assertEqual(report["results"][-1]["obstacle"], "enforced-setting")

    def test_a_graph_hang_counts_only_if_processes_show_it_too(self) -> None:
        flags = ("graph/mixed-with-direct", "--ranks", 2, "--timeout", "1s")
        (result,) = self.sim(*flags, env=fault("hang call=graph_launch layout=threads"), code=77)["results"]
        self.assertEqual((result["status"], result["obstacle"]), ("skip", "graphs-in-one-process"))
        self.assertEqual(
            self.sim(*flags, env=fault("hang call=graph_launch"), code=1)["verdict"]["state"], "failed"
        )

    def test_a_graph_hang_that_does_not_repeat_decides_nothing(self) -> None:
        planted = fault("hang call=graph_launch once=struck")
        report = self.sim(
            *BASIC, "graph/mixed-with-direct", "--ranks", 2, "--timeout", "2s", env=planted, code=1
        )
        self.assert_undecided(report, "graphs-in-one-process", "--layout processes")

    def test_gpus_that_the_run_was_not_given_are_not_lost(self) -> None:
        flags, four = (*QUICK, "--require-gpus", 8), fault("gpus count=4")
        given_four = self.sim(*flags, env=four | {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, code=1)
        self.assert_undecided(given_four, "hidden-gpus", "--gpus-per-node")
        given_all = self.sim(*flags, env=four | {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}, code=1)
        self.assertEqual(given_all["verdict"]["state"], "failed")

    def test_a_run_that_cannot_start_fails_the_node_only_for_its_driver(self) -> None:
        self.assertEqual(self.sim(*QUICK, env=fault("gpus count=0"), code=77)["verdict"]["state"], "failed")
        self.assertEqual(
            self.sim(*QUICK, "--devices", "0..5", env=fault("gpus count=4"), code=2)["verdict"]["state"],
            "undecided",
        )

    @unittest.skipUnless(shutil.which("cc"), "needs a C compiler")
    def test_a_worker_has_no_preloaded_nccl_beside_the_one_that_was_named(self) -> None:
        for name, source, *more in (
            ("librenamed.so", "int ncclGetVersion(int* code) { return *code = 0; }"),
            ("libneeds-it.so", "int other;", "-Wl,--no-as-needed", "./librenamed.so"),
            ("libharmless.so", "int harmless;"),
        ):
            self.write("lib.c", source)
            subprocess.run(
                ["cc", "-shared", "-fPIC", "-o", name, "lib.c", *more], cwd=self.folder, check=True
            )
        preloaded = "./librenamed.so ./libharmless.so:./libneeds-it.so"
        for flags, kept in ((("--nccl", "2.28.9"), "./libharmless.so"), ((), preloaded)):
            process = self.start("sleeper.scn", *flags, env={"LD_PRELOAD": preloaded})
            (worker,) = self.wait_for(self.working)
            self.assertIn(f"LD_PRELOAD={kept}".encode(), read(Path(f"/proc/{worker}/environ")).split(b"\0"))
            process.kill()
            self.wait_for(lambda: not self.processes())


if __name__ == "__main__":
    unittest.main()
