"""tools/run-suite on pretend machines: every program that would change the machine is a stand-in."""

import os
import shutil
import subprocess
import unittest

from harness import ROOT, ToolTest

REAL_PROGRAMS = "bash env dirname grep cut sort tail nproc timeout readlink mkdir cp"


class RunSuiteTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        for folder in ("tools", "bin"):
            (self.folder / folder).mkdir()
        for script in ("run-suite", "setup.sh"):
            shutil.copy(ROOT / "tools" / script, self.folder / "tools")
        for program in REAL_PROGRAMS.split():
            (self.folder / "bin" / program).symlink_to(shutil.which(program))
        for program in ("build/nccl-scenarios", "bin/cmake", "bin/apt-get", "bin/apt-cache", "bin/ldconfig"):
            self.stand_in(program)
        self.stand_in("bin/dpkg-query", "echo installed")
        self.stand_in("bin/id", "echo 0")

    def stand_in(self, name: str, body: str = "") -> None:
        self.write(name, f'#!/bin/sh\necho "${{0##*/}} $*" >> "$CALLS"\n{body}\n').chmod(0o755)

    def add_pci_device(self, vendor: str = "0x10de", kind: str = "0x030200") -> None:
        self.write(f"sys/bus/pci/devices/{vendor}{kind}/vendor", f"{vendor}\n")
        self.write(f"sys/bus/pci/devices/{vendor}{kind}/class", f"{kind}\n")

    def add_toolkit(self, name: str = "usr/local/cuda/bin/nvcc", release: str = "12.4") -> None:
        self.stand_in(name, f"echo 'Cuda compilation tools, release {release}, V{release}.1'")

    def suite(self, *arguments: str, code: int = 0) -> tuple[str, str]:
        """What the script said, and the calls that it made."""
        calls = self.write("calls", "")
        env = {"PATH": self.folder / "bin", "SCN_SYSTEM_ROOT": self.folder, "CALLS": calls}
        done = subprocess.run(
            [self.folder / "tools/run-suite", *arguments],
            env={name: os.fspath(value) for name, value in env.items()},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual((done.returncode, done.stdout), (code, ""), done.stderr)
        return done.stderr, calls.read_text()

    def test_without_a_gpu_it_uses_sim_and_says_so(self) -> None:
        self.add_pci_device(vendor="0x1a03", kind="0x030000")
        self.add_pci_device(kind="0x068000")
        said, calls = self.suite("--tag", "quick")
        self.assertIn("no NVIDIA or AMD GPU", said)
        self.assertIn("nccl-scenarios run --backend sim --tag quick\n", calls)
        self.assertNotIn("apt-get", calls)

    def test_a_gpu_with_a_broken_driver_does_not_get_sim(self) -> None:
        self.add_pci_device()
        self.add_toolkit()
        self.stand_in("bin/nvidia-smi", "exit 9")
        self.stand_in("build/nccl-scenarios", "exit 77")
        self.assertIn("nccl-scenarios run\n", self.suite(code=77)[1])

    def test_an_amd_accelerator_gets_rccl_with_no_cuda_toolkit(self) -> None:
        self.add_pci_device("0x1002", "0x120000")
        self.assertIn("--backend rccl", self.suite()[1])

    def test_a_gpu_without_a_usable_toolkit_runs_nothing(self) -> None:
        self.stand_in("bin/nvidia-smi", "echo 'GPU 0: NVIDIA H100'")
        self.add_toolkit("bin/nvcc", "11.8")
        said, calls = self.suite(code=77)
        self.assertIn("no CUDA toolkit", said)
        self.assertNotIn("nccl-scenarios run", calls)
        self.assertIn("nccl-scenarios run --backend=sim\n", self.suite("--backend=sim")[1])

    def test_asking_for_gpus_never_gets_sim(self) -> None:
        self.add_toolkit()
        self.assertIn("nccl-scenarios run --require-gpus 8\n", self.suite("--require-gpus", "8")[1])

    def test_the_toolkit_comes_from_nvidias_repository(self) -> None:
        self.add_pci_device()
        self.add_toolkit("packaged-nvcc")
        self.stand_in("bin/apt-cache", 'case $3 in *-12-*) printf "cuda-nvcc-12-%s - nvcc\\n" 10 9;; esac')
        self.stand_in("bin/dpkg-query", "case $4 in cuda*) exit 1;; esac; echo installed")
        self.stand_in(
            "bin/apt-get", 'cd "$SCN_SYSTEM_ROOT"; case $* in *nvcc*) cp packaged-nvcc bin/nvcc;; esac'
        )
        calls = self.suite()[1]
        self.assertRegex(calls, "apt-get .* cuda-nvcc-12-10 cuda-cudart-dev-12-10")
        self.assertIn("nccl-scenarios run\n", calls)

    def test_only_missing_packages_are_installed_and_through_sudo(self) -> None:
        self.stand_in("bin/id", "echo 1000")
        self.stand_in("bin/dpkg-query", '[ "$4" != libfmt-dev ] && echo installed')
        self.assertRegex(self.suite(code=3)[0], "administrator must run: apt-get install .* libfmt-dev")
        self.stand_in("bin/sudo")
        self.assertRegex(self.suite()[1], "sudo .* apt-get .* --no-remove libfmt-dev\n")

    def test_a_failed_build_does_not_run_an_old_binary(self) -> None:
        self.stand_in("bin/cmake", '[ "$1" != --build ]')
        self.assertNotIn("nccl-scenarios run", self.suite(code=3)[1])


if __name__ == "__main__":
    unittest.main()
