"""The health check, the manual's job scripts and `watch`, under a real Slurm, on sim and the stand-ins."""

import json
import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any

from cluster import Cluster, wait_for

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SCN_BINARY", ROOT / "build/nccl-scenarios")).resolve().parent
THREE = ["n1", "n2", "n3"]

scratch = tempfile.TemporaryDirectory(prefix="scn-slurm-")
HOME = Path(scratch.name)
PREFIX = HOME / "prefix"
slurm = Cluster(HOME / "slurm", PREFIX / "bin/nccl-scenarios-health-check")

# Timers are left out, because the nodes compete for this machine's cores.
ON_SIM = "--backend sim --ranks 2 --exclude timed"

# A node's check runs once for each time that a test writes that node's settings.
HEALTH_SETTINGS = f"""
mv {HOME}/$node.settings {HOME}/$node.taken 2>/dev/null || exit 0
exec 2>{HOME}/$node.said
export SLURM_CONF={slurm.environment["SLURM_CONF"]}
flags=({ON_SIM})
pci_vendor= boot_seconds=0
export LD_LIBRARY_PATH=/nowhere:$LD_LIBRARY_PATH
report={HOME}/$node.json
source {HOME}/$node.taken
"""

# It puts the manual's commands on sim, with the fault that the job's variable for this node holds.
WRAPPER = f"""#!/bin/bash
planted=FAULT_$SLURMD_NODENAME
export NCCL_SCENARIOS_SIM_FAULT="gpus count=8; ${{!planted}}"
[ "$1" != run ] || set -- "$@" {ON_SIM}
[ "$1" != bench ] || set -- "$@" --backend sim -e 64 --json bench-$SLURM_PROCID.json
exec {PREFIX}/bin/nccl-scenarios "$@"
"""


def script_in(page: str, word: str) -> str:
    """The manual's job script that has the word."""
    blocks = re.findall(r"^```sh\n(#!.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    (script,) = (block for block in blocks if word in block)
    return script


class Job:
    """A batch job with a folder of its own."""

    def __init__(self, script: str, nodes: list[str], *flags: str, **variables: str) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=HOME))
        flags = ("--nodes", str(len(nodes)), "--nodelist", ",".join(nodes), "--output", "said", *flags)
        variables["PATH"] = f"{HOME}/wrapper:{os.environ['PATH']}"
        self.id = slurm.run("sbatch", "--parsable", *flags, input=script, cwd=self.folder, env=variables)

    @property
    def said(self) -> str:
        return " ".join((self.folder / "said").read_text().split())

    def finish(self) -> str:
        """Returns the job's last state."""
        wait_for(
            lambda: slurm.job_state(self.id) not in ("PENDING", "RUNNING", "COMPLETING"), "the job's end"
        )
        return slurm.job_state(self.id)

    def analysis(self) -> Any:
        return json.loads(
            slurm.run(BUILD / "nccl-scenarios", "analyze", self.folder / "out", "--json", "-", check=False)
        )


def watched_job(nodes: list[str], mistake: str, flags: str) -> Job:
    """A rank on each node. The last one makes the mistake."""
    script = f"""#!/bin/bash
        export LD_LIBRARY_PATH={BUILD}/stand_in WORLD_SIZE=$SLURM_NNODES NCCL_COMM_ID=127.0.0.1:$$
        srun --ntasks-per-node 1 nccl-scenarios watch --out out {flags} -- \\
            bash -c 'RANK=$SLURM_PROCID exec {BUILD}/stand_in/linked_job {mistake} {len(nodes) - 1}'
        """
    return Job(script, nodes)


def wait_for_hang(job: Job, ranks: int) -> None:
    wait_for(lambda: len(list(job.folder.glob("out/*.rec"))) == ranks, "the recordings")
    wait_for(lambda: job.analysis()["suspects"] == [ranks - 1], "the hang")
    time.sleep(2)  # a shorter wait cannot be told from a delay


