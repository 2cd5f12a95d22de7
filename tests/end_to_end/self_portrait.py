"""A job that prints what it can see of itself.

Usage: self_portrait.py state | signals [own-group]
"""

import os
import resource
import signal
import sys
import termios
from contextlib import suppress
from pathlib import Path

CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


def show_state() -> None:
    for name in sorted(os.listdir("/proc/self/fd"), key=int):
        with suppress(OSError):
            kind = os.fstat(int(name)).st_mode >> 12
            print("descriptor", name, kind, os.get_blocking(int(name)), os.get_inheritable(int(name)))
    for line in Path("/proc/self/status").read_text().splitlines():
        if line.startswith(
            ("Umask", "SigPnd", "ShdPnd", "SigBlk", "SigIgn", "SigCgt", "Threads", "NoNewPrivs")
        ):
            print(line)
    print("limits", [resource.getrlimit(limit) for limit in range(16)])
    print("variables", [name for name in os.environ if name not in ("LD_PRELOAD", "NCCL_SCENARIOS_RECORD")])
    print("children", Path(f"/proc/self/task/{os.getpid()}/children").read_text())
    if os.isatty(0):
        print("terminal", termios.tcgetattr(0), "in the foreground:", os.tcgetpgrp(0) == os.getpgrp())


def show_signals() -> None:
    """Prints each signal as it comes. It takes them one by one, so none is merged with a later one."""
    signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
    if "own-group" in sys.argv:
        os.setpgid(0, 0)
    print("ready", flush=True)
    while (number := signal.sigwaitinfo(CATCHABLE).si_signo) != signal.SIGRTMAX:
        print(number, flush=True)
    # A signal that is passed on a second time would come a little later.
    while late := signal.sigtimedwait(CATCHABLE, 0.6):
        print(late.si_signo, flush=True)


show_state() if sys.argv[1] == "state" else show_signals()
