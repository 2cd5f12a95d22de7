"""What every end-to-end test needs: the built binary, a scratch folder and the shared data."""

import json
import mmap
import os
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SCN_BINARY", ROOT / "build" / "nccl-scenarios")).resolve()
SHARED = Path(os.environ.get("SCN_SHARED", ROOT.parent / "shared")).resolve()
FIXTURES = ROOT / "tests" / "fixtures"
# Enough correct programs for a verdict on the node. The slow sweep is left to test_catalogue.py.
BASIC = ("basic/*", "--exclude", "basic/size-sweep")
MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--bind-to",
    "none",
    "--mca",
    "btl",
    "self,vader",
]


def is_sanitized() -> bool:
    if not BINARY.exists():  # the release's tests run without this build
        return False
    with BINARY.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(b"san_init") >= 0


def ranks(text: str | None) -> set[int]:
    """The ranks in a cell of a table of answers, such as "0,3"."""
    return {int(rank) for rank in (text or "").split(",") if rank}


class ToolTest(unittest.TestCase):
    """Runs the tool in a scratch folder whose name has a space and a non-ASCII letter."""

    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="scn tést ")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def shared(self, name: str) -> Path:
        if not (SHARED / name).exists():
            self.skipTest(f"{SHARED / name} is absent")
        return SHARED / name

    def tool(
        self, *arguments: object, code: int | None = 0, env: dict[str, str] | None = None, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Fails the test unless the tool exits with `code`; None takes any."""
        options.setdefault("timeout", 300)
        done = subprocess.run(
            [BINARY, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            check=False,
            **options,
        )
        if code is not None:
            self.assertEqual(done.returncode, code, f"{arguments}\n{done.stdout}\n{done.stderr}")
        return done

    def tool_in_little_memory(self, *arguments: object, code: int) -> str:
        """Returns all that the tool printed."""
        command = [BINARY, *map(str, arguments)]
        with subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        self.assertEqual(os.waitstatus_to_exitcode(status), code, output)
        if not is_sanitized():  # a sanitizer's own memory would count
            self.assertLess(usage.ru_maxrss * 1024, 100e6)
        return output

    def tool_json(self, *arguments: object, **options: Any) -> Any:
        return json.loads(self.tool(*arguments, "--json", "-", **options).stdout)
