"""The examples in the README and docs/ work, each page in a scratch folder of its own.

A `scn` block must get the verdicts that it states. A block is saved if "Save it as `NAME`" follows. The `$
` commands of a `console` block run on sim, and must exit with 0, or as a closing `# exit N` says. Each line
shown under a command must be in its output, in that order; `...` stands for any text. Spacing and measured
times may differ. Every other number must match, so an example with a wrong culprit fails.

The README's tasks and the examples of `--help` run too. There, `torchrun` starts a job on the stand-ins.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from harness import BINARY, FIXTURES, ROOT, ToolTest
from watching import ON_FAKE_TORCH, PYTHON_JOBS, STAND_IN, needs_stand_ins

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n*(?:Save it as `([^`]+)`)?", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
ON_SIM = """
#!/bin/sh
case " $* " in
  *" --backend"*) ;;
  " watch --kill "*) shift && set -- watch --timeout 15s "$@" ;;
  " watch "*) shift && set -- watch --timeout 15s --kill "$@" ;;
  " run "* | " bench "* | " fuzz "* | " reproduce "*) set -- "$@" --backend sim ;;
esac
exec "$SCN_BINARY" "$@"
"""
TORCHRUN = f"""
#!/bin/sh
LD_LIBRARY_PATH='{STAND_IN}' exec '{ROOT}/tests/stand_in/launch' "0 1 2 3" '{sys.executable}' "$3" $MISTAKE 2
"""
CONSOLE = FIXTURES / "cases/jobs/stuck-loader-1/console.txt"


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


def tasks_of_readme() -> dict[str, list[str]]:
    """The commands under each heading that has any."""
    sections = re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    tasks = {title: re.findall(r"^nccl-scenarios .*", text, re.MULTILINE) for title, text in sections}
    return {title: commands for title, commands in tasks.items() if commands}


def commands_in(help_text: str) -> list[str]:
    return re.findall(r"^  (nccl-scenarios .*?)(?: +#.*)?$", help_text, re.MULTILINE)


class DocsTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("build/nccl-scenarios", ON_SIM).chmod(0o755)
        self.write("build/torchrun", TORCHRUN).chmod(0o755)
        (self.folder / "tests").symlink_to(ROOT / "tests")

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
            env=os.environ | ON_FAKE_TORCH | {"PATH": path, "SCN_BINARY": str(BINARY)},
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

    def test_the_help_leads_with_the_tasks_of_the_readme(self) -> None:
        lead = self.tool("--help").stdout.partition("Commands:")[0]
        tasks = re.findall(r"^(\S.*)\n((?:  .*\n)+)", lead, re.MULTILINE)
        self.assertEqual([(title, commands_in(text)) for title, text in tasks], [*tasks_of_readme().items()])

    @needs_stand_ins
    def test_the_tasks_of_the_readme(self) -> None:
        (watch, analyze), (check,), (run, compare), (emit, reproduce) = tasks_of_readme().values()
        shutil.copy(CONSOLE, self.folder / "slurm-1234.out")
        shutil.copy(PYTHON_JOBS / "job.py", self.folder / "train.py")
        self.run_command(f"MISTAKE=skips-backward {watch} # exit 1", "MISMATCH  culprit: rank 2")
        self.run_command(analyze, "ABSENT-RANK  no culprit; suspect: rank 1")
        shutil.copy(PYTHON_JOBS / "latent.py", self.folder / "train.py")
        self.run_command(f"MISTAKE=crossed-once {check} # exit 1", "COULD-HANG  rank 2")
        self.run_command(f"{run} && cp new.json old.json", "Verdict: the simulated node PASSED.")
        self.run_command(compare, "No regression")
        self.run_command(f"{emit} # exit 1", "MISMATCH  culprit: rank 2")
        self.run_command(f"{reproduce} # exit 1", "Wrote repro-hang.")

    @needs_stand_ins
    def test_each_command_has_examples_that_run(self) -> None:
        shutil.copy(CONSOLE, self.folder / "slurm-1234.out")
        shutil.copy(PYTHON_JOBS / "job.py", self.folder / "train.py")
        self.run_command("nccl-scenarios run --tag quick --json old.json", "")
        self.run_command("mkdir reports && cp old.json reports && cp old.json new.json", "")
        listed = self.tool("--help").stdout.partition("Commands:")[2]
        names = re.findall(r"^  ([a-z]+)  ", listed, re.MULTILINE)
        self.assertIn("watch", names)
        # In this order, each example finds the files that earlier ones have written.
        for name in names:
            examples = commands_in(self.tool(name, "--help").stdout)
            self.assertTrue(examples, name)
            for example in examples:
                done = self.shell(f"MISTAKE=skips-backward {example}")
                self.assertEqual(example.split()[1], name)
                self.assertIn(done.returncode, (0, 1), f"{example}\n{done.stdout}")

    def test_the_first_report_is_that_of_its_recordings(self) -> None:
        blocks = BLOCK.findall((ROOT / "README.md").read_text())
        report = next(text for kind, text, _ in blocks if kind == "text").removeprefix("nccl-scenarios: ")
        output = self.tool("analyze", FIXTURES / "evidence/torch-skips-backward", code=1).stdout
        self.assertIsNone(first_missing(report, output), output)

    def test_the_readme_lists_every_page(self) -> None:
        manual = (ROOT / "README.md").read_text().partition("## Manual")[2]
        for page in ROOT.glob("docs/*.md"):
            self.assertIn(f"(docs/{page.name})", manual)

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
