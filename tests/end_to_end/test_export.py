"""Exported programs compile and link against the real CUDA and NCCL, and run against pretend_gpu.cpp."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BINARY, ToolTest

NVCC = shutil.which("nvcc")
TOOLKIT = Path(NVCC or "/").resolve().parent.parent
HEADERS = "cuda_runtime.h nccl.h atomic cstdio cstdlib thread"
COMPILE = [
    "g++",
    "-std=c++17",
    "-Wall",
    "-Werror",
    "-Wno-unused-variable",
    "-pthread",
    "-isystem",
    TOOLKIT / "include",
]
LINK = [f"-L{TOOLKIT / 'lib64'}", f"-Wl,-rpath,{TOOLKIT / 'lib64'}", "-lnccl", "-lcudart"]

MIXED = """
    ranks 4
    comm odd ranks=1,3
    rank all:
      repeat 50
        all_reduce count=8
        repeat 4
          broadcast count=3 root=2
        end
      end
      group_start
      send to=next count=5
      recv from=prev count=5
      for peer in others
        send to=$peer count=7
        recv from=$peer count=7
      end
      group_end
    rank odd:
      all_gather count=9 comm=odd in_place=yes
    rank 0:
      for peer in 1..2
        send to=$peer count=2
      end
    rank 1,2:
      recv from=0 count=2
    """


def calls_of_mixed(rank: int) -> list[str]:
    calls = [f"init 4 {rank}"] + [f"init 2 {rank // 2}"] * (rank % 2)
    calls += (["all_reduce 8 0"] + ["broadcast 3 2"] * 4) * 50
    calls += [f"send 5 {(rank + 1) % 4}", f"recv 5 {(rank - 1) % 4}"]
    calls += [f"{call} 7 {peer}" for peer in range(4) if peer != rank for call in ("send", "recv")]
    return (
        calls
        + ["all_gather 9 0"] * (rank % 2)
        + [["send 2 1", "send 2 2"], ["recv 2 0"], ["recv 2 0"], []][rank]
    )


def run(*command: object, **options: object) -> subprocess.CompletedProcess[str]:
    options.setdefault("timeout", 600)
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)


class ExportTextTest(ToolTest):
    def test_equal_ranks_and_repeats_are_folded(self) -> None:
        source = self.tool("export", self.write("mixed.scn", MIXED)).stdout
        self.assertIn("// all_reduce count=8\n", source)
        self.assertEqual(
            [source.count(f"CHECK(nccl{call}(") for call in ("AllReduce", "Broadcast", "Send")], [1, 1, 3]
        )
        self.assertLess(len(source.splitlines()), 170)

    def test_a_scenario_is_not_overwritten(self) -> None:
        path = self.write("job.scn", "ranks 2\n")
        self.assertIn("names a scenario", self.tool("export", path, "--out", path, code=2).stderr)
        self.assertEqual(path.read_text(), "ranks 2\n")

    def test_refusals_give_the_reason_and_write_nothing(self) -> None:
        stale = "ranks 2\nstream s\nrank all:\nall_reduce count=9\ncopy_to_host memory=pinned stream=s"
        for text, reason in [
            (stale, "does not check"),
            ("ranks 2\nlayout single-thread\nrank all:\nall_reduce count=1", "single-thread"),
            ("ranks 1000\nrank all:\nall_reduce count=1", "up to 128 ranks"),
        ]:
            self.assertIn(
                reason, self.tool("export", self.write("a.scn", text), "--out", "a.cu", code=2).stderr
            )
            self.assertFalse((self.folder / "a.cu").exists())


class ExportBuildTest(ToolTest):
    @classmethod
    def setUpClass(cls) -> None:
        if not NVCC or run(*COMPILE, "-E", "-xc++", "-", input="#include <nccl.h>").returncode != 0:
            raise unittest.SkipTest("needs a CUDA toolkit and NCCL's header")
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.prelude, cls.pretend = Path(scratch.name, "prelude.h"), Path(scratch.name, "pretend.so")
        cls.prelude.write_text("".join(f"#include <{header}>\n" for header in HEADERS.split()))
        run(*COMPILE, cls.prelude).check_returncode()
        run(
            "g++", "-shared", "-fPIC", Path(__file__).with_name("pretend_gpu.cpp"), "-o", cls.pretend
        ).check_returncode()

    def compile(self, source: Path, precompiled: bool = False) -> subprocess.CompletedProcess[str]:
        output = ["-o", source.with_suffix("")]
        if "__global__" in source.read_text():
            return run(NVCC, source, *output, "-lnccl")
        return run(*COMPILE, *["-include", self.prelude] * precompiled, "-xc++", source, *output, *LINK)

    def execute(
        self, program: Path, timeout: float = 120, **machine: str
    ) -> subprocess.CompletedProcess[str]:
        return run(program, env={"LD_PRELOAD": str(self.pretend)} | machine, timeout=timeout)

    def build(self, text: str, *flags: str, name: str = "a.scn") -> Path:
        self.tool("export", self.write(name, text), "--out", "repro.cu", *flags)
        done = self.compile(self.folder / "repro.cu")
        self.assertEqual(done.returncode, 0, done.stderr)
        return self.folder / "repro"

    def test_each_rank_makes_its_own_calls_in_order(self) -> None:
        for layout in ("threads", "processes"):
            output = self.execute(self.build(MIXED, "--layout", layout)).stdout
            self.assertTrue(output.endswith("completed\n"), output)
            self.assertNotIn("NCCL_", output)
            for rank in range(4):
                self.assertEqual(re.findall(f"rank {rank} on GPU {rank}: (.*)", output), calls_of_mixed(rank))

    def test_warm_up_matches_even_when_the_steps_do_not(self) -> None:
        text = "ranks 2\nexpect hang\nrank all:\nwarm_up\nrank 0:\nall_reduce count=8\nsend to=1 count=5"
        calls = re.findall("rank 1 on GPU 1: (.*)", self.execute(self.build(text)).stdout)
        self.assertEqual(calls, ["init 2 1", "all_reduce 8 0", "recv 1 0"])

    def test_a_helper_thread_runs_on_its_ranks_gpu(self) -> None:
        text = "ranks 2\nrank all thread local:\nall_reduce count=6\nrank all:\nthread_start local"
        output = self.execute(self.build(text)).stdout
        self.assertEqual((output.count("on GPU 1: all_reduce 6"), output.count("completed")), (1, 1))

    def test_a_missing_barrier_is_not_met_by_the_teardown(self) -> None:
        program = self.build("ranks 2\nexpect hang\nrank 0:\nbarrier")
        self.assertRaises(subprocess.TimeoutExpired, self.execute, program, timeout=1)

    def test_sharing_one_gpu(self) -> None:
        program = self.build(MIXED)
        self.assertRegex(
            self.execute(program, PRETEND_GPUS="1").stdout, "(?s)GPU_ENABLE=1.*rank 3 on GPU 0.*completed"
        )
        for machine, cause in [
            ({"PRETEND_GPUS": "1", "PRETEND_NCCL": "22809"}, "2.30"),
            ({"PRETEND_GPUS": "0"}, "no usable GPU"),
        ]:
            done = self.execute(program, **machine)
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn(cause, done.stderr)
        output = self.execute(
            self.build(MIXED, "--layout", "processes"), PRETEND_GPUS="1", PRETEND_NCCL="22203"
        ).stdout
        self.assertEqual(len(set(re.findall("NCCL_HOSTID=.*", output))), 4)

    def test_text_stays_text(self) -> None:
        text = "# é */ ??/\nranks 2\nenv NCCL_ALGO=Ring;^tree\n"
        text += "stream int\nrank all:\nall_reduce count=1 stream=int # \\"
        output = self.execute(self.build(text, name="a\n#error b\\.scn")).stdout
        self.assertIn("NCCL_ALGO=Ring;^tree\n", output)
        self.assertIn("rank 0 on GPU 0: all_reduce 1 0", output)

    def test_a_fixed_peer_is_written_out_wherever_it_stands(self) -> None:
        text = "ranks 2\nrank all:\n window_register\nrank 0:\n signal to=1\nrank 1:\n wait_signal from=0\n"
        source = self.tool("export", self.write("a.scn", text)).stdout
        self.assertIn("CHECK(ncclSignal(1, 0, 0, 0, world, stream));", source)
        self.assertIn("one = {1, 0, 0, 0};", source)

    def try_scenario(self, number: int, entry: dict[str, str]) -> str:
        source = self.folder / f"program{number}.cu"
        exported = run(BINARY, "export", entry["name"], "--out", source)
        if exported.returncode != 0:
            return "refused" if "cannot export" in exported.stderr else exported.stderr
        built = self.compile(source, precompiled=True)
        if built.returncode != 0:
            return "newer NCCL" if "#error" in built.stderr else built.stderr
        if entry["expect"] != "ok" or "__global__" in source.read_text():
            return "built"
        done = self.execute(source.with_suffix(""))
        return "built" if done.stdout.endswith("completed\n") else f"exit {done.returncode}: {done.stderr}"

    def test_every_catalogue_scenario(self) -> None:
        one_per_matrix = {entry["name"].split("[")[0]: entry for entry in self.tool_json("list")["scenarios"]}
        entries = list(one_per_matrix.values())
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            ends = list(pool.map(self.try_scenario, range(len(entries)), entries))
        for entry, end in zip(entries, ends, strict=True):
            with self.subTest(entry["name"]):
                self.assertIn(end, ("built", "refused", "newer NCCL"))
        print({end: ends.count(end) for end in ("built", "refused", "newer NCCL")})
        self.assertGreater(ends.count("built"), 0.9 * len(entries))


if __name__ == "__main__":
    unittest.main()