def setUpModule() -> None:
    unittest.addModuleCleanup(scratch.cleanup)
    subprocess.run(
        ["cmake", "--install", BUILD, "--prefix", PREFIX, "--component", "tool"],
        capture_output=True,
        check=True,
    )
    for path, text in (
        (PREFIX / "etc/nccl-scenarios/health-check.conf", HEALTH_SETTINGS),
        (HOME / "wrapper/nccl-scenarios", WRAPPER),
    ):
        path.parent.mkdir(parents=True)
        path.write_text(text)
        path.chmod(0o755)
    unittest.addModuleCleanup(slurm.stop)
    slurm.start()
    # Slurm looks at time limits only twice a minute, so this job waits beside the other tests.
    WatchTest.limited = watched_job(["n4", "n5"], "stuck-loader", "--timeout 1h")
    wait_for_hang(WatchTest.limited, 2)
    slurm.run("scontrol", "update", f"jobid={WatchTest.limited.id}", "endtime=now+1")


class SlurmTest(unittest.TestCase):
    def tearDown(self) -> None:
        for node in THREE:
            if slurm.reason(node) != "none":
                slurm.resume(node)
        wait_for(lambda: slurm.run("sinfo", "-h", "-n", ",".join(THREE), "-o", "%T") == "idle", "idle nodes")


class HealthCheckTest(SlurmTest):
    def begin(self, node: str, fault: str = "", settings: str = "") -> None:
        (HOME / f"{node}.said").write_text("")
        draft = HOME / "draft"
        draft.write_text(f"export NCCL_SCENARIOS_SIM_FAULT='{fault}; gpus count=8'\n{settings}\n")
        draft.rename(HOME / f"{node}.settings")

    def end(self, node: str) -> str:
        """Returns what the script said."""
        said = HOME / f"{node}.said"
        wait_for(lambda: "nccl-scenarios-health-check: " in said.read_text(), f"the check of {node}")
        return said.read_text()

    def test_a_bad_node_is_drained_and_a_good_or_an_undecided_one_is_not(self) -> None:
        self.begin("n1")
        self.begin("n2", "corrupt call=all_to_all gpu=1")
        self.begin("n3", "out_of_memory call=comm_init")
        for node in THREE:
            self.end(node)
        reports = [json.loads((HOME / f"{node}.json").read_text()) for node in THREE]
        self.assertEqual([report["stack"]["host"] for report in reports], THREE)
        self.assertEqual(
            [report["verdict"]["state"] for report in reports], ["passed", "failed", "undecided"]
        )
        self.assertEqual((slurm.reason("n1"), slurm.reason("n3")), ("none", "none"))
        self.assertRegex(slurm.reason("n2"), "^nccl-scenarios: .*wrong data from all_to_all on GPU 1")

    def test_a_lost_gpu_a_hung_driver_and_a_fault_on_a_full_disk_drain_too(self) -> None:
        self.begin("n1", "gpus count=7")
        self.begin("n2", "hang call=describe", "seconds=2")
        self.begin("n3", "corrupt gpu=1", "report=/dev/full")
        for node, reason in zip(THREE, ("shows 7 GPUs", "did not finish", "wrong data"), strict=True):
            self.end(node)
            self.assertIn(reason, slurm.reason(node))

    def test_an_administrators_reason_is_kept(self) -> None:
        slurm.drain("n1", "new fans")
        self.begin("n1", "corrupt")
        self.begin("n2", f"delay call=describe time=2s once={HOME}/running; corrupt")
        wait_for((HOME / "running").exists, "the run")
        slurm.drain("n2", "new fans")
        for node in ("n1", "n2"):
            self.assertIn("left alone", self.end(node))
            self.assertEqual(slurm.reason(node), "new fans")

    def test_a_wrong_setting_or_a_node_with_no_gpus_is_not_drained(self) -> None:
        self.begin("n1", settings="flags=(--no-such-flag)")
        self.begin("n2", "gpus count=0", "gpus=0")
        self.begin("n3", "gpus count=4", "flags+=(--devices 0..5)")
        for node in THREE:
            self.end(node)
            self.assertEqual(slurm.reason(node), "none")

    def test_another_vendors_node_and_one_that_has_just_booted_are_left_alone(self) -> None:
        self.begin("n1", "corrupt", "pci_vendor=0xffff")
        self.begin("n2", "corrupt", "boot_seconds=9999999999")
        self.assertIn("no PCI device", self.end("n1"))
        self.assertIn("just booted", self.end("n2"))

    def test_a_job_keeps_the_check_off_its_node_and_ends_one_that_is_running(self) -> None:
        self.begin("n1", f"hang call=all_reduce once={HOME}/hanging", "patience=1h")
        wait_for((HOME / "hanging").exists, "the run")
        job = Job("#!/bin/sh\nsleep 60", ["n1"])
        self.assertIn("exit code was 143", self.end("n1"))
        self.begin("n1", "corrupt")
        self.assertIn("left alone", self.end("n1"))
        self.assertEqual(slurm.reason("n1"), "none")
        slurm.run("scancel", job.id)


