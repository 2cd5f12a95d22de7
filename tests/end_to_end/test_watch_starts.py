"""Under `watch` the job always starts, and so does every child, with no word from the loader."""

import os
import shutil
import stat
import subprocess
import sys
import unittest
from pathlib import Path

from harness import BINARY, ToolTest
from watching import (
    ALL_DONE,
    LINKED_JOB,
    NO_NCCL,
    Watched,
    can_run,
    needs_stand_ins,
    ranks_of,
    with_own_mounts,
)

EMPTY = "int main(void) { return 0; }\n"
BARE = "void _exit(int); void _start(void) { _exit(0); }\n"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

# As a heap profiler's does, its malloc asks dlsym for the C library's.
OWN_MALLOC = """#define _GNU_SOURCE
#include <dlfcn.h>
void* malloc(size_t bytes) { return ((void* (*)(size_t))dlsym(RTLD_NEXT, "malloc"))(bytes); }
int main(void) { return malloc(1) == 0; }
"""

# It wraps two functions of the C library, as profilers and GPU-sharing libraries do.
WRAPPER = """#include <dlfcn.h>
#include <string.h>
using Dlsym = void* (*)(void*, const char*);
static int answer() { return 42; }
extern "C" void* dlsym(void* library, const char* name) {
  const auto real = reinterpret_cast<Dlsym>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34"));
  return strcmp(name, "answer") == 0 ? reinterpret_cast<void*>(answer) : real(library, name);
}
extern "C" int getppid() { return -reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "getppid"))(); }
"""


