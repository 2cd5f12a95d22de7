"""Usage: watch -- python leaves_while_read.py READS LIBRARY [COMMAND...]

It loads the library, and waits until `watch` is in the middle of its READS-th read of this process's
memory map. Then it becomes the command. With no command it exits.
"""

import contextlib
import ctypes
import mmap
import os
import sys
import time
from pathlib import Path

reads, library, *command = sys.argv[1:]
watch = Path(f"/proc/{os.getppid()}")


def bytes_read_by_watch() -> int:
    """It is 0 unless `watch` has this process's memory map open."""
    for descriptor in (watch / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(descriptor) == f"/proc/{os.getpid()}/maps":
                return int((watch / "fdinfo" / descriptor.name).read_text().split()[1])
    return 0


# The pages make the map long. It lists the library before them, and the recorder after them.
pages = [mmap.mmap(-1, 4096) for _ in range(30_000)]
ctypes.CDLL(library)

# Only now does RANK=-1 become a rank's number, so that `watch` does not look for Python any sooner.
if os.environ.get("RANK") == "-1":
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    ctypes.memmove(getenv(b"RANK"), b"00", 2)

reads_begun, last_position = 0, sys.maxsize
while reads_begun < int(reads):
    time.sleep(0.0005)
    position = bytes_read_by_watch()
    if position > 100_000:
        reads_begun += position < last_position
        last_position = position
if command:
    os.execvp(command[0], command)
os._exit(0)
