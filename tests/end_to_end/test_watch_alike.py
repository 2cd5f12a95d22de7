"""A program gives the same output alone and under `watch`: its signals, descriptors, terminal and exit."""

import os
import pty
import signal
import subprocess
import sys
import time
import unittest
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness import BINARY, ToolTest, is_sanitized
from watching import NO_NCCL, PATIENCE, Watched, processes_in

PORTRAIT = [sys.executable, "-B", str(Path(__file__).with_name("self_portrait.py"))]
LAST = signal.SIGRTMAX  # ends the portrait
SIGNALS = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, LAST})
Job = subprocess.Popen[bytes]


@contextmanager
def started(command: list[str], **options: Any) -> Iterator[Job]:
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "start_new_session": True} | options
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as job:
        try:
            yield job
        finally:
            for pid in {job.pid, *processes_in(job.pid)} if job.poll() is None else ():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def line_from(job: Job) -> str:
    assert job.stdout
    return job.stdout.readline().decode().strip()


def ending_of(job: Job) -> tuple[int, bytes, bytes]:
    assert job.stdout and job.stderr
    return job.wait(PATIENCE), job.stdout.read(), job.stderr.read().replace(f"{NO_NCCL}\n".encode(), b"")


def to_each_process(job: Job, number: int) -> None:
    """As Slurm signals a step."""
    for pid in processes_in(job.pid):
        os.kill(pid, number)


