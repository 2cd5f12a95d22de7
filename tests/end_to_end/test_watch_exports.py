"""`watch` sees an exported scenario from outside, and must agree with `run`, which knows the whole program."""

import re
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from harness import ROOT, ToolTest
from watching import STAND_IN, Watched, needs_stand_ins


class Outcome(NamedTuple):
    code: int
    said: str
    report: Any


def for_host_compiler(source: str) -> str:
    """Kernels become host functions, which the stand-in runtime launches by name."""
    source = re.sub(
        r"(\w+)<<<1, 1, 0, (\w+)>>>(\(.*\));", r'cudaLaunchKernel("\1", \2, [=] { \1\3; });', source
    )
    source = re.sub(r"cudaFuncGetAttributes\(&\w+, (\w+)\)", r'cudaLoadKernel("\1")', source)
    source = re.sub(r'asm volatile.*"=l"\((\w+)\)\)', r"\1 = gpu_time()", source)
    return source.replace("__global__ ", "")


def one_program(sources: dict[str, str]) -> str:
    """Compiles far sooner than a program for each. Its argument is the name of the scenario to run."""
    headers = {
        line for source in sources.values() for line in re.findall("^#include.*", source, re.MULTILINE)
    }
    text = "\n".join(sorted(headers)) + "\n#include <cstring>\n"
    text += "auto gpu_time() { usleep(100); return std::chrono::steady_clock::now().time_since_epoch().count(); }\n"
    main = "int main(int, char** words) {\n"
    for number, (name, source) in enumerate(sources.items()):
        body = re.sub("^#include.*", "", for_host_compiler(source), flags=re.MULTILINE)
        body = body.replace("int main()", "void main()")
        text += f'namespace export{number} {{\n#line 1 "repro.cu"\n{body}}}\n'
        main += f'  if (!strcmp(words[1], "{name}")) export{number}::main();\n'
    return text + main + "}\n"


@needs_stand_ins
class WatchExportsTest(ToolTest):
    def build(self, names: list[str]) -> tuple[Path, list[str]]:
        """Returns the program, and the names that can be exported."""
        exports = {name: self.tool("export", name, code=None) for name in names}
        sources = {name: done.stdout for name, done in exports.items() if done.returncode == 0}
        source, program = self.write("exports.cpp", one_program(sources)), self.folder / "exports"
        flags = ["-std=c++20", "-g1", "-w", "-pthread", f"-I{ROOT}/tests/stand_in/include", f"-L{STAND_IN}"]
        subprocess.run(["g++", *flags, source, "-o", program, "-lnccl", "-lcuda", "-ldl"], check=True)
        return program, list(sources)

    def watch(self, program: Path, name: str, timeout: str, **env: str) -> Outcome:
        with Watched("--timeout", timeout, "--kill", "--json", "o.json", "--", program, name, env=env) as job:
            code = job.finish()
            self.assertTrue((job.folder / "o.json").exists(), f"{name}: {job.said}")
            return Outcome(code, job.said, job.read_json("o.json"))

    def test_the_catalogue(self) -> None:
        entries = self.tool_json("list")["scenarios"]
        faulty = [
            entry
            for entry in entries
            if entry["expect"] == "hang"
            or (entry["expect"] == "may-hang" and entry["name"].startswith("cuda/"))
        ]
        families = {entry["scenario"] for entry in faulty}
        twins = [entry for entry in entries if entry["expect"] == "ok" and entry["scenario"] in families]
        program, names = self.build([entry["name"] for entry in faulty + twins])
        import shutil, json

        shutil.copy(program, "/tmp/w/exports")
        cases = self.tool_json("run", "--backend", "sim", "--timeout", "2s", *names, code=None)
        json.dump(cases, open("/tmp/w/cases.json", "w"))
        json.dump(names, open("/tmp/w/names.json", "w"))


if __name__ == "__main__":
    unittest.main()
