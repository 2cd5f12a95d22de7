"""The fuzz command."""

import time
import unittest

from harness import ToolTest

FAULT = "NCCL_SCENARIOS_SIM_FAULT"
FUZZ = ("fuzz", "--backend", "sim", "--seed", 7)


class FuzzTest(ToolTest):
    def test_runs_the_number_asked_for_and_saves_nothing(self) -> None:
        report = self.tool_json(*FUZZ, "--count", 20)
        self.assertEqual(
            [(result["name"], result["status"]) for result in report["results"]],
            [(f"fuzz-7-{number}", "pass") for number in range(1, 21)],
        )
        self.assertFalse(report["partial"])
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_duration_ends_the_run_and_the_console_stays_short(self) -> None:
        started = time.monotonic()
        output = self.tool(*FUZZ, "--duration", "1s").stdout
        self.assertGreaterEqual(time.monotonic() - started, 1)
        self.assertRegex(output, r"(?s)seed 7.*sim backend.*[1-9]\d* passed, 0 failed")
        self.assertLess(len(output.splitlines()), 10)

    def check_saved_file_replays(self, fault: str, outcome: str) -> None:
        env = {FAULT: fault}
        limits = ("--count", 200, "--max-failures", 1, "--timeout", "2s")
        results = self.tool_json(*FUZZ, *limits, "--out", "found it", env=env, code=1)["results"]
        failure = results[-1]
        failed = [result["name"] for result in results if result["status"] == "fail"]
        self.assertEqual(failed, ["platform/collectives", failure["name"]])
        self.assertEqual(failure["outcome"], outcome)
        saved = f"found it/{failure['name']}.scn"
        self.assertIn(saved, failure["reason"])

        replay = ("run", saved, "--backend", "sim", "--timeout", "2s")
        again = self.tool_json(*replay, env=env, code=1)["results"][0]
        self.assertEqual(again["outcome"], outcome)
        self.assertEqual(
            [fault["line"] for fault in again["faults"]], [fault["line"] for fault in failure["faults"]]
        )
        self.tool("run", saved, "--backend", "sim")

    def test_wrong_value_is_saved_as_a_file_that_replays_it(self) -> None:
        self.check_saved_file_replays("corrupt call=all_to_all rank=2", "wrong-data")

    def test_hang_is_saved_as_a_file_that_replays_it(self) -> None:
        self.check_saved_file_replays("stall call=reduce_scatter rank=1", "hang")

    def test_an_earlier_file_is_kept(self) -> None:
        arguments = (*FUZZ, "--count", 200, "--max-failures", 1)
        env = {FAULT: "corrupt call=all_to_all rank=2"}
        self.tool(*arguments, env=env, code=1)
        [first] = self.folder.iterdir()
        first.write_text("edited")
        self.assertIn(f"saved as {first.stem}-2.scn", self.tool(*arguments, env=env, code=1).stdout)
        self.assertEqual(first.read_text(), "edited")

    def test_broken_platform_is_reported_once(self) -> None:
        report = self.tool_json(*FUZZ, "--count", 50, env={FAULT: "corrupt rank=0"}, code=1)
        self.assertEqual([result["name"] for result in report["results"]], ["platform/all-reduce"])

    def test_old_nccl_gets_only_programs_that_it_can_run(self) -> None:
        report = self.tool_json(*FUZZ, "--count", 20, "--cold", 50, env={FAULT: "version nccl=2.17.1"})
        self.assertEqual({result["status"] for result in report["results"]}, {"pass"})

    def test_bad_flags_are_refused_before_anything_runs(self) -> None:
        self.write("file", "")
        for flag, value, cause in [
            ("--duration", "5", "--duration"),
            ("--count", "0", "--count"),
            ("--expect", "hung", "did you mean 'hang'"),
            ("--out", "file/inside", "file/inside"),
        ]:
            done = self.tool(*FUZZ, flag, value, code=2)
            self.assertIn(cause, done.stderr)
            self.assertEqual(done.stdout, "")


if __name__ == "__main__":
    unittest.main()
