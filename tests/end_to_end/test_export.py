"""Exported programs compile and link against the real CUDA and NCCL, and run on the stand-ins."""

import os
import re
import shutil
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

from exporting import INCLUDE, one_program
from harness import ToolTest
from watching import PATIENCE, STAND_IN, needs_stand_ins

NVCC = shutil.which("nvcc")
TOOLKIT = Path(NVCC or "/").resolve().parent.parent
GXX = ["g++", "-std=c++17", "-Wall", "-Werror", "-Wno-unused-variable", "-pthread"]
GXX += ["-isystem", TOOLKIT / "include", "-xc++"]
# 177 and 550 are nvcc's numbers for an unused variable.
STRICT_NVCC = [
    NVCC,
    "-Werror=all-warnings",
    "-diag-suppress=177,550",
    "-Xcompiler=-Wall,-Werror,-Wno-unused-variable",
]
ON_STAND_INS = {
    "LD_LIBRARY_PATH": str(STAND_IN),
    "LD_PRELOAD": "libsim_cudart.so libnccl.so.2",
    "STAND_IN_BRIEF": "1",
    "STAND_IN_LOG": "1",
}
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


def has_kernels(source: str) -> bool:
    return "__global__" in source


def with_new_globals(sources: dict[str, str]) -> list[str]:
    """A few names whose sources have, between them, every unindented line of code."""

    def globals_of(name: str) -> set[str]:
        return set(re.findall(r"^[^\s/].*", re.sub(r"\d+", "", sources[name]), re.MULTILINE))

    lines = {name: globals_of(name) for name in sources}
    chosen, left = [], set().union(*lines.values())
    while left:
        chosen.append(max(lines, key=lambda name: len(lines[name] & left)))
        left -= lines[chosen[-1]]
    return chosen


@needs_stand_ins
class ExportBuildTest(ToolTest):
    @classmethod
    def setUpClass(cls) -> None:
        probe = NVCC and run(*GXX, "-E", "-", input="#include <nccl.h>\nNCCL_VERSION_CODE")
        if not probe or probe.returncode != 0:
            raise unittest.SkipTest("needs a CUDA toolkit and NCCL's header")
        cls.nccl_version = int(probe.stdout.split()[-1])

    def compile(self, source: Path) -> subprocess.CompletedProcess[str]:
        output = ["-o", source.with_suffix("")]
        if has_kernels(source.read_text()):
            return run(*STRICT_NVCC, source, *output, "-lnccl")
        return run(*GXX, source, *output, *LINK)

    def execute(
        self, *command: object, timeout: float = PATIENCE, **machine: str
    ) -> subprocess.CompletedProcess[str]:
        return run(*command, env=ON_STAND_INS | machine, timeout=timeout)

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
        with subprocess.Popen(
            ["timeout", str(PATIENCE), self.build(text)], env=ON_STAND_INS, stdout=subprocess.PIPE, text=True
        ) as hung:
            output = "".join(takewhile(lambda line: line != "rank 1 finished its steps\n", hung.stdout))
            hung.terminate()
        calls = re.findall("rank 1 on GPU 1: (.*)", output)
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
            self.execute(program, STAND_IN_GPUS="1").stdout, "(?s)GPU_ENABLE=1.*rank 3 on GPU 0.*completed"
        )
        for machine, cause in [
            ({"STAND_IN_GPUS": "1", "STAND_IN_NCCL": "22809"}, "2.30"),
            ({"STAND_IN_GPUS": "0"}, "no usable GPU"),
        ]:
            done = self.execute(program, **machine)
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn(cause, done.stderr)
        output = self.execute(
            self.build(MIXED, "--layout", "processes"), STAND_IN_GPUS="1", STAND_IN_NCCL="22203"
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

    def needs_newer_nccl(self, source: str) -> bool:
        return any(int(code) > self.nccl_version for code in re.findall(r"NCCL_VERSION_CODE < (\d+)", source))

    def check_build(self, source: Path) -> None:
        done = self.compile(source)
        if self.needs_newer_nccl(source.read_text()):
            self.assertIn("#error", done.stderr)
        else:
            self.assertEqual(done.returncode, 0, done.stderr)

    def check_joined(self, file: str, sources: dict[str, str], to_run: set[str]) -> None:
        source = self.write(file, one_program(sources))
        self.check_build(source)
        for name in sorted(to_run & sources.keys()):
            done = self.execute(source.with_suffix(""), name)
            self.assertTrue(
                done.stdout.endswith("completed\n"), f"{name}, exit {done.returncode}: {done.stderr}"
            )

    def test_every_catalogue_scenario(self) -> None:
        one_per_matrix = {entry["name"].split("[")[0]: entry for entry in self.tool_json("list")["scenarios"]}
        expect = {entry["name"]: entry["expect"] for entry in one_per_matrix.values()}
        sources = {}
        for name in expect:
            done = self.tool("export", name, code=None)
            if done.returncode == 0:
                sources[name] = done.stdout
            else:
                self.assertIn("cannot export", done.stderr)
        buildable = {name: source for name, source in sources.items() if not self.needs_newer_nccl(source)}
        self.assertGreater(len(buildable), 0.9 * len(expect))
        to_run = {name for name in buildable if expect[name] == "ok" and not has_kernels(sources[name])}

        # Only exports with the same headers are joined, so none can lean on a header that another includes.
        alike: dict[object, dict[str, str]] = {}
        for name, source in sources.items():
            key = (*INCLUDE.findall(source), has_kernels(source), name in buildable)
            alike.setdefault(key, {})[name] = source
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            checks = [
                pool.submit(self.check_joined, f"joined{number}.cu", group, to_run)
                for number, group in enumerate(alike.values())
            ]
            # Joining hides a clash between an export's global names and a header's, so a few are built alone.
            checks += [
                pool.submit(self.check_build, self.write(f"alone{number}.cu", sources[name]))
                for number, name in enumerate(with_new_globals(buildable))
            ]
        for check in checks:
            with self.subTest():
                check.result()


if __name__ == "__main__":
    unittest.main()
