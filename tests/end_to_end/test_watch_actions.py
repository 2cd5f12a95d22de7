"""What `watch` does when it is asked to act, and how it keeps the recordings."""

import contextlib
import json
import os
import re
import signal
import unittest
from pathlib import Path

from harness import ToolTest
from watching import ALL_DONE, LINKED_JOB, Watched, can_run, ranks_of, with_own_mounts

STUCK = ranks_of(LINKED_JOB, "stuck-loader")
# As torchrun --max-restarts does.
RESTARTS = ["bash", "-c", 'for attempt in 0 1; do ATTEMPT=$attempt "$@" && exit; done; exit 1', "bash"]


class ActionTest(ToolTest):
    def test_kill_ranks_lets_the_launcher_restart_them(self) -> None:
        command = [*RESTARTS, *ranks_of(LINKED_JOB, "stops-in-first-attempt")]
        with Watched("--timeout", "2s", "--kill-ranks", "--json", "o.json", "--", *command) as job:
            self.assertEqual((job.finish(), sorted(job.output.splitlines())), (0, ALL_DONE), job.said)
            self.assertEqual(job.said.count("culprit: rank 2"), 1)
            self.assertNotIn("went on", job.said)
            self.assertEqual(job.read_json("o.json")["culprits"], [2])

    def test_an_attempt_that_the_launcher_has_replaced_is_not_reported_at_the_end(self) -> None:
        launcher = ["bash", "-c", 'timeout 4 "$@"; sleep 0.5; ATTEMPT=1 "$@"; exit 3', "bash"]
        command = [*launcher, *ranks_of(LINKED_JOB, "stops-in-first-attempt")]
        with Watched("--", *command, env={"ATTEMPT": "0"}) as job:
            self.assertEqual((job.finish(), job.said), (3, ""))

    def test_on_report_runs_once_for_each_report(self) -> None:
        flags = ["--timeout", "2s", "--kill-ranks", "--on-report", 'echo "$NCCL_SCENARIOS_REPORT" >>paths']
        with Watched("--out", "$(touch hacked) 'a", *flags, "--", *RESTARTS, *STUCK) as job:
            self.assertEqual(job.finish(), 1, job.said)
            job.wait_until(lambda: len((job.folder / "paths").read_text().splitlines()) >= 2)
            paths = (job.folder / "paths").read_text().splitlines()
            self.assertEqual([json.loads(Path(path).read_text())["culprits"] for path in paths], [[2], [2]])
            self.assertNotEqual(*paths)
            self.assertFalse((job.folder / "hacked").exists())

    def test_a_command_that_hangs_delays_nothing_and_outlives_kill(self) -> None:
        hook = "until [ -e go ]; do sleep 0.05; done; "
        hook += "grep -E 'Sig(Blk|Ign)' /proc/self/status >new; mv new state"
        through_pipe = ["bash", "-c", 'set -o pipefail; "$@" 2>&1 | cat >&2', "bash"]
        flags = ["--timeout", "1s", "--kill", "--out", "out", "--on-report", hook]
        with Watched(*flags, "--", *STUCK, before=through_pipe) as job:
            self.assertEqual(job.finish(), 1)
            (job.folder / "go").touch()
            job.wait_until((job.folder / "state").exists)
            masks = [int(line.split()[1], 16) for line in (job.folder / "state").read_text().splitlines()]
            self.assertEqual([mask & 0x7FFFFFFF for mask in masks], [0, 0])

    def test_a_command_that_fails_is_told_of(self) -> None:
        with Watched(
            "--timeout", "1s", "--out", "out", "--on-report", "echo no pager; exit 3", "--", *STUCK
        ) as job:
            job.wait_for("the --on-report command ended with exit code 3")
            self.assertEqual(
                [log.read_text() for log in job.folder.glob("out/.reports/*.log")], ["no pager\n"]
            )

    def test_the_command_runs_although_its_file_cannot_lie_in_out(self) -> None:
        self.write("out/.reports", "")
        flags = [
            "--timeout",
            "1s",
            "--out",
            self.folder / "out",
            "--on-report",
            'grep -q culprits "$NCCL_SCENARIOS_REPORT" && touch paged',
        ]
        with Watched(*flags, "--", *STUCK, env={"TMPDIR": str(self.folder)}) as job:
            job.wait_until((job.folder / "paged").exists)

    def test_ranks_that_start_after_watch_was_killed_leave_no_file(self) -> None:
        command = ["sh", "-c", 'echo ready >&2; until [ -e go ]; do sleep 0.05; done; exec "$@"', "sh"]
        with Watched("--", *command, *ranks_of(LINKED_JOB, "healthy")) as job:
            job.wait_for("ready")
            job.process.kill()
            job.finish()
            (job.folder / "go").touch()
            job.wait_until(lambda: not job.processes())
            self.assertEqual(
                (sorted(job.output.splitlines()), job.said.count("`watch` has ended")), (ALL_DONE, 4)
            )

    def test_the_job_outlives_a_watch_that_is_killed(self) -> None:
        with Watched("--out", "out", "--", *ranks_of(LINKED_JOB, "idle")) as job:
            job.wait_until(lambda: len(list(job.folder.glob("out/*.rec"))) == 4)
            job.process.kill()
            job.wait_until(lambda: not job.processes())
            self.assertEqual(sorted(job.output.splitlines()), ALL_DONE)


