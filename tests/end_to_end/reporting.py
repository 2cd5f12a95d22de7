"""What the tests of reports share: a few scenarios, a run of them on sim, and the schema."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness import ROOT, ToolTest

OLD_REPORT = ROOT / "tests/runtime/report/data/schema-1.json"
SCHEMA = ROOT / "docs/report.schema.json"
SCENARIOS = {
    "good.scn": "ranks 2..8\nrank all:\n  all_reduce count=16\n",
    "cycle.scn": """
        ranks 2
        expect hang
        rank all:
          warm_up
        rank 0:
          all_reduce count=1024
          stream_sync
          barrier
        rank 1:
          barrier
          all_reduce count=1024
        """,
    "risky.scn": "ranks 2\nexpect may-hang\nrank all:\n  broadcast count=16\n",
    "skipped.scn": "ranks 2\nrequires hardware\nrank all:\n  barrier\n",
    "timed.scn": """
        ranks 2
        rank all:
          warm_up
          for n in 16,256
            repeat 9
              timer_start t$n
              all_gather count=$n
              timer_stop t$n
            end
          end
        """,
}


def validator_python() -> str | None:
    """Debian's python3-jsonschema belongs to the system's Python, which need not be this one."""
    for python in filter(shutil.which, ("/usr/bin/python3", "python3")):
        probe = [python, "-c", "from jsonschema import Draft202012Validator"]
        if subprocess.run(probe, capture_output=True, check=False).returncode == 0:
            return python
    return None


class ReportTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        for name, text in SCENARIOS.items():
            self.write(name, text)

    def run_sim(
        self, *arguments: object, fault: str = "", env: dict[str, str] | None = None, **options: Any
    ) -> Any:
        env = (env or {}) | ({"NCCL_SCENARIOS_SIM_FAULT": fault} if fault else {})
        return self.tool("run", "--backend", "sim", *arguments, env=env, **options)

    def load(self, name: str | Path) -> Any:
        return json.loads((self.folder / name).read_text())

    def save(self, name: str, document: Any) -> None:
        self.write(name, json.dumps(document))
