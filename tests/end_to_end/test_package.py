"""The binary stands alone, and the installed and packaged copies work outside the checkout."""

import json
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import BINARY, ROOT, ToolTest
from watching import needs_stand_ins, python_line, report_outside_checkout

BUILD = BINARY.parent
MANUAL = BUILD / "tools" / "manual"


class PackageTest(ToolTest):
    def output_of(self, *command: object) -> str:
        done = subprocess.run(
            list(map(str, command)), cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def package(self, generator: str, pattern: str) -> Path:
        self.output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", self.folder)
        [package] = self.folder.glob(pattern)
        return package

    def assert_works_from(self, prefix: Path) -> None:
        for name in ("man/man1/nccl-scenarios.1*", "bash-completion/*/nccl-scenarios", "doc/*/LICENSE"):
            self.assertTrue(list(prefix.glob(f"share/{name}")), name)
        run = (prefix / "bin/nccl-scenarios", "run", "--backend", "sim", "--tag", "quick", "--json", "-")
        results = json.loads(self.output_of("env", "-i", *run))["results"]
        self.assertIn("pass", {result["status"] for result in results})

    def test_the_binary_needs_only_the_c_library(self) -> None:
        needed = set(re.findall(r"\(NEEDED\).*\[(\w+)", self.output_of("readelf", "--dynamic", BINARY)))
        if needed & {"libasan", "libtsan"}:
            self.skipTest("a sanitizer build")
        self.assertIn("libc", needed)
        self.assertLessEqual(needed, {"libc", "libm", "libdl", "librt", "libpthread", "ld"})

    def test_install(self) -> None:
        self.output_of("cmake", "--install", BUILD, "--component", "tool", "--prefix", self.folder / "prefix")
        self.assert_works_from(self.folder / "prefix")

    @needs_stand_ins
    def test_an_install_watches_a_python_job(self) -> None:
        self.output_of("cmake", "--install", BUILD, "--component", "tool", "--prefix", self.folder)
        said = report_outside_checkout(self.folder / "bin/nccl-scenarios", self.folder)
        self.assertRegex(said, f"culprit: rank 2 .*backward at {python_line('backward')}")

    def test_tarball(self) -> None:
        self.output_of("tar", "--strip-components=1", "-xf", self.package("TGZ", "*.tar.gz"))
        self.assert_works_from(self.folder)

    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "dpkg-dev is not installed")
    def test_debian_package(self) -> None:
        package = self.package("DEB", "*.deb")
        self.assertRegex(self.output_of("dpkg-deb", "--field", package, "Depends"), r"^libc6 [^,]*$")
        self.output_of("dpkg-deb", "--extract", package, "root")
        self.assert_works_from(self.folder / "root/usr")

    def test_the_commands_page_is_up_to_date(self) -> None:
        self.assertEqual(
            (ROOT / "docs/commands.md").read_text(),
            (MANUAL / "commands.md").read_text(),
            "stale: build the target update-commands-page",
        )

    @unittest.skipUnless(shutil.which("groff"), "groff is not installed")
    def test_the_man_page_renders_with_every_flag(self) -> None:
        command = ("groff", "-man", "-Tascii", "-ww", "-P-cbou", MANUAL / "nccl-scenarios.1")
        page = subprocess.run(command, capture_output=True, text=True, check=True)
        self.assertEqual(page.stderr, "")
        for flag in re.findall(r"--[a-z-]+", self.tool("run", "--help").stdout):
            self.assertIn(flag, page.stdout)

    def completions(self, line: str) -> list[str]:
        script = """source "$1"; COMP_LINE=$3 COMP_POINT=${#3} COMP_WORDBREAKS=' :='
            read -ra COMP_WORDS <<<"${3//:/ : }_"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _nccl_scenarios "$2"; echo "${COMPREPLY[@]}" """
        arguments = (MANUAL / "nccl-scenarios.bash", BINARY, f"nccl-scenarios {line}")
        return self.output_of("bash", "-c", script, "bash", *arguments).split()

    def test_completion(self) -> None:
        self.assertEqual(self.completions("ch"), ["check"])
        self.assertEqual(self.completions("run --back"), ["--backend"])
        self.assertEqual(self.completions("run --backend s"), ["sim"])
        self.assertEqual(self.completions("run --json "), [])
        self.assertIn("p2p/one-to-many:pinned", self.completions("run p2p/one-to"))
        self.assertIn("pinned", self.completions("run p2p/one-to-many:pi"))


if __name__ == "__main__":
    unittest.main()