class KeepingTest(ToolTest):
    def assert_kept(self, job: Watched) -> None:
        folder = re.findall(r"the recordings are in (.*?), for", job.said)[-1]
        report = self.tool_json("analyze", folder, code=None)
        self.assertEqual(report["coverage"]["ranks_seen"], [0, 1, 2, 3])

    def test_a_full_out_folder_and_a_full_tmpdir_lose_no_recording(self) -> None:
        script = "mkdir out; mount -t tmpfs -o size=4k tmpfs out; echo >out/fill; export TMPDIR=out"
        flags = ["--out", "out", "--timeout", "1s", "--kill"]
        with Watched(*flags, "--", *STUCK, before=with_own_mounts(script)) as job:
            self.assertEqual(job.finish(), 1)
            self.assertIn("No space left on device", job.said)
            self.assert_kept(job)

    def test_an_out_folder_that_goes_away_loses_no_recording(self) -> None:
        with Watched(
            "--out", "out", "--", *ranks_of(LINKED_JOB, "idle"), env={"TMPDIR": str(self.folder)}
        ) as job:
            job.wait_until(lambda: len(list(job.folder.glob("out/*.rec"))) == 4)
            os.rename(job.folder / "out", job.folder / "moved")
            self.assertEqual((job.finish(), sorted(job.output.splitlines())), (0, ALL_DONE))
            self.assert_kept(job)

    def test_a_healthy_job_leaves_no_file(self) -> None:
        command = [
            "sh",
            "-c",
            'echo "$NCCL_SCENARIOS_RECORD" >live; exec "$@"',
            "sh",
            *ranks_of(LINKED_JOB, "healthy"),
        ]
        with Watched("--", *command, env={"TMPDIR": str(self.folder)}) as job:
            self.assertEqual((job.finish(), job.processes(), list(self.folder.iterdir())), (0, [], []))
            self.assertFalse(Path((job.folder / "live").read_text().strip()).exists())

    def test_a_later_watch_saves_and_removes_what_a_killed_one_left(self) -> None:
        with Watched("--out", "out", "--timeout", "1h", "--", *STUCK) as job:

            def links() -> list[Path]:
                return [file for file in job.folder.glob("out/*.rec") if file.is_symlink()]

            # The three ranks that wait are copied after a second. The fourth stays a link.
            job.wait_until(lambda: len(list(job.folder.glob("out/*.rec"))) == 4 and len(links()) == 1)
            live = links()[0].resolve().parent
            self.tool("watch", "--", "true")
            job.process.kill()
            job.finish()
            self.tool("watch", "--", "true")
            self.assertEqual(len(list(live.glob("*.rec"))), 4, "the ranks still run")
            job.signal_all(signal.SIGKILL)
            job.wait_until(lambda: not job.processes())
            # Another test's `watch` may be cleaning up at this moment.
            job.wait_until(lambda: self.tool("watch", "--", "true") and not live.exists())
            self.assertEqual(links(), [])
            self.assertEqual(self.tool_json("analyze", job.folder / "out", code=None)["coverage"]["files"], 4)


