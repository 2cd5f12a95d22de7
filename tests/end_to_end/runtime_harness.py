"""What the tests of `run` share: small scenarios, planted faults and a look at the worker processes."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import BINARY, ToolTest

FINE = """
    ranks 2..8
    rank all:
      all_reduce count=1024
      stream_sync
    """

# The last rank never joins the all-reduce, in which the others wait on line 6.
ABSENT = """
    ranks 2..8
    rank all:
      warm_up
    rank 0..last-1:
      all_reduce count=1024
      stream_sync
    """

SLEEPER = """
    ranks 2..8
    rank all:
      sleep 5min
    """


def fault(text: str) -> dict[str, str]:
    return {"NCCL_SCENARIOS_SIM_FAULT": text}


def read(path: Path) -> bytes:
    """Empty if the process has gone meanwhile."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


class RunTest(ToolTest):
    """Marks every process that a test starts, and fails the test if one outlives it."""

    def setUp(self) -> None:
        super().setUp()
        self.mark = {"SCN_TEST_FOLDER": str(self.folder)}
        for name, text in (("fine.scn", FINE), ("absent.scn", ABSENT), ("sleeper.scn", SLEEPER)):
            self.write(name, text)

    def tearDown(self) -> None:
        self.wait_for(lambda: not self.processes(), "processes were left behind")

    def processes(self, word: str = "") -> list[int]:
        """Those of this test whose first argument is `word`, if that is given."""
        entry = f"SCN_TEST_FOLDER={self.folder}".encode()
        return [
            int(folder.name)
            for folder in Path("/proc").glob("[0-9]*")
            if entry in read(folder / "environ").split(b"\0")
            and (not word or read(folder / "cmdline").split(b"\0")[1:2] == [word.encode()])
        ]

    def working(self) -> list[int]:
        """The workers that have a job."""
        return [pid for pid in self.processes("worker") if b"scn-progress" in read(Path(f"/proc/{pid}/maps"))]

    def wait_for(self, condition: Callable[[], Any], complaint: str = "it did not happen") -> Any:
        deadline = time.monotonic() + 60
        while not (value := condition()):
            self.assertLess(time.monotonic(), deadline, complaint)
            time.sleep(0.02)
        return value

    def sim(self, *arguments: object, env: dict[str, str] | None = None, code: int = 0) -> Any:
        """The report of a run on sim."""
        return self.tool_json("run", "--backend", "sim", *arguments, env=self.mark | (env or {}), code=code)

    def one(self, text: str, *arguments: object, **options: Any) -> Any:
        """The result of a scenario with one case."""
        (result,) = self.sim(self.write("case.scn", text).name, *arguments, **options)["results"]
        return result

    def launch(
        self, command: list[object], env: dict[str, str] | None = None, **options: Any
    ) -> subprocess.Popen[str]:
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.STDOUT)
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=self.folder,
            env=os.environ | self.mark | (env or {}),
            text=True,
            **options,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def start(self, *arguments: object, **options: Any) -> subprocess.Popen[str]:
        """A run on sim that writes report.json."""
        return self.launch(
            [BINARY, "run", "--backend", "sim", "--json", "report.json", *arguments], **options
        )

    def finish(self, process: subprocess.Popen[str], code: int) -> str:
        output = process.communicate(timeout=200)[0]
        self.assertEqual(process.returncode, code, output)
        return output

    def saved(self, name: str = "report.json") -> Any:
        return json.loads(read(self.folder / name) or '{"results": []}')

    def assert_ends(self, result: Any, status: str, outcome: str | None) -> None:
        self.assertEqual((result["status"], result.get("outcome")), (status, outcome), result)
