"""Runs programs under `watch`, on the stand-in CUDA and NCCL libraries."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from harness import BINARY, ROOT, is_sanitized

STAND_IN = BINARY.parent / "stand_in"
LINKED_JOB, DLOPEN_JOB = STAND_IN / "linked_job", STAND_IN / "dlopen_job"
PATIENCE = 120  # seconds; only a failing test waits for so long

ALL_DONE = [f"rank {rank} is done" for rank in range(4)]
NO_NCCL = "nccl-scenarios: the job made no NCCL communicator that the recorder could see"

needs_stand_ins = unittest.skipIf(is_sanitized(), "a sanitized build has only some of the stand-in programs")


def ranks_of(program: object, mistake: str, ranks: str = "0 1 2 3") -> list[object]:
    """The command that starts those ranks of the stand-in job, in which rank 2 makes the mistake."""
    return [ROOT / "tests/stand_in/launch", ranks, program, mistake, 2]


def can_run(*command: str) -> bool:
    return (
        shutil.which(command[0]) is not None
        and subprocess.run(command, capture_output=True, check=False).returncode == 0
    )


def with_own_mounts(script: str) -> list[str]:
    """A command that runs the script in a mount namespace of its own, and then the words that follow."""
    if not can_run("unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", "/dev/shm"):
        raise unittest.SkipTest("this machine allows no mount namespace")
    return ["unshare", "-rm", "bash", "-ec", f'{script}\nexec "$@"', "bash"]


def processes_in(session: int) -> list[int]:
    """Those that are running. A process shows as a zombie once its main thread has ended."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, _, _, own_session = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
            if int(own_session) == session and (state != "Z" or len(os.listdir(folder / "task")) > 1):
                found.append(int(folder.name))
    return found


class Watched:
    """One `watch` in a scratch folder. Leaving the `with` block kills it and its job."""

    def __init__(
        self,
        *arguments: object,
        env: dict[str, str] | None = None,
        before: Sequence[object] = (),
        binary: Path = BINARY,
    ) -> None:
        """`before` is a command that starts `watch`."""
        self.scratch = tempfile.TemporaryDirectory(prefix="scn tést ")
        self.folder = Path(self.scratch.name)
        with (self.folder / "stdout").open("w") as out, (self.folder / "stderr").open("w") as errors:
            self.process = subprocess.Popen(
                [*map(str, before), binary, "watch", *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | {"LD_LIBRARY_PATH": str(STAND_IN)} | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.signal_all(signal.SIGTERM)
        self.finish()
        self.signal_all(signal.SIGKILL)
        self.scratch.cleanup()

    def signal_all(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    @property
    def output(self) -> str:
        return (self.folder / "stdout").read_text()

    @property
    def said(self) -> str:
        """What `watch` has printed, with its lines unwrapped."""
        return " ".join((self.folder / "stderr").read_text().split())

    def processes(self) -> list[int]:
        """Those of `watch` and its job that are running."""
        return processes_in(self.process.pid)

    def wait_until(self, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not holds():
            assert time.monotonic() < deadline, f"the wait was in vain: {self.said}"
            time.sleep(0.02)

    def wait_for(self, text: str) -> None:
        self.wait_until(lambda: text in self.said or self.process.poll() is not None)
        assert text in self.said, f"watch never said '{text}': {self.said}"

    def finish(self) -> int:
        return self.process.wait(PATIENCE)

    def read_json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text())


PYTHON_JOBS = ROOT / "tests/stand_in/python"
ON_FAKE_TORCH = {
    "PYTHONPATH": f"{PYTHON_JOBS}:{PYTHON_JOBS / 'site-packages'}",
    "PYTHONDONTWRITEBYTECODE": "1",
}


def python_ranks(mistake: str, ranks: str = "0 1 2 3", python: str = sys.executable) -> list[object]:
    """Like ranks_of(), for the Python job. It needs ON_FAKE_TORCH."""
    return [ROOT / "tests/stand_in/launch", ranks, python, PYTHON_JOBS / "job.py", mistake, 2]


def report_outside_checkout(binary: Path, folder: Path) -> str:
    """What an installed program says of the Python job. All that the job needs is copied to the folder."""
    jobs = shutil.copytree(PYTHON_JOBS, folder / "jobs")
    launch = shutil.copy(ROOT / "tests/stand_in/launch", jobs)
    for library in STAND_IN.glob("*.so*"):
        shutil.copy(library, jobs)
    env = {"LD_LIBRARY_PATH": str(jobs), "PYTHONPATH": str(jobs / "site-packages")}
    command = [launch, "0 1 2 3", sys.executable, jobs / "job.py", "skips-backward", 2]
    with Watched("--timeout", "15s", "--kill", "--out", "out", "--", *command, env=env, binary=binary) as job:
        job.finish()
        return job.said


def python_line(comment: str, file: str = "job.py") -> str:
    """ "job.py:12" for the line that ends with the comment."""
    lines = (PYTHON_JOBS / file).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return f"{Path(file).name}:{number}"
