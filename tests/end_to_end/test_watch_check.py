"""`watch` finds the faults of a job that completes: wrong data, calls that could hang, and slow ranks."""

import json
import re
import sys
import unittest
from pathlib import Path
from typing import Any

from harness import ROOT, ToolTest
from watching import ALL_DONE, ON_FAKE_TORCH, PYTHON_JOBS, Watched, needs_stand_ins, python_line

FILES = ["--json", "o.json", "--out", "out", "--emit", "o.scn"]


def latent(case: str, steps: int = 10, ranks: str = "0 1 2 3", culprit: int = 2) -> list[object]:
    return [
        "--",
        ROOT / "tests/stand_in/launch",
        ranks,
        sys.executable,
        PYTHON_JOBS / "latent.py",
        case,
        culprit,
        steps,
    ]


def frames_at(report: Any, finding: Any) -> set[str]:
    """ "latent.py:12" for each frame of the finding's calls."""
    return {
        Path(frame["place"]).name
        for call in finding["calls"]
        for frame in report["sites"][call["site"]]["frames"]
    }


@needs_stand_ins
class CheckTest(ToolTest):
    def check(self, case: str, code: int, **job: Any) -> Any:
        """The report, once `analyze` has given the same. `said`, `analyzed` and `emitted` are added."""
        with Watched("--check", *FILES, *latent(case, **job), env=ON_FAKE_TORCH) as watched:
            self.assertEqual(watched.finish(), code, watched.said)
            report = watched.read_json("o.json")
            again = json.loads(
                self.tool("analyze", "--check", watched.folder / "out", "--json", "-", code=code).stdout
            )
            for field in "verdict", "culprits", "findings", "checked":
                self.assertEqual(again[field], report[field])
            analyzed = self.tool("analyze", "--check", watched.folder / "out", code=code).stdout
            return report | {
                "said": watched.said,
                "analyzed": " ".join(analyzed.split()),
                "emitted": (watched.folder / "o.scn").read_text(),
            }

    def test_a_folder_that_is_used_again_gives_the_latest_run(self) -> None:
        for folder, culprit, code in (("out", 2, 1), ("out", -1, 0), ("other", 2, 1), ("third", -1, 0)):
            job = latent("crossed-once", culprit=culprit)
            with Watched("--check", "--out", self.folder / folder, *job, env=ON_FAKE_TORCH) as watched:
                self.assertEqual(watched.finish(), code, watched.said)
        text = " ".join(self.tool("analyze", "--check", "out").stdout.split())
        self.assertIn("The recordings are of 2 runs. This answer is about the latest", text)
        earlier = re.findall(r"include (\S+) say: no-fault. The job was then run again", text)
        text = " ".join(self.tool("analyze", "--check", "out", "--run", *earlier, code=1).stdout.split())
        self.assertIn("The job did not hang, but its calls have 1 finding", text)
        self.assertRegex(text, r"on 'comm\d' is held behind its own all_reduce \S+ on 'comm\d'")
        self.assertIn("no recording is of", self.tool("analyze", "out", "--run", "x:1", code=2).stderr)
        self.tool("analyze", "--check", "other", "third", code=1)

    def only_fault(self, report: Any, kind: str, ranks: list[int], *comments: str) -> Any:
        (finding,) = (one for one in report["findings"] if kind == "slow-rank" or one["kind"] != "slow-rank")
        self.assertEqual((finding["kind"], finding["ranks"]), (kind, ranks), report["said"])
        self.assertLessEqual(
            {python_line(comment, "latent.py") for comment in comments}, frames_at(report, finding)
        )
        self.assertRegex(finding["places"][0], r"latent\.py:\d+$")
        # Wrong data may be printed while the job runs, before later calls have narrowed its fix.
        self.assertRegex(report["said"], f"{kind.upper()} .* Fix: ")
        self.assertIn(finding["fix"], report["analyzed"])
        self.assertEqual(report["culprits"], ranks if kind == "wrong-data" else [])
        return finding

    def outcome_of(self, scenario: str) -> str:
        file = self.write("job.scn", scenario)
        return self.tool_json("run", "--backend", "sim", file)["results"][0]["outcome"]

    def test_wrong_data_is_printed_while_the_job_runs_and_ends_nothing(self) -> None:
        flags = ["--kill", "--on-report", 'cp "$NCCL_SCENARIOS_REPORT" r.new && mv r.new r.json', *FILES]
        with Watched(*flags, *latent("wrong-type-and-goes-on"), env=ON_FAKE_TORCH) as job:
            job.wait_for("WRONG-DATA culprit: rank 2")
            job.wait_until((job.folder / "r.json").exists)
            self.assertEqual((job.output, job.read_json("r.json")["culprits"]), ("", [2]))
            (job.folder / "end").touch()
            self.assertEqual((job.finish(), sorted(job.output.splitlines())), (0, ALL_DONE))
            self.assertEqual(job.said.count("nccl-scenarios:"), 1, job.said)
            self.assertIn("Rank 2 passes type=bfloat16", job.said)
            self.assertEqual(job.read_json("o.json")["verdict"], "mismatch")

    def test_a_wrong_type_early_in_a_long_run(self) -> None:
        finding = self.only_fault(self.check("wrong-type", 1, steps=15000), "wrong-data", [2], "wrong type")
        self.assertEqual(finding["count"], 1)

    def test_a_wrong_size_that_is_no_longer_kept_gets_its_range(self) -> None:
        report = self.check("wrong-size-among-many", 1, steps=10000)
        finding = self.only_fault(report, "wrong-data", [2], "many sizes")
        first, last = map(int, re.findall(r"collectives (\d+) to (\d+)", finding["explanation"])[0])
        self.assertTrue(5000 < first <= 6001 <= last < 7000, finding)

    def test_a_wrong_size_that_is_still_kept_gets_its_call(self) -> None:
        finding = self.only_fault(
            self.check("wrong-size-among-many", 1, steps=6100), "wrong-data", [2], "many sizes"
        )
        self.assertIn("Rank 2 passes count=", finding["explanation"])

    def test_a_message_of_the_wrong_size(self) -> None:
        (finding,) = self.check("short-message", 1, ranks="0 1", culprit=1)["findings"]
        self.assertIn("differ in the count or type", finding["explanation"])
        self.assertEqual(finding["fix"], "Give the receive the count and type of its send.")

    def test_a_hang_and_the_wrong_data_before_it_have_one_fix(self) -> None:
        with Watched("--kill", "--timeout", "1s", *FILES, *latent("stops-early"), env=ON_FAKE_TORCH) as job:
            job.finish()
            report = job.read_json("o.json")
            self.assertIn("Make every rank run the same steps", report["fix"])
            self.assertEqual([finding["fix"] for finding in report["findings"]], [report["fix"]])

    def test_calls_of_two_threads_on_one_stream_are_not_taken_for_finished(self) -> None:
        env = ON_FAKE_TORCH | {"STAND_IN_PREEMPTS_MAIN_THREAD": "1"}
        command = latent("threads-share-a-stream", ranks="0 1", culprit=1)
        with Watched("--kill", "--timeout", "2s", *FILES, *command, env=env) as job:
            self.assertEqual((job.finish(), job.read_json("o.json")["culprits"]), (1, [1]), job.said)

    def test_one_finding_hides_no_other(self) -> None:
        report = self.check("wrong-type-and-later-size", 1, steps=10000)
        named = [finding["ranks"] for finding in report["findings"] if finding["kind"] == "wrong-data"]
        self.assertEqual(named, [[0], [2]])

    def test_calls_that_a_branch_swaps(self) -> None:
        self.only_fault(self.check("swaps-in-a-branch", 1), "wrong-data", [2], "loss", "tokens")

    def test_sizes_that_never_repeat_are_sound(self) -> None:
        self.assertLessEqual(len(self.check("ragged-messages", 0, steps=4000)["emitted"].splitlines()), 150)

    def test_a_rank_with_no_recording_is_not_blamed(self) -> None:
        with Watched(*FILES, *latent("trains"), env=ON_FAKE_TORCH) as job:
            self.assertEqual(job.finish(), 0)
            some = sorted((job.folder / "out").iterdir())[:3]
            self.assertIn("There is no recording of rank", self.tool("analyze", "--check", *some).stdout)

    def test_a_job_with_no_steps_becomes_a_short_scenario_too(self) -> None:
        scenario = self.check("serves", 0, steps=1500)["emitted"]
        self.assertTrue(20 < len(scenario.splitlines()) <= 150, scenario)

    def test_a_rank_that_is_a_call_behind(self) -> None:
        for ranks, culprit, steps in ("0 1 2 3", 2, 10), ("0 1", 0, 10), ("0 1", 1, 5000):
            with self.subTest(ranks=ranks, culprit=culprit):
                report = self.check("one-call-behind", 1, ranks=ranks, culprit=culprit, steps=steps)
                finding = self.only_fault(report, "wrong-data", [culprit], "skipped", "early")
                self.assertEqual(finding["count"], 2 * (steps - 6))

    def test_the_history_names_one_of_two_ranks(self) -> None:
        self.only_fault(self.check("wrong-type", 1, ranks="0 1", culprit=0), "wrong-data", [0], "wrong type")
        self.only_fault(self.check("crossed-once", 1, ranks="0 1", culprit=0), "could-hang", [0], "crossed")

    def test_communicators_that_are_crossed_once_in_a_long_run(self) -> None:
        report = self.check("crossed-once", 1, steps=6000)
        finding = self.only_fault(report, "could-hang", [2], "crossed")
        self.assertEqual(
            (finding["count"], report["verdict"], report["emitted"]), (1, "no-fault", finding["scenario"])
        )
        self.assertEqual(self.outcome_of(finding["scenario"]), "hang")

    def test_sends_that_rely_on_buffering(self) -> None:
        finding = self.only_fault(self.check("both-send-first", 1), "could-hang", [0, 1, 2, 3], "sends first")
        self.assertEqual(self.outcome_of(finding["scenario"]), "hang")
        grouped = re.sub(r"  send.*\n  recv.*\n", r"group_start\n\g<0>group_end\n", finding["scenario"])
        self.assertEqual(self.outcome_of(grouped.replace("expect may-hang", "")), "completed")

    def test_a_thread_that_shares_a_communicator_with_backward(self) -> None:
        report = self.check("logger-beside-backward", 1)
        finding = self.only_fault(report, "could-hang", [0, 1, 2, 3], "logger", "beside the logger")
        self.assertIn("unless your code orders these threads", finding["explanation"])
        self.assertFalse(finding["certain"])

    def test_without_the_flag_a_possible_hang_is_no_news(self) -> None:
        with Watched(*FILES, *latent("crossed-once"), env=ON_FAKE_TORCH) as job:
            self.assertEqual((job.finish(), job.said, job.read_json("o.json")["findings"]), (0, "", []))
            self.assertIn("COULD-HANG  rank 2", self.tool("analyze", job.folder / "out").stdout)

    def test_the_jobs_own_exit_code_comes_first(self) -> None:
        with Watched(
            "--check", "--", "sh", "-c", '"$@"; exit 7', "sh", *latent("wrong-type")[1:], env=ON_FAKE_TORCH
        ) as job:
            self.assertEqual(job.finish(), 7)
            self.assertIn("WRONG-DATA", job.said)

    def test_a_slow_rank_does_not_fail_the_check(self) -> None:
        finding = self.only_fault(self.check("slow-host", 0, steps=20), "slow-rank", [2], "slow")
        self.assertEqual(finding["late"], "host")

    def test_sound_jobs(self) -> None:
        for case, calls in ("ordered-threads", 960), ("branches", 320), ("uneven-stages", 400):
            with self.subTest(case):
                report = self.check(case, 0, steps=40)
                kinds = {finding["kind"] for finding in report["findings"]}
                self.assertLessEqual(
                    kinds, set() if case == "uneven-stages" else {"slow-rank"}, report["said"]
                )
                self.assertIn(f"checked {calls} calls of ranks 0..3, from", report["said"])

    def test_a_healthy_job_becomes_a_short_scenario(self) -> None:
        step = ["all_reduce count=64 comm=comm1"] * 3 + [
            "all_reduce count={} op=max",
            "broadcast count=2 root=1",
        ]
        for case, steps, last_count in ("trains", 20000, 8), ("trains-on-new-sizes", 3000, 3000):
            with self.subTest(case):
                scenario = self.check(case, 0, steps=steps)["emitted"]
                lines = [re.sub(r" stream=.*|  #.*", "", line.strip()) for line in scenario.splitlines()]
                self.assertLessEqual(len(lines), 150)
                self.assertIn("\n".join(step).format(last_count), "\n".join(lines))
                self.assertEqual(self.outcome_of(scenario), "completed")

    def test_across_nodes(self) -> None:
        """Each node's own ranks agree."""
        env = ON_FAKE_TORCH | {"WORLD_SIZE": "3", "NCCL_COMM_ID": f"127.0.0.1:{id(self) % 60000}"}
        in_folder = [
            "--check",
            "--out",
            self.folder / "out",
            "--json",
            "o.json",
            "--",
            "env",
            "-C",
            self.folder,
        ]
        nodes = [[*in_folder, *latent("wrong-type-and-goes-on", ranks=ranks)[1:]] for ranks in ("0 1", "2")]
        with Watched(*nodes[0], env=env) as first, Watched(*nodes[1], env=env) as second:
            first.wait_for("WRONG-DATA culprit: rank 2")
            (self.folder / "end").touch()
            codes = first.finish(), second.finish()
            self.assertIn(1, codes)
            for node, code in zip((first, second), codes, strict=True):
                self.assertEqual(node.read_json("o.json")["culprits"], [2] if code == 1 else [])
            self.assertEqual([path.suffix for path in (self.folder / "out").iterdir()], [".rec"] * 3)


if __name__ == "__main__":
    unittest.main()
