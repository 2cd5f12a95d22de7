"""The examples in the README and docs/ work, each page in a scratch folder of its own.

A `scn` block must get the verdicts that it states. A block is saved if "Save it as `NAME`" follows. The `$
` commands of a `console` block run on sim, and must exit with 0, or as a closing `# exit N` says. Each line
shown under a command must be in its output, in that order; `...` stands for any text. Spacing and measured
times may differ. Every other number must match, so an example with a wrong culprit fails.
"""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path

from harness import BINARY, FIXTURES, ROOT, ToolTest

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n*(?:Save it as `([^`]+)`)?", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
ON_SIM = """
#!/bin/sh
case " $* " in
  *" --backend"*) ;;
  " run "* | " bench "* | " fuzz "* | " reproduce "*) set -- "$@" --backend sim ;;
esac
exec "$SCN_BINARY" "$@"
"""


def loosely(text: str) -> str:
    return re.sub(r"\d[\d.]* (s|ms|us)\b", "TIME", " ".join(text.split()))


def first_missing(shown: str, output: str) -> str | None:
    """The first line of an example that the output lacks."""
    rest = loosely(output)
    for line in shown.splitlines():
        for part in filter(None, map(loosely, line.split("..."))):
            found = re.search(
                rf"(?<!\d){re.escape(part)}(?![.,]*\d)" if part[-1].isdigit() else re.escape(part), rest
            )
            if not found:
                return line
            rest = rest[found.end() :]
    return None


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class DocsTest(ToolTest):
    def check_scenario(self, text: str, name: str) -> None:
        self.write(name, text)
        done = self.shell(f"nccl-scenarios check {name} --json -")
        self.assertIn(done.returncode, (0, 1), done.stdout)
        for result in json.loads(done.stdout)["results"]:
            self.assertEqual(result["verdict"], result["expect"], text)

    def shell(self, command: str) -> subprocess.CompletedProcess[str]:
        path = f"{self.folder / 'build'}:{os.environ['PATH']}"
        return subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self.folder,
            env=os.environ | {"PATH": path, "SCN_BINARY": str(BINARY)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )

    def run_command(self, command: str, shown: str) -> None:
        done = self.shell(command)
        stated = re.search(r"# exits? (\d+)$", command)
        self.assertEqual(done.returncode, int(stated[1]) if stated else 0, f"{command}\n{done.stdout}")
        self.assertIsNone(first_missing(shown, done.stdout), f"{command}\n{done.stdout}")

    def test_a_wrong_culprit_is_noticed(self) -> None:
        output = "PASS  a  0.31 s  hang, culprit: ranks 1,2\n"
        self.assertIsNone(first_missing("PASS a 12.00 s ... culprit: ranks 1,2", output))
        for wrong in ("culprit: ranks 1,3", "culprit: ranks 1", "culprit: ranks 1,2\nPASS"):
            self.assertIsNotNone(first_missing(wrong, output))

    def test_examples(self) -> None:
        examples = 0
        for page in PAGES:
            self.setUp()
            self.write("build/nccl-scenarios", ON_SIM).chmod(0o755)
            (self.folder / "tests").symlink_to(ROOT / "tests")
            with self.subTest(page=page.name):
                for kind, text, name in BLOCK.findall(page.read_text()):
                    examples += kind in ("scn", "console")
                    if kind == "scn":
                        self.check_scenario(text, name or "example.scn")
                    elif kind == "console":
                        for command, shown in COMMAND.findall(text):
                            self.run_command(command, shown)
                    elif name:
                        self.write(name, text)
        self.assertGreater(examples, 0)

    def test_the_first_report_is_that_of_its_recordings(self) -> None:
        blocks = BLOCK.findall((ROOT / "README.md").read_text())
        report = next(text for kind, text, _ in blocks if kind == "text").removeprefix("nccl-scenarios: ")
        # The job's source file is not at hand, so `analyze` cannot quote it.
        shown = re.sub(r"^  train.py:\d+  .*", "", report, flags=re.MULTILINE)
        output = self.tool("analyze", FIXTURES / "evidence/torch-skips-backward", code=1).stdout
        self.assertIsNone(first_missing(shown, output), output)

    def test_links(self) -> None:
        for page in PAGES:
            for target, anchor in re.findall(
                r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())
            ):
                with self.subTest(page=page.name, link=target, anchor=anchor):
                    linked = page.parent / target if target else page
                    self.assertTrue(linked.exists())
                    if anchor:
                        self.assertIn(anchor, anchors_of(linked))


if __name__ == "__main__":
    unittest.main()