class AlikeTest(ToolTest):
    def alike(self, observe: Callable[[list[str]], Any]) -> Any:
        """`observe` gets the words to put before the command. Returns what it saw."""
        alone = observe([])
        self.assertEqual(observe([str(BINARY), "watch", "--"]), alone)
        return alone

    def alike_in_shell(self, before: str, command: list[str]) -> tuple[int, bytes, bytes]:
        def observe(watch: list[str]) -> tuple[int, bytes, bytes]:
            with started(
                ["bash", "-c", f'{before}; exec "$@"', "bash", *watch, *command], cwd=self.folder
            ) as job:
                return ending_of(job)

        return self.alike(observe)

    def test_descriptors_limits_and_variables(self) -> None:
        for before in (
            "true",
            "exec 7</dev/null 9>log <&-",
            "exec 2>&-",
            "umask 27; ulimit -n 90; ulimit -c 0",
        ):
            with self.subTest(before):
                self.assertIn(b"descriptor 1", self.alike_in_shell(before, [*PORTRAIT, "state"])[1])

    def test_ignored_and_blocked_signals(self) -> None:
        # Python changes some dispositions as it starts, and grep changes none.
        command = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]

        def observe(watch: list[str], ignored: list[int], blocked: list[int]) -> tuple[int, bytes, bytes]:
            def prepare() -> None:
                for number in ignored:
                    signal.signal(number, signal.SIG_IGN)
                signal.pthread_sigmask(signal.SIG_BLOCK, blocked)

            with started([*watch, *command], preexec_fn=prepare) as job:
                return ending_of(job)

        # A sanitizer takes the signals of faults for itself, before `watch` can see how they were set.
        faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE} if is_sanitized() else set()
        every = [number for number in SIGNALS if number not in faults]
        settings = [([], []), (every, []), ([], every), ([signal.SIGHUP], [signal.SIGTERM, signal.SIGCHLD])]
        seen = {self.alike(lambda watch, one=one: observe(watch, *one)) for one in settings}
        self.assertEqual(len(seen), len(settings))

    def test_each_signal_comes_once(self) -> None:
        senders: dict[str, Callable[[Job, int], None]] = {
            "the process": lambda job, number: os.kill(job.pid, number),
            "the group": lambda job, number: os.killpg(job.pid, number),
            "each process": to_each_process,
        }

        def observe(watch: list[str], sender: str, group: str) -> tuple[list[str], Any]:
            with started([*watch, *PORTRAIT, "signals", group]) as job:
                lines = [line_from(job)]
                for number in SIGNALS:
                    senders[sender](job, number)
                    lines.append(line_from(job))
                # Real-time signals are counted, so a burst must arrive whole.
                for _ in range(20):
                    senders[sender](job, signal.SIGRTMIN)
                senders[sender](job, LAST)
                return lines, ending_of(job)

        def expected(_: object) -> tuple[list[str], Any]:
            return ["ready", *map(str, map(int, SIGNALS))], (0, b"%d\n" % signal.SIGRTMIN * 20, b"")

        ways = [(sender, group) for sender in senders for group in ("our-group", "own-group")]
        with ThreadPoolExecutor(len(ways)) as pool:
            watched = pool.map(lambda way: observe([str(BINARY), "watch", "--"], *way), ways)
            for way, seen in zip(ways, watched, strict=True):
                with self.subTest(way):
                    self.assertEqual(seen, observe([], way[0], "our-group"))
                    self.assertEqual(seen, expected(way))

    def test_a_signal_to_the_process_and_soon_after_to_the_group_comes_twice(self) -> None:
        def observe(watch: list[str]) -> bytes:
            with started([*watch, *PORTRAIT, "signals"]) as job:
                line_from(job)
                for send in (os.kill, os.killpg):
                    send(job.pid, signal.SIGUSR1)
                    time.sleep(0.12)
                time.sleep(0.5)
                os.kill(job.pid, LAST)
                return ending_of(job)[1]

        self.assertEqual(self.alike(observe), b"%d\n" % signal.SIGUSR1 * 2)

    def test_a_signal_to_the_jobs_parent_reaches_it(self) -> None:
        def observe(watch: list[str]) -> tuple[int, bytes, bytes]:
            parent = ["bash", "-c", "trap 'echo heard' USR1; \"$@\"; exit", "bash"]
            with started([*parent, *watch, "sh", "-c", "kill -USR1 $PPID; exit 7"]) as job:
                return ending_of(job)

        self.assertEqual(self.alike(observe), (7, b"heard\n", b""))

    def test_sigkill_to_the_group_ends_a_job_that_has_made_a_group_of_its_own(self) -> None:
        def observe(watch: list[str]) -> tuple[int, bytes, bytes]:
            with started([*watch, "timeout", "1h", "sh", "-c", "echo ready; sleep 30; echo alive"]) as job:
                line_from(job)
                os.killpg(job.pid, signal.SIGKILL)
                return ending_of(job)

        self.assertEqual(self.alike(observe), (-signal.SIGKILL, b"", b""))

    def test_a_job_that_has_made_a_group_of_its_own_reads_from_the_terminal(self) -> None:
        def observe(watch: list[str]) -> tuple[int, bytes, bytes]:
            keyboard, terminal = pty.openpty()
            command = [
                "setsid",
                "--ctty",
                "bash",
                "-mc",
                '"$@"; exit',
                "bash",
                *watch,
                "timeout",
                "30",
                "head",
                "-1",
            ]
            with started(command, stdin=terminal, start_new_session=False, stderr=terminal) as job:
                os.write(keyboard, b"typed\n")
                ending = job.wait(PATIENCE), line_from(job).encode(), b""
            os.close(keyboard), os.close(terminal)
            return ending

        self.assertEqual(self.alike(observe), (0, b"typed", b""))

    def test_a_queued_signal_keeps_its_value(self) -> None:
        source = """
            #include <signal.h>
            #include <stdio.h>
            int main() {
              sigset_t one;
              siginfo_t info;
              sigemptyset(&one), sigaddset(&one, SIGRTMIN), sigprocmask(SIG_BLOCK, &one, 0);
              puts("ready"), fflush(stdout), sigwaitinfo(&one, &info);
              return info.si_value.sival_int;
            }
        """
        subprocess.run(["cc", self.write("value.c", source), "-o", self.folder / "value"], check=True)

        def observe(watch: list[str]) -> int:
            with started([*watch, str(self.folder / "value")]) as job:
                line_from(job)
                send = f"import ctypes; ctypes.CDLL(None).sigqueue({job.pid}, {signal.SIGRTMIN}, 42)"
                subprocess.run([sys.executable, "-c", send], check=True)
                return ending_of(job)[0]

        self.assertEqual(self.alike(observe), 42)

    def test_the_terminal_and_its_keys(self) -> None:
        def observe(watch: list[str], mode: str) -> Any:
            keyboard, terminal = pty.openpty()
            with started(
                ["setsid", "--ctty", *watch, *PORTRAIT, mode], stdin=terminal, start_new_session=False
            ) as job:
                os.close(terminal)
                lines = [line_from(job)]
                for key in b"\x03\x1c\x1a" if mode == "signals" else b"":
                    os.write(keyboard, bytes([key]))
                    lines.append(line_from(job))
                if mode == "signals":
                    os.kill(job.pid, LAST)
                ending = ending_of(job)
            os.close(keyboard)
            return lines, ending

        self.assertIn(b"in the foreground: True", self.alike(lambda watch: observe(watch, "state"))[1][1])
        keys = [str(int(number)) for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)]
        self.assertEqual(
            self.alike(lambda watch: observe(watch, "signals")), (["ready", *keys], (0, b"", b""))
        )

    def test_the_parent_sees_the_job_stop_and_go_on(self) -> None:
        def observe(watch: list[str], send: Callable[[int, int], None]) -> Any:
            options = {"stdin": subprocess.PIPE, "process_group": 0, "start_new_session": False}
            with started([*watch, "sh", "-c", "echo ready; exec cat"], **options) as job:
                assert job.stdin
                line_from(job)
                send(job.pid, signal.SIGTSTP)
                status = os.waitpid(job.pid, os.WUNTRACED)[1]
                send(job.pid, signal.SIGCONT)
                job.stdin.write(b"on")
                job.stdin.close()
                return os.WSTOPSIG(status), ending_of(job)

        for send in (os.kill, os.killpg):
            with self.subTest(send):
                self.assertEqual(
                    self.alike(lambda watch, send=send: observe(watch, send)),
                    (signal.SIGTSTP, (0, b"on", b"")),
                )

    def test_the_exit_status(self) -> None:
        endings = {"exit 0": 0, "exit 7": 7, "exit 255": 255, "kill -KILL $$": -9, "kill -SEGV $$": -11}
        endings |= {"kill -PIPE $$": -13, "kill -34 $$": -34, "kill -TERM 0": -15}
        for script, code in endings.items():
            with self.subTest(script):
                self.assertEqual(self.alike_in_shell("ulimit -c 0", ["sh", "-c", script])[0], code)

    def test_the_streams_and_the_arguments(self) -> None:
        command = ["sh", "-c", 'cat; printf "%s|" "$@"; echo oops >&2', "sh", "--json", "a b", "$HOME", ""]
        self.assertEqual(
            self.alike_in_shell(r"exec < <(printf '\377\0in')", command),
            (0, b"\xff\x00in--json|a b|$HOME||", b"oops\n"),
        )

    def test_a_pipe_ends_when_the_job_closes_it(self) -> None:
        def observe(watch: list[str]) -> Any:
            reader, writer = os.pipe()
            script = f"exec >&- {writer}>&-; read -r line"
            with started([*watch, "bash", "-c", script], stdin=subprocess.PIPE, pass_fds=[writer]) as job:
                os.close(writer)
                with os.fdopen(reader, "rb") as other:
                    return other.read(), line_from(job), job.poll()

        self.assertEqual(self.alike(observe), (b"", "", None))

    def test_a_crash_of_watch_leaves_the_job_its_signals_and_its_exit_code(self) -> None:
        # A file that is cut short under its mapping brings SIGBUS.
        script = r"""
            cd "$NCCL_SCENARIOS_RECORD"; exec 3<>a.rec.new
            { printf '\211SCNREC\n\2\0\0\0'; head -c 8000 /dev/zero; } >&3
            exec python3 -c 'if 1:
                import mmap, os, struct, time
                file = mmap.mmap(3, 0)
                struct.pack_into("<i", file, 12, os.getpid())
                struct.pack_into("<8H", file, 656, 728, 56, 16, 288, 16, 512, 128, 64)
                os.rename("a.rec.new", "a.rec")
                while not any(file[120:128]): time.sleep(0.02)
                os.truncate(3, 0)
                wait = "trap \"exit 7\" USR1; echo ready >&2; while sleep 0.05; do :; done"
                os.execlp("sh", "sh", "-c", wait)'
        """
        with Watched("--", "bash", "-c", script) as job:
            job.wait_for("watch has crashed")
            job.wait_for("ready")
            job.process.send_signal(signal.SIGUSR1)
            self.assertEqual(job.finish(), 7)


if __name__ == "__main__":
    unittest.main()
