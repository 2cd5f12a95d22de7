"""The wheel and the tarball that tools/make-release leaves in dist/ work on an old C library."""

import json
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

from harness import ROOT, ToolTest
from watching import STAND_IN, python_line, report_outside_checkout

OLDEST_GLIBC = (2, 28)
C_LIBRARY = {"libc", "libm", "libdl", "librt", "libpthread", "ld"}


def unportable_needs(dynamic_section: str, versions: str) -> set[str]:
    """From readelf's output: the libraries and symbol versions that a machine with the oldest glibc lacks."""
    needs = set(re.findall(r"\(NEEDED\).*\[(\w+)", dynamic_section)) - C_LIBRARY
    needs |= set(re.findall(r"\((RPATH|RUNPATH)\)", dynamic_section))
    for name in re.findall(r"Name: (\S+)\s+Flags", versions):
        number = re.fullmatch(r"GLIBC_(\d+)\.(\d+)(\.\d+)?", name)
        if not number or (int(number[1]), int(number[2])) > OLDEST_GLIBC:
            needs.add(name)
    return needs


class RuleTest(unittest.TestCase):
    def test_newer_versions_and_other_libraries_are_found(self) -> None:
        dynamic = "(NEEDED) Shared library: [libc.so.6]\n(NEEDED) Shared library: [libre2.so.9]\n(RPATH) [/x]"
        names = ("GLIBC_2.2.5", "GLIBC_2.9", "GLIBC_2.28", "GLIBC_2.34", "GLIBC_ABI_DT_RELR", "GLIBCXX_3.4")
        versions = "".join(f"  0x10:   Name: {name}  Flags: none  Version: 2\n" for name in names)
        self.assertEqual(
            unportable_needs(dynamic, versions),
            {"libre2", "RPATH", "GLIBC_2.34", "GLIBC_ABI_DT_RELR", "GLIBCXX_3.4"},
        )


class ReleaseTest(ToolTest):
    def output_of(self, *command: object) -> str:
        done = subprocess.run(
            list(map(str, command)), cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def released(self, pattern: str) -> Path:
        found = list((ROOT / "dist").glob(pattern))
        if not found:
            self.skipTest(f"dist/ has no {pattern}; tools/make-release makes it")
        return found[0]

    def assert_portable(self, program: Path) -> None:
        # The recorder and the witness are inside the program, which unpacks them for a job.
        unpacked = Path(self.output_of(program, "watch", "--", "printenv", "LD_PRELOAD").split("$")[0])
        for file in (program, unpacked / "recorder.so", unpacked / "witness"):
            versions = self.output_of("readelf", "--version-info", file).partition("Version needs")[2]
            self.assertIn("GLIBC_", versions)
            dynamic = self.output_of("readelf", "--dynamic", file).replace("[nccl-scenarios-preload.so]", "")
            self.assertEqual(unportable_needs(dynamic, versions), set())
        self.assertEqual(set(re.findall(rb"compilation tools, release (\d+)", program.read_bytes())), {b"12"})
        report = json.loads(
            self.output_of("env", "-i", program, *"run --backend sim --tag quick --json -".split())
        )
        self.assertEqual(report["verdict"]["state"], "passed")

    def install_wheel(self) -> Path:
        wheel = self.released("*-py3-none-manylinux_2_28_*.whl")
        self.output_of(sys.executable, "-m", "venv", "venv")
        self.output_of("venv/bin/python", "-m", "pip", "install", "--no-index", wheel)
        return self.folder / "venv/bin/nccl-scenarios"

    @unittest.skipUnless(STAND_IN.exists(), "the stand-in libraries are absent; tools/run-tests builds them")
    def test_the_wheel_watches_a_python_job(self) -> None:
        said = report_outside_checkout(self.install_wheel(), self.folder)
        self.assertRegex(said, f"culprit: rank 2 .*backward at {python_line('backward')}")

    def test_the_wheel_installs_in_a_fresh_environment(self) -> None:
        self.assert_portable(self.install_wheel())
        self.assertTrue((self.folder / "venv/share/doc/nccl-scenarios/docs/watch.md").exists())
        self.assertTrue(os.access(self.folder / "venv/bin/nccl-scenarios-health-check", os.X_OK))
        self.assertTrue((self.folder / "venv/share/man/man1/nccl-scenarios.1").exists())

    def test_the_tarball(self) -> None:
        self.output_of("tar", "--strip-components=1", "-xf", self.released("*-linux-*.tar.gz"))
        self.assert_portable(self.folder / "bin/nccl-scenarios")


if __name__ == "__main__":
    unittest.main()
