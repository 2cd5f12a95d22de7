"""The RCCL and HCCL backends, on stand-in libraries over sim. This says nothing about hardware."""

import os
import shutil
import socket
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import BINARY, MPIRUN, ToolTest
from watching import STAND_IN, needs_stand_ins

MPI_BINARY = BINARY.with_name("nccl-scenarios-mpi")
# With two GPUs there is one pair, so sim's uneven speed cannot make a pair look slow.
ON_STAND_INS = {"LD_LIBRARY_PATH": str(STAND_IN / "vendors"), "STAND_IN_GPUS": "2"}
SWEEP = ("bench", "all_reduce", "-b", "8", "-e", "64KiB", "-f", "8", "--iters", "2")
ABSENT = "ranks 2\nrank all:\n warm_up\nrank 0:\n all_reduce count=9\n"


class Backend(ToolTest):
    """What both must do. A subclass names the backend."""

    backend = vendor = ""
    foreign_hang = ""  # a case that hangs by a rule which this backend does not claim

    def report(self, *arguments: object, code: int = 0, **variables: str) -> Any:
        return self.tool_json(*arguments, "--backend", self.backend, env=ON_STAND_INS | variables, code=code)

    def statuses(self, *arguments: object) -> dict[str, str]:
        return {result["name"]: result["status"] for result in self.report("run", *arguments)["results"]}

    def test_quick_passes_the_node_and_every_report_says_experimental(self) -> None:
        files = ("--json", "a.json", "--junit", "a.xml", "--html", "a.html")
        said = self.tool("run", "--backend", self.backend, "--tag", "quick", *files, env=ON_STAND_INS).stdout
        self.assertRegex(said, r"Verdict: node .* PASSED")
        compared = self.tool("compare", "a.json", "a.json").stdout
        for text in (said, compared, *((self.folder / name).read_text() for name in files[1::2])):
            self.assertIn(f"experimental: not yet run on {self.vendor} hardware", text)
        self.assertEqual(self.tool_json("compare", "a.json", "a.json")["backend"], self.backend)

    def test_conformance(self) -> None:
        names = [f"conformance/reductions*type={name}]" for name in ("int8", "int64", "float16", "float32")]
        statuses = self.statuses(*names, "--set", "ops=sum,prod,max,min")
        self.assertEqual(list(statuses.values()), ["pass"] * 12)

    def test_wrong_data_is_found_where_it_is(self) -> None:
        self.write("a.scn", "ranks 2\nrank all:\n broadcast count=5000000 type=int8 root=0\n")
        planted = "corrupt call=broadcast rank=1 index=4999998"
        [result] = self.report("run", "a.scn", code=1, NCCL_SCENARIOS_SIM_FAULT=planted)["results"]
        self.assertEqual([(one["rank"], one["element"]["index"]) for one in result["faults"]], [(1, 4999998)])

    def test_a_hang_has_its_culprit(self) -> None:
        self.write("absent.scn", ABSENT)
        [result] = self.report("run", "absent.scn", code=1)["results"]
        self.assertEqual((result["outcome"], result["culprits"]), ("hang", [1]))

    def test_a_verdict_that_rests_on_a_foreign_rule_is_only_observed(self) -> None:
        self.write("certain.scn", "expect hang\n" + ABSENT)
        self.assertEqual(self.statuses("certain.scn"), {"certain.scn": "pass"})
        early = "rank 0:\n send to=1 count=1\nrank all:\n barrier\nrank 1:\n recv from=0 count=1\n"
        self.write("early.scn", "ranks 2\nexpect hang\n" + early)
        entries = self.tool_json("list", self.foreign_hang)["scenarios"]
        [name, *_] = [entry["name"] for entry in entries if entry["expect"] == "hang"]
        self.assertEqual(self.statuses(name, "--timeout", "1s"), {name: "observed"})

    def test_a_setting_that_it_does_not_read_is_a_skip(self) -> None:
        [result] = self.report("run", "cuda/launch-blocking:in-step", code=77)["results"]
        self.assertIn("has no CUDA_LAUNCH_BLOCKING", result["reason"])

    def test_the_sweep_in_each_layout(self) -> None:
        for layout in ("threads", "single-thread", "processes"):
            results = self.report(*SWEEP, "--layout", layout)["results"]
            self.assertEqual({result["status"] for result in results}, {"pass"}, layout)
            self.assertEqual(len([timing for result in results for timing in result["timings"]]), 5)

    @unittest.skipUnless(MPI_BINARY.exists() and shutil.which("mpirun"), "needs MPI")
    def test_the_timed_loop_under_mpi(self) -> None:
        command = [*MPIRUN, "-np", "2", MPI_BINARY, *SWEEP, "--backend", self.backend]
        done = subprocess.run(
            command, env=os.environ | ON_STAND_INS, capture_output=True, text=True, check=False, timeout=300
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertIn("2 processes on", done.stdout)

    def test_ranks_that_cannot_share_a_gpu_are_skipped(self) -> None:
        [result] = self.report("run", "basic/ring", "--ranks", 4, code=77, STAND_IN_NCCL="22105")["results"]
        self.assertIn("needs a GPU per rank", result["reason"])

    def test_no_device(self) -> None:
        said = self.tool(
            "run", "--backend", self.backend, env=ON_STAND_INS | {"STAND_IN_GPUS": "0"}, code=77
        ).stderr
        self.assertIn(f"finds no {self.vendor}", said)


@needs_stand_ins
@unittest.skipUnless((BINARY.parent / "amd_kernels.co").exists(), "the build had no compiler for AMD's GPUs")
class Rccl(Backend):
    backend, vendor = "rccl", "AMD"
    foreign_hang = "graph/comm-destroyed-first"

    def test_the_kernels_are_compiled_for_both_gpus(self) -> None:
        code = (BINARY.parent / "amd_kernels.co").read_bytes()
        for target in (b"amdhsa--gfx90a", b"amdhsa--gfx942", b"scn_verify.kd"):
            self.assertIn(target, code)

    def test_graphs_flags_and_all_to_all_on_an_old_version(self) -> None:
        names = ("conformance/graphs*int8]", "stream/flag-wait", "basic/collectives")
        results = self.report("run", *names, "--timeout", "1min", STAND_IN_NCCL="22105")["results"]
        self.assertEqual({result["status"] for result in results}, {"pass"})

    def test_the_sweep_joined_by_comm_id(self) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        with ThreadPoolExecutor(2) as pool:
            reports = pool.map(
                lambda rank: self.report(*SWEEP, "--rank", rank, "--world-size", 2, NCCL_COMM_ID=address),
                (0, 1),
            )
        self.assertEqual({result["status"] for report in reports for result in report["results"]}, {"pass"})

    def test_the_real_hip_runtime_with_no_gpu(self) -> None:
        if Path("/dev/kfd").exists() or not list(Path("/usr/lib").glob("*/libamdhip64.so.*")):
            self.skipTest("needs HIP's runtime, and no AMD GPU")
        self.assertIn("hipErrorNoDevice", self.tool("run", "--backend", "rccl", code=77).stderr)


@needs_stand_ins
class Hccl(Backend):
    backend, vendor = "hccl", "Ascend"
    foreign_hang = "early.scn"

    def test_lone_sends_and_batches(self) -> None:
        self.write("lone.scn", "ranks 2\nrank 0:\n send to=1 count=9\nrank 1:\n recv from=0 count=9\n")
        self.assertEqual(set(self.statuses("lone.scn", "basic/ring").values()), {"pass"})

    def test_what_it_lacks_is_a_skip_with_the_reason(self) -> None:
        for step, reason in (
            ("gather count=1", "gather"),
            ("reduce count=1 op=avg", "avg of float32"),
            ("kernel 1ms", "kernel"),
            (
                "group_start\n send to=next count=1\n send to=next count=2\n group_end",
                "groups with unlike messages for one peer",
            ),
        ):
            self.write("a.scn", f"ranks 2\nrank all:\n {step}\n")
            [result] = self.report("run", "a.scn", code=77)["results"]
            self.assertEqual(result["reason"], f"the HCCL backend has no {reason}")

    def test_no_library_and_no_joining(self) -> None:
        self.assertIn("cannot load HCCL", self.tool("run", "--backend", "hccl", code=77).stderr)
        joined = (*SWEEP, "--backend", "hccl", "--rank", 0, "--world-size", 2)
        said = self.tool(*joined, env=ON_STAND_INS | {"NCCL_COMM_ID": "127.0.0.1:1"}, code=2).stderr
        self.assertIn("use nccl-scenarios-mpi", said)


del Backend  # or unittest would run it too

if __name__ == "__main__":
    unittest.main()