class NodesTest(ToolTest):
    """Each rank has a `watch` of its own, as if it were on a node of its own."""

    def start_nodes(
        self, stack: contextlib.ExitStack, count: int, behaviour: str, *flags: object, traced: bool = False
    ) -> list[Watched]:
        shared = {"WORLD_SIZE": str(count), "NCCL_COMM_ID": f"127.0.0.1:{self.folder.name}{count}"}
        before = ["strace", "-o", "trace", "-e", "trace=openat"] if traced else []
        flags = ("--out", self.folder / f"out{count}", *flags, "--")
        return [
            stack.enter_context(
                Watched(
                    *flags,
                    *ranks_of(LINKED_JOB, behaviour, str(rank)),
                    env=shared | {"ASAN_OPTIONS": f"detect_leaks={int(not traced)}"},
                    before=before,
                )
            )
            for rank in range(count)
        ]

    def test_every_node_acts_on_a_hang_and_one_speaks(self) -> None:
        hook = f'echo "$NCCL_SCENARIOS_REPORT" >>"{self.folder}/paths"'
        with contextlib.ExitStack() as stack:
            nodes = self.start_nodes(
                stack, 4, "stuck-loader", "--timeout", "3s", "--kill", "--json", "o.json", "--on-report", hook
            )
            for node in nodes:
                self.assertEqual((node.finish(), node.read_json("o.json")["culprits"]), (1, [2]), node.said)
                self.assertEqual(node.said.count("culprit: rank 2"), 1)
            self.assertEqual(["Culprit: rank 2." in node.said for node in nodes], [True, False, False, False])
            nodes[0].wait_until(
                lambda: (self.folder / "paths").exists() and (self.folder / "paths").read_text() != ""
            )
        self.assertEqual(len((self.folder / "paths").read_text().splitlines()), 1)
        self.assertEqual(self.tool_json("analyze", "out4", code=1)["culprits"], [2])

    def test_the_report_is_not_lost_with_the_node_that_would_print_it(self) -> None:
        with contextlib.ExitStack() as stack:
            nodes = self.start_nodes(
                stack, 3, "stuck-loader", "--timeout", "6s", "--on-report", "touch paged"
            )
            copies = self.folder / "out3"
            nodes[0].wait_until(lambda: sum(not file.is_symlink() for file in copies.glob("*.rec")) == 3)
            nodes[0].process.kill()
            nodes[1].wait_for("Culprit: rank 2.")
            nodes[1].wait_until((nodes[1].folder / "paged").exists)

    def test_a_deadlock_between_nodes_needs_no_timeout(self) -> None:
        with contextlib.ExitStack() as stack:
            nodes = self.start_nodes(stack, 4, "pipeline-receives-first", "--timeout", "1h")
            for node in nodes:
                node.wait_for("CYCLE culprit: rank 2")

    def test_the_last_node_of_a_healthy_job_reports_on_all_of_it(self) -> None:
        with contextlib.ExitStack() as stack:
            nodes = self.start_nodes(stack, 4, "healthy", "--json", self.folder / "o.json")
            self.assertEqual([(node.finish(), node.said) for node in nodes], [(0, "")] * 4)
        self.assertEqual(json.loads((self.folder / "o.json").read_text())["verdict"], "no-fault")

    def test_the_reads_grow_with_the_nodes_and_not_with_their_square(self) -> None:
        if not can_run("strace", "-o", os.devnull, "true"):
            self.skipTest("strace cannot run")
        count = 12
        with contextlib.ExitStack() as stack:
            nodes = self.start_nodes(stack, count, "stuck-loader", "--timeout", "8s", "--kill", traced=True)
            self.assertEqual({node.finish() for node in nodes}, {1}, nodes[0].said)
            traces = "".join((node.folder / "trace").read_text() for node in nodes)
        # One node looks three times before the timeout, and perhaps during a slow start.
        self.assertIn(len(re.findall(r'/out\d+/[^/]*\.rec", O_RDONLY', traces)), range(count - 1, 7 * count))


if __name__ == "__main__":
    unittest.main()
