"""Whatever breaks, `run` ends, leaves nothing behind and keeps the results that it had."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess
import unittest

from harness import BINARY
from runtime_harness import FINE, RunTest, fault

# A call that the worker makes in each phase of PHASED, and in no earlier one.
CALL_IN = {
    "set-up": "fill",
    "init": "comm_init",
    "steps": "all_reduce",
    "drain": "stream_sync",
    "verify": "verify",
    "teardown": "event_destroy",
}
PHASED = "ranks 2\nrank all:\n event_record begun\n all_reduce count=16\n"


class WorkerFaults(RunTest):
    def strike(self, kind: str, phase: str, *flags: object) -> dict:
        """Strikes once. The case after it must pass."""
        self.write("phased.scn", PHASED)
        planted = fault(f"{kind} call={CALL_IN[phase]} rank=1 once={kind}-{phase}")
        struck, after = self.sim("phased.scn", "fine.scn", *flags, env=planted, code=1)["results"]
        self.assert_ends(after, "pass", "completed")
        self.assertTrue(struck["intermittent"])
        return struck

    def test_a_crash_in_each_phase(self) -> None:
        for phase in CALL_IN:
            result = self.strike("segfault", phase, "--layout", "processes")
            self.assert_ends(result, "fail", "crash")
            self.assertEqual((result["faults"][0]["rank"], result["faults"][0]["phase"]), (1, phase))

    def test_a_stopped_worker_in_each_phase(self) -> None:
        for phase in CALL_IN:
            result = self.strike("stop", phase, "--timeout", "1s")
            self.assert_ends(result, "fail", "hang")
            self.assertEqual(result["culprits"], [])
            self.assertIn("not running", result["explanation"])

    def test_a_call_that_never_returns_in_each_phase(self) -> None:
        for phase in CALL_IN:
            result = self.strike("hang", phase, "--timeout", "1s")
            self.assertEqual(
                (result["outcome"], result["hang"]["phase"], result["culprits"]), ("hang", phase, [])
            )

    def test_an_error_in_each_phase(self) -> None:
        for phase in CALL_IN:
            result = self.strike("error", phase)
            self.assertEqual((result["outcome"], result["faults"][0]["phase"]), ("error", phase))

    def test_an_abort_or_destroy_that_never_returns(self) -> None:
        for step in ("comm_abort", "comm_destroy"):
            text = f"ranks 2\nrank all:\n all_reduce count=4\n stream_sync\n {step}\n"
            result = self.one(text, "--timeout", "1s", env=fault(f"hang call={step} rank=1"), code=1)
            self.assert_ends(result, "fail", "hang")
            self.assertIn((1, 5), [(at["rank"], at["line"]) for at in result["stuck"]])

    def test_a_worker_killed_from_outside(self) -> None:
        process = self.start("sleeper.scn", "fine.scn")
        killed = set()
        for _ in ("the run", "the rerun"):
            (worker,) = self.wait_for(lambda: set(self.working()) - killed)
            os.kill(worker, signal.SIGKILL)
            killed.add(worker)
        self.assertIn("SIGKILL", self.finish(process, 1))
        self.assertEqual([result["outcome"] for result in self.saved()["results"]], ["crash", "completed"])

    def test_a_worker_that_will_not_die_stops_the_suite(self) -> None:
        process = self.start("fine.scn", "sleeper.scn", "absent.scn")
        self.wait_for(lambda: self.saved()["results"])
        (worker,) = self.wait_for(self.working)
        # A parent cannot reap a process until its tracer has, so it looks as one stuck in the driver does.
        seize = 0x4206
        if ctypes.CDLL(None).ptrace(seize, worker, None, None) != 0:
            process.kill()
            self.skipTest("ptrace is not allowed here")
        os.kill(worker, signal.SIGKILL)
        output = self.finish(process, 1)
        os.waitpid(worker, 0)
        self.assertRegex(output, f"process {worker} .* the node needs attention")
        self.assertEqual([result["outcome"] for result in self.saved()["results"]], ["completed", "crash"])
        self.assertTrue(self.saved()["partial"])

    def test_a_fault_in_a_worker_started_ahead_of_need_is_not_lost(self) -> None:
        self.write("hangs.scn", "expect hang\nranks 2\nrank 0:\n barrier\n")
        planted = fault("error call=comm_init rank=3 once=struck")
        hangs, struck = self.sim("hangs.scn", "fine.scn", env=planted, code=1)["results"]
        self.assert_ends(hangs, "pass", "hang")
        self.assertEqual((struck["reason"], struck["intermittent"]), ("error in init", True))

    def test_out_of_memory(self) -> None:
        self.assertIn(
            "do not fit", self.one(FINE, env=fault("out_of_memory call=allocate"), code=77)["reason"]
        )
        self.assert_ends(self.one(FINE, env=fault("out_of_memory call=comm_init"), code=1), "fail", "error")
        self.assert_ends(self.one(FINE, env=fault("out_of_memory call=open gpu=1"), code=1), "fail", "error")
        self.assertIn("GPU 0", self.one(FINE, env=fault("memory size=1KiB"), code=77)["reason"])

    def test_a_log_flood_is_capped(self) -> None:
        for env, most in (({}, 20_000), ({"NCCL_DEBUG": "WARN"}, 40 << 20)):
            arguments = ("run", "--backend", "sim", "fine.scn", "--timeout", "1s", "--json", "report.json")
            done = self.tool(*arguments, env=self.mark | env | fault("log_flood"), code=1)
            self.assertLess(len(done.stdout) + len(done.stderr), most)
            self.assertEqual(bool(done.stderr), bool(env))
            self.assertIn(len(self.saved()["results"][0]["log"]), range(1, 20_000))

    def test_a_stack_that_hangs_or_crashes_when_asked_is_unavailable(self) -> None:
        for kind in ("segfault", "hang"):
            planted = self.mark | fault(f"{kind} call=describe")
            self.tool("run", "--backend", "sim", "fine.scn", "--timeout", "1s", env=planted, code=77)


class SupervisorFaults(RunTest):
    def in_second_case(self, *flags: object, **options: object) -> subprocess.Popen[str]:
        (self.folder / "report.json").unlink(missing_ok=True)
        process = self.start("fine.scn", "sleeper.scn", *flags, **options)
        self.wait_for(lambda: self.saved()["results"])
        self.wait_for(self.working)
        return process

    def assert_partial(self) -> None:
        self.assertTrue(self.saved()["partial"])
        self.assertEqual([result["status"] for result in self.saved()["results"]], ["pass"])

    def test_a_signal_to_the_group_leaves_a_partial_report(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            process = self.in_second_case(start_new_session=True)
            os.killpg(process.pid, number)
            self.assertIn(f"interrupted by {number.name}", self.finish(process, -number))
            self.assert_partial()
            self.assertEqual(self.processes(), [])

    def test_workers_even_stopped_ones_leave_with_a_killed_supervisor(self) -> None:
        process = self.in_second_case("--layout", "processes")
        os.kill(self.wait_for(self.working)[0], signal.SIGSTOP)
        process.kill()
        self.wait_for(lambda: not self.processes())
        self.assert_partial()

    def test_a_suspended_suite_finds_no_hang_when_it_resumes(self) -> None:
        self.write("naps.scn", "ranks 2\nrank all:\n repeat 20\n sleep 50ms\n end\n")
        process = self.start("naps.scn", "--timeout", "1s")
        both = [process.pid, *self.wait_for(self.working)]
        for pid in both:
            os.kill(pid, signal.SIGSTOP)
        self.assertRaises(subprocess.TimeoutExpired, process.wait, 2)
        for pid in both:
            os.kill(pid, signal.SIGCONT)
        self.finish(process, 0)

    def test_a_closed_pipe_stops_the_run_and_keeps_the_report(self) -> None:
        self.write("nap.scn", "ranks 2\nrank all:\n sleep 2s\n")
        process = self.start("nap.scn", "sleeper.scn", stderr=subprocess.PIPE)
        assert process.stdout and process.stderr
        process.stdout.readline()
        process.stdout.close()
        self.assertIn("standard output", process.stderr.read())
        self.assertEqual(process.wait(), 2)
        self.assert_partial()

    def test_a_full_disk_is_named_and_the_console_keeps_the_results(self) -> None:
        done = self.tool("run", "--backend", "sim", "fine.scn", "--json", "/dev/full", env=self.mark, code=2)
        self.assertIn("No space left", done.stderr)
        self.assertIn("1 passed", done.stdout)

    @unittest.skipIf(
        b"__ubsan_handle" in BINARY.read_bytes(), "UBSan needs a spare descriptor to check a vptr"
    )
    def test_too_few_descriptors_fail_the_tool_and_keep_the_report(self) -> None:
        def limit() -> None:
            resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))

        self.write("wide.scn", "ranks 16\nlayout processes\n")
        self.finish(self.start("fine.scn", "wide.scn", preexec_fn=limit), 3)
        self.assert_partial()

    def test_two_suites_at_once_do_not_meet(self) -> None:
        command = [BINARY, "run", "--backend", "sim", "fine.scn", "--repeat", 30, "--layout", "processes"]
        for process in [self.launch(command) for _ in range(2)]:
            self.assertIn("30", self.finish(process, 0))

    def test_a_library_that_is_not_nccl_or_is_too_old(self) -> None:
        text = self.write("text.so", "not a library")
        probe = subprocess.run([BINARY, "run", "--nccl", text], capture_output=True, text=True, check=False)
        if "without a CUDA toolkit" in probe.stderr or not shutil.which("cc"):
            self.skipTest("needs the NCCL backend and a C compiler")
        self.assertIn("text.so", self.tool("run", "--nccl", text, code=2).stderr)
        for name, source, complaint in (
            ("other.so", "int other;", "other.so"),
            ("old.so", "int ncclGetVersion(int* code) { *code = 21605; return 0; }", "2.16.5"),
        ):
            subprocess.run(
                ["cc", "-shared", "-fPIC", "-o", self.folder / name, self.write("lib.c", source)], check=True
            )
            self.assertIn(
                complaint, self.tool("run", "--nccl", self.folder / name, env=self.mark, code=2).stderr
            )


if __name__ == "__main__":
    unittest.main()