class JobScriptTest(SlurmTest):
    def test_the_fleet_job_drains_the_bad_node_by_its_name_in_slurm(self) -> None:
        job = Job(
            script_in("nodes.md", "--drain-list"),
            THREE,
            FAULT_n2="corrupt call=gather gpu=1",
            FAULT_n3="memory size=1MiB",
        )
        job.finish()
        self.assertIn("3 nodes on sim: 1 regressed, 1 undecided", job.said)
        self.assertEqual(sorted(file.stem for file in job.folder.glob(f"reports/{job.id}/*")), THREE)
        self.assertEqual((slurm.reason("n1"), slurm.reason("n3")), ("none", "none"))
        self.assertRegex(slurm.reason("n2"), "^nccl-scenarios: .*wrong data from gather on GPU 1")

    def test_the_fleet_job_keeps_an_administrators_reason(self) -> None:
        held = f"delay call=describe time=2s once={HOME}/checking; corrupt"
        job = Job(script_in("nodes.md", "--drain-list"), ["n1"], FAULT_n1=held)
        wait_for((HOME / "checking").exists, "the run")
        slurm.drain("n1", "new fans")
        job.finish()
        self.assertRegex((job.folder / f"drain-{job.id}.txt").read_text(), "^n1\t")
        self.assertEqual(slurm.reason("n1"), "new fans")

    def test_processes_meet_through_nccl_comm_id(self) -> None:
        job = Job(script_in("clusters.md", "NCCL_COMM_ID"), THREE, "--ntasks-per-node=1")
        self.assertEqual(job.finish(), "COMPLETED", job.said)
        for rank, node in enumerate(THREE):
            report = json.loads((job.folder / f"bench-{rank}.json").read_text())
            self.assertEqual((report["stack"]["host"], report["ranks"]), (node, 3))
            self.assertEqual({result["status"] for result in report["results"]}, {"pass"})


class WatchTest(SlurmTest):
    limited: Job

    def test_a_healthy_job_is_left_in_peace(self) -> None:
        job = watched_job(THREE, "healthy", "")
        self.assertEqual(job.finish(), "COMPLETED")
        self.assertEqual(re.sub(r"rank \d is done", "done", job.said), "done done done")

    def test_a_hang_across_three_nodes_is_named_once_and_ends_the_job(self) -> None:
        job = watched_job(THREE, "stuck-loader", "--timeout 3s --kill --on-report 'echo paged >>pages'")
        self.assertEqual(job.finish(), "FAILED")
        self.assertEqual(re.findall(r"Culprits?: [^.]*", job.said), ["Culprit: rank 2"])
        self.assertEqual(wait_for((job.folder / "pages").read_text, "the page"), "paged\n")

    def test_scancel_leaves_recordings_that_name_the_culprit(self) -> None:
        job = watched_job(THREE, "stuck-loader", "--timeout 1h")
        wait_for_hang(job, 3)
        slurm.run("scancel", job.id)
        self.assertEqual(job.finish(), "CANCELLED")
        self.assert_saved(job, culprit=2)

    def test_the_time_limit_does_so_too(self) -> None:
        self.assertEqual(self.limited.finish(), "TIMEOUT")
        self.assert_saved(self.limited, culprit=1)

    def assert_saved(self, job: Job, culprit: int) -> None:
        recordings = list(job.folder.glob("out/*.rec"))
        self.assertEqual([file.is_symlink() for file in recordings], [False] * (culprit + 1))
        self.assertEqual(job.analysis()["culprits"], [culprit])


if __name__ == "__main__":
    unittest.main()
