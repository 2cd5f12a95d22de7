"""A real Slurm whose nodes are all this machine. It listens on the loopback interface alone."""

import contextlib
import getpass
import os
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

NODES = [f"n{number}" for number in range(1, 6)]
GPUS = 8


def wait_for(condition: Callable[[], Any], what: str, seconds: float = 45) -> Any:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return value


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


class Cluster:
    def __init__(self, folder: Path, health_check: Path) -> None:
        self.folder = folder
        self.daemons: dict[str, subprocess.Popen[bytes]] = {}
        self.environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        self.configure(health_check)

    def configure(self, health_check: Path) -> None:
        folder, user = self.folder, getpass.getuser()
        (folder / "state").mkdir(parents=True)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        for gpu in range(GPUS):
            (folder / f"gpu{gpu}").touch()
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-{GPUS - 1}]\n")
        controller_port, *ports = free_ports(1 + len(NODES))
        settings = {
            "ClusterName": "tests",
            "SlurmctldHost": f"{socket.gethostname().partition('.')[0]}(127.0.0.1)",
            "SlurmctldPort": controller_port,
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "SlurmUser": user,
            "SlurmdUser": user,
            "AuthInfo": f"socket={folder}/munge.socket",
            "StateSaveLocation": folder / "state",
            "SlurmdSpoolDir": folder / "spool-%n",
            "SlurmctldPidFile": folder / "controller.pid",
            "SlurmdPidFile": folder / "%n.pid",
            "ProctrackType": "proctrack/linuxproc",
            "TaskPlugin": "task/none",
            "SelectType": "select/cons_tres",
            "SchedulerParameters": "batch_sched_delay=0",
            "GresTypes": "gpu",
            "SlurmdParameters": "config_overrides",
            "HealthCheckProgram": health_check,
            "HealthCheckInterval": 1,
            "HealthCheckNodeState": "ANY",
        }
        lines = [f"{name}={value}" for name, value in settings.items()]
        lines += [
            f"NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port} CPUs=32 Gres=gpu:{GPUS}"
            for node, port in zip(NODES, ports, strict=True)
        ]
        lines.append("PartitionName=all Nodes=ALL Default=YES")
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")

    def start_daemon(self, name: str, *command: object) -> None:
        with (self.folder / f"{name}.log").open("w") as log:
            self.daemons[name] = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=self.environment | {"PATH": f"{os.environ['PATH']}:/usr/sbin"},
                stdout=log,
                stderr=log,
            )

    def start(self) -> None:
        files = [
            f"--{kind}={self.folder}/munge.{kind[:-5]}" for kind in ("key-file", "pid-file", "seed-file")
        ]
        self.start_daemon("munge", "munged", "-F", "--force", f"--socket={self.folder}/munge.socket", *files)
        wait_for((self.folder / "munge.socket").exists, "munged")
        self.start_daemon("controller", "slurmctld", "-D")
        for node in NODES:
            self.start_daemon(node, "slurmd", "-D", "-N", node)
        wait_for(
            lambda: self.run("sinfo", "-h", "-o", "%T %D", check=False) == f"idle {len(NODES)}", "the nodes"
        )

    def stop(self) -> None:
        with contextlib.suppress(AssertionError, subprocess.SubprocessError):
            self.run("scancel", "--partition", "all")
            wait_for(lambda: not self.run("squeue", "-h"), "the jobs to end", 10)
        for daemon in self.daemons.values():
            daemon.kill()
            daemon.wait()

    def run(self, *command: object, check: bool = True, **options: Any) -> str:
        options["env"] = self.environment | options.get("env", {})
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=60, check=False, **options
        )
        assert done.returncode == 0 or not check, f"{command}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def reason(self, node: str) -> str:
        """Why the node is out of service, or "none"."""
        return self.run("sinfo", "-h", "-n", node, "-o", "%E")

    def drain(self, node: str, reason: str) -> None:
        self.run("scontrol", "update", f"nodename={node}", "state=drain", f"reason={reason}")

    def resume(self, node: str) -> None:
        self.run("scontrol", "update", f"nodename={node}", "state=resume")
        self.daemons[node].send_signal(
            signal.SIGHUP
        )  # Slurm waits to hear from the node, which this brings about

    def job_state(self, job: str) -> str:
        return self.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%T")