@needs_stand_ins
class StartTest(ToolTest):
    def build(self, source: str, *command: object) -> Path:
        """Skips the test unless the program can be built and runs alone."""
        program = self.folder / "program"
        if not can_run(*map(str, (*command, self.write("program.c", source), "-o", program))) or not can_run(
            str(program)
        ):
            self.skipTest(f"this machine cannot build and run a program with {command}")
        return program

    def assert_runs_quietly(self, *command: object) -> None:
        with Watched("--", "sh", "-c", '"$@"', "sh", *command) as job:
            self.assertEqual((job.finish(), job.said), (0, NO_NCCL))

    def recorder_folder(self) -> Path:
        return Path(self.tool("watch", "--", "printenv", "LD_PRELOAD").stdout.split("$")[0])

    def test_programs_under_sanitizers(self) -> None:
        own_options = 'const char* __asan_default_options(void) { return "detect_leaks=1"; }\n'
        for flags in ("address", "address -static-libasan", "thread", "leak", "undefined"):
            with self.subTest(flags):
                program = self.build(own_options + EMPTY, "gcc", *f"-fsanitize={flags}".split())
                self.assert_runs_quietly("env", "ASAN_OPTIONS=verbosity=0", program)

    def test_a_sanitizer_that_is_preloaded(self) -> None:
        runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
        with Watched("--", "true", env={"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}) as job:
            self.assertEqual((job.finish(), job.said), (0, NO_NCCL))

    def test_a_program_that_wraps_malloc(self) -> None:
        self.assert_runs_quietly(self.build(OWN_MALLOC, "cc", "-Wl,--no-as-needed", "-ldl"))

    def test_a_program_on_musl(self) -> None:
        musl = f"/lib/ld-musl-{os.uname().machine}.so.1"
        flags = ["-nostdlib", f"-Wl,--no-as-needed,--dynamic-linker={musl}", musl]
        self.assert_runs_quietly(self.build(BARE, "cc", *flags))

    def test_a_32_bit_program(self) -> None:
        flags = ["-m32", "-nostdlib", "-Wl,--no-as-needed", "/usr/lib32/libc.so.6"]
        self.assert_runs_quietly(self.build(BARE, "cc", *flags))

    def test_the_preloaded_library_asks_nothing_new_of_the_c_library(self) -> None:
        library = self.recorder_folder() / "nccl-scenarios-preload.so"
        symbols = subprocess.check_output(["nm", "-D", "--undefined-only", library], text=True).split()[1::2]
        # Each of these is in glibc 2.5, and has no version here unless it is the first one.
        old = "__errno_location dl_iterate_phdr dladdr dlclose dlerror dlopen dlvsym dprintf getpid"
        old += " gettimeofday sigaddset sigemptyset sigprocmask sigtimedwait snprintf strrchr strstr"
        first = "@GLIBC_2.17" if os.uname().machine == "aarch64" else "@GLIBC_2.2.5"
        self.assertEqual({name.removesuffix(first) for name in symbols}, set(old.split()))

    def test_a_process_that_cannot_load_the_rest_of_the_recorder_says_why(self) -> None:
        # As on a glibc that is older than the one that it was built for.
        shutil.copy(self.recorder_folder() / "nccl-scenarios-preload.so", self.folder)
        command = ["env", "-C", self.folder, "LD_PRELOAD=./nccl-scenarios-preload.so"]
        with Watched("--", *command, *ranks_of(LINKED_JOB, "healthy")) as job:
            self.assertEqual((job.finish(), sorted(job.output.splitlines())), (0, ALL_DONE))
            self.assertEqual(job.said.count("runs unobserved: ./recorder.so: cannot open"), 4, job.said)

    def test_a_child_of_another_user(self) -> None:
        if not can_run(*AS_NOBODY, "true"):
            self.skipTest("only root can change its user")
        self.assert_runs_quietly(*AS_NOBODY, "sh", "-c", "grep -q nccl-scenarios-preload /proc/self/maps")

    def test_ranks_in_user_and_pid_namespaces_are_recorded(self) -> None:
        unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
        if not can_run(*unshare, "true"):
            self.skipTest("this machine allows no user namespace")
        flags = ["--timeout", "1s", "--kill-ranks", "--json", "o.json"]
        with Watched(*flags, "--", *unshare, *ranks_of(LINKED_JOB, "stuck-loader")) as job:
            self.assertEqual((job.finish(), job.read_json("o.json")["culprits"]), (137, [2]), job.said)

    def test_a_child_that_outlives_watch(self) -> None:
        script = "(until [ -e go ]; do sleep 0.05; done; sh -c 'echo late') &"
        with Watched("--", "sh", "-c", script) as job:
            self.assertEqual(job.finish(), 0)
            (job.folder / "go").touch()
            job.wait_until(lambda: not job.processes())
            self.assertEqual((job.output, job.said), ("late\n", NO_NCCL))

    def test_a_script_that_expands_ld_preload_once_more(self) -> None:
        command = [
            "sh",
            "-c",
            'sh -c "LD_PRELOAD=$LD_PRELOAD grep -q nccl-scenarios-preload /proc/self/maps"',
        ]
        for platform in ("", "linux"):
            with self.subTest(platform), Watched("--", *command, env={"PLATFORM": platform}) as job:
                self.assertEqual((job.finish(), job.said), (0, NO_NCCL))

    def test_a_small_stack(self) -> None:
        with Watched("--", "true", before=["sh", "-c", 'ulimit -s 64; exec "$@"', "sh"]) as job:
            self.assertEqual((job.finish(), job.said), (0, NO_NCCL))

    def test_watch_under_watch(self) -> None:
        with Watched("--", BINARY, "watch", "--", "printenv", "LD_PRELOAD") as job:
            self.assertEqual((job.finish(), job.output.count("nccl-scenarios-before")), (0, 1))

    def test_the_users_own_preloaded_library_keeps_working(self) -> None:
        library = self.folder / "wrapper.so"
        subprocess.run(
            ["g++", "-shared", "-fPIC", self.write("wrapper.cpp", WRAPPER), "-o", library], check=True
        )
        code = "import ctypes, os; print(os.getppid(), ctypes.CDLL(None).answer())"
        # LD_PRELOAD cannot hold a path with a space, as the scratch folder's has.
        env = {"LD_PRELOAD": library.name, "LD_LIBRARY_PATH": str(self.folder)}
        with Watched("--", sys.executable, "-c", code, env=env) as job:
            self.assertEqual((job.finish(), job.output), (0, f"{-job.process.pid} 42\n"), job.said)

    def test_a_process_with_no_global_nccl_finds_none(self) -> None:
        code = "import ctypes, sys; {}; sys.exit(hasattr(ctypes.CDLL(None), 'ncclAllReduce'))"
        for first in ("pass", "ctypes.CDLL('libnccl.so.2')"):
            self.assert_runs_quietly(sys.executable, "-c", code.format(first))

    def test_the_recorder_is_unpacked_once_where_no_other_user_can_reach(self) -> None:
        script = """
            mount -t tmpfs tmpfs /var/tmp; cp "$1" /var/tmp/tool; mount -t tmpfs tmpfs /tmp
            mkdir -m 777 /tmp/nccl-scenarios-recorder-0-0
            for _ in 1 2 3 4 5 6; do /var/tmp/tool watch -- true & done; wait
            stat -c '%a %n' /tmp/*/ /tmp/*/*/ /tmp/*/*/recorder.so; exit
        """
        done = subprocess.run([*with_own_mounts(script), BINARY], capture_output=True, text=True, check=True)
        modes = [int(line.split()[0], 8) for line in done.stdout.splitlines()]
        self.assertEqual(modes, [0o777, 0o711, 0o755, 0o755], done.stdout)
        self.assertFalse(self.recorder_folder().parent.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH))

    def test_where_nothing_can_be_recorded_the_job_runs_in_place_of_watch(self) -> None:
        empty_places = "for place in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o {} tmpfs $place; done"
        unusable = {
            "mount -t tmpfs -o ro tmpfs /dev/shm": "/dev/shm: Read-only file system",
            empty_places.format("noexec"): "noexec",
            empty_places.format("exec") + "; ulimit -f 9": "too large",
        }
        for script, cause in unusable.items():
            # The program may itself lie in /tmp, so it is opened first.
            before = with_own_mounts(f'exec 8<"$1"; shift; set -- /dev/fd/8 "$@"; unset TMPDIR; {script}')
            with self.subTest(script), Watched("--", "sh", "-c", "echo $$; exit 7", before=before) as job:
                self.assertEqual((job.finish(), job.output), (7, f"{job.process.pid}\n"), job.said)
                self.assertEqual(job.said.count("nccl-scenarios:"), 1)
                self.assertRegex(job.said, f"the job runs unobserved: .*{cause}")

    def test_only_a_wrong_command_line_starts_no_job(self) -> None:
        self.write("file", "")
        self.write("script", "touch ran").chmod(0o755)
        for flags, cause in [
            (["--out", "file/sub"], "cannot make the folder"),
            (["--timeout", "soon"], "--timeout"),
            (["--json", "-"], "standard output belongs to the job"),
            (["--json", "nowhere/o.json"], "nowhere"),
            (["--kill", "--kill-ranks"], "not both"),
        ]:
            with self.subTest(flags):
                self.assertIn(cause, self.tool("watch", *flags, "--", "./script", code=2).stderr)
                self.assertFalse((self.folder / "ran").exists())
        self.assertIn("no-such-program", self.tool("watch", "--", "no-such-program", code=2).stderr)
        self.tool(
            "watch", "--out", "new", "--json", "new/o.json", "--", "./script", env={"TMPDIR": "missing"}
        )
        self.assertTrue((self.folder / "ran").exists() and (self.folder / "new/o.json").exists())

    def test_folders_that_cannot_be_written_do_not_stop_the_job(self) -> None:
        before = with_own_mounts("mkdir disk; mount -t tmpfs -o ro tmpfs disk")
        with Watched(
            "--out", "disk/out", "--json", "disk/out/o.json", "--", "sh", "-c", "exit 7", before=before
        ) as job:
            self.assertEqual(job.finish(), 7, job.said)
            self.assertIn("cannot write", job.said)


if __name__ == "__main__":
    unittest.main()
