"""The three layouts, and what a warm worker keeps."""

import unittest
from pathlib import Path

from runtime_harness import ABSENT, FINE, RunTest, fault, read

WARM = """
    ranks 2
    matrix n={values}
    {directive}
    rank all:
      warm_up
      all_reduce count=$n
    """


class Layouts(RunTest):
    def test_the_quick_scenarios_pass_in_every_layout(self) -> None:
        for layout in ("threads", "processes", "single-thread"):
            report = self.sim("--tag", "quick", "--layout", layout, "--timeout", "1min")
            self.assertGreater(
                sum(r["status"] == "pass" and r["layout"] == layout for r in report["results"]), 3
            )

    def test_processes_means_a_process_per_rank(self) -> None:
        for layout, workers in (("threads", 1), ("processes", 4)):
            process = self.start("sleeper.scn", "--layout", layout)
            self.wait_for(lambda count=workers: len(self.working()) == count)
            process.terminate()
            process.wait()

    def test_a_hang_across_processes_has_the_same_culprit(self) -> None:
        self.assertEqual(self.one(ABSENT, "--layout", "processes", code=1)["culprits"], [3])

    def test_a_scenario_keeps_its_own_layout(self) -> None:
        self.assertEqual(
            self.one("layout single-thread\n" + FINE, "--layout", "processes")["layout"], "single-thread"
        )

    def test_one_thread_skips_what_it_cannot_drive(self) -> None:
        result = self.one(ABSENT, "--layout", "single-thread", code=77)
        self.assertIn("all_reduce on line 5", result["reason"])

    def test_one_thread_shares_a_gpu_only_from_2_30(self) -> None:
        flags = ("--layout", "single-thread", "--devices", 0)
        self.assert_ends(self.one(FINE, *flags), "pass", "completed")
        self.assertIn("2.30", self.one(FINE, *flags, env=fault("version nccl=2.28.9"), code=77)["reason"])

    def test_a_hang_from_sharing_a_gpu_is_reported_as_that(self) -> None:
        text = """
            ranks 2
            rank all:
              warm_up
            rank 1:
              sleep 500ms
              device_sync
            rank all:
              all_reduce count=4
            """
        result = self.one(text, "--devices", 0)
        self.assert_ends(result, "observed", "hang")
        self.assertEqual((result["cause"], result["culprits"]), ("sharing", []))
        self.assert_ends(self.one(text, "--devices", 0, "--layout", "processes"), "pass", "completed")


class WarmWorkers(RunTest):
    def statuses(self, directive: str, planted: str, code: int) -> list[str]:
        path = self.write("warm.scn", WARM.format(values="1,2,3", directive=directive))
        report = self.sim(path, "--ranks", 2, env=fault(planted), code=code)  # one shard, so one worker
        return [result["status"] for result in report["results"]]

    def test_isolation_decides_what_is_reused(self) -> None:
        second_init = "error call=comm_init rank=0 after=1"
        self.assertEqual(self.statuses("", second_init, 0), ["pass"] * 3)
        self.assertEqual(self.statuses("isolation comms", second_init, 1), ["pass", "fail", "fail"])
        self.assertEqual(self.statuses("isolation process", second_init, 0), ["pass"] * 3)

    def test_a_cases_variables_reach_its_worker_alone(self) -> None:
        text = "variant plain\nvariant set\nvariant after\n[set] env NCCL_ALGO=Tree\n" + FINE
        report = self.sim(self.write("env.scn", text), env=fault("corrupt unless=NCCL_ALGO=Tree"), code=1)
        self.assertEqual([result["status"] for result in report["results"]], ["fail", "pass", "fail"])

    def test_a_workers_memory_stays_flat(self) -> None:
        def resident_after(cases: int) -> int:
            self.write("many.scn", WARM.format(values=",".join(map(str, range(1, cases + 1))), directive=""))
            self.write("last.scn", "ranks 2\nrank all:\n sleep 5min\n")
            with (self.folder / "output").open("w") as output:
                process = self.start(
                    "many.scn", "last.scn", stdout=output, env={"ASAN_OPTIONS": "quarantine_size_mb=0"}
                )
            self.wait_for(lambda: read(self.folder / "output").count(b"PASS") == cases)
            (worker,) = self.wait_for(self.working)
            pages = int(read(Path(f"/proc/{worker}/statm")).split()[1])
            process.terminate()
            process.wait()
            return pages

        self.assertLess(resident_after(1000), resident_after(200) * 1.25)


if __name__ == "__main__":
    unittest.main()
