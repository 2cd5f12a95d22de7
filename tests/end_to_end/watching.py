"""Runs programs under `watch`, on the stand-in CUDA and NCCL libraries."""

import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any, Self

from harness import BINARY

STAND_IN = BINARY.parent / "stand_in"
PATIENCE = 120  # seconds; only a failing test waits for so long

needs_stand_ins = unittest.skipUnless(STAND_IN.exists(), "a sanitized build has no stand-in libraries")


class Watched:
    """One `watch` in a scratch folder. Leaving the `with` block kills it and its job."""

    def __init__(self, *arguments: object, env: dict[str, str] | None = None) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="scn tést ")
        self.folder = Path(self.scratch.name)
        with (self.folder / "stdout").open("w") as out, (self.folder / "stderr").open("w") as errors:
            self.process = subprocess.Popen(
                [BINARY, "watch", *map(str, arguments)],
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
        try:
            os.killpg(self.process.pid, number)
        except ProcessLookupError:
            pass

    @property
    def output(self) -> str:
        return (self.folder / "stdout").read_text()

    @property
    def said(self) -> str:
        """What `watch` has printed, with its lines unwrapped."""
        return " ".join((self.folder / "stderr").read_text().split())

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            over = self.process.poll() is not None or time.monotonic() > deadline
            if text in self.said:
                return
            assert not over, f"watch never said '{text}': {self.said}"
            time.sleep(0.02)

    def finish(self) -> int:
        return self.process.wait(PATIENCE)

    def read_json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text())
