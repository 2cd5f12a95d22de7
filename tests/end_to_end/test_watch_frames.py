"""The frame reader agrees with the interpreter, and gives way to one that it does not know.

SCN_PYTHONS lists the interpreters to try, separated by colons. The default is the one that runs this test.
"""

import os
import subprocess
import sys
import unittest

from harness import ROOT, ToolTest
from recording_file import ALL_REDUCE, RecordingFile
from watching import ON_FAKE_TORCH, PYTHON_JOBS, STAND_IN, Watched, needs_stand_ins

LAUNCH = [ROOT / "tests/stand_in/launch", "0 1"]
FLAGS = ["--timeout", "1s", "--kill", "--out", "out", "--json", "o.json"]

# It has CPython's symbols, and nonsense behind them. Rank 1 stops before its second call.
IMPOSTOR = """
    #include <nccl.h>
    #include <unistd.h>
    extern "C" {
    unsigned long Py_Version = VERSION, _PyRuntime[64], PyCode_Type[64], PyUnicode_Type[64];
    unsigned long _Py_NoneStruct[2], state[64];
    void* PyGILState_GetThisThreadState() { return state; }
    int _Py_IsFinalizing() { return 0; }
    }
    int main() {
      for (int word = 0; word < 64; ++word) state[word] = _PyRuntime[word] = POINTER;
      const int rank = atoi(getenv("RANK"));
      ncclUniqueId id;
      ncclComm_t comm;
      float* data;
      ncclGetUniqueId(&id), ncclCommInitRank(&comm, 2, id, rank), cudaMalloc(&data, 64);
      for (int call = 0; call < 2; ++call) {
        ncclAllReduce(data, data, 8, ncclFloat32, ncclSum, comm, nullptr), cudaDeviceSynchronize();
        if (rank == 1) pause();
      }
    }
"""


@needs_stand_ins
class FramesTest(ToolTest):
    def check_interpreter(self, python: str) -> None:
        ask = "import sysconfig; print(sysconfig.get_config_var('Py_GIL_DISABLED'))"
        is_free_threaded = subprocess.check_output([python, "-c", ask], text=True).strip() == "1"
        with Watched(*FLAGS, "--", *LAUNCH, python, PYTHON_JOBS / "frames.py", env=ON_FAKE_TORCH) as job:
            self.assertEqual(job.finish(), 1, job.said)
            expected, report = job.read_json("expected.json"), job.read_json("o.json")
            files = [RecordingFile(path) for path in job.folder.glob("out/*.rec")]
            said = job.said
        self.assertEqual(report["culprits"], [1])
        (file,) = (one for one in files if one.pid == expected["pid"])
        recorded = [file.stack(record.stack) for record in file.records if record.kind == ALL_REDUCE]
        self.assertEqual(len(recorded), len(expected["calls"]))
        if is_free_threaded:
            self.assertFalse(any(recorded))
            return self.assertIn("its Python is a free-threaded build", said)
        for number, (ours, theirs) in enumerate(zip(recorded, expected["calls"], strict=True)):
            self.assertEqual(ours, theirs, f"call {number}")
        seen = [
            [[frame["function"], frame["place"]] for frame in report["sites"][stack["site"]]["frames"]]
            for stack in report["stacks"]
            if 1 in stack["ranks"]
        ]
        self.assertGreater(len(expected["parked"]), 6)
        for stack in expected["parked"]:
            self.assertIn([[function, f"{path}:{line}"] for function, path, line in stack], seen)
        (handler,) = (stack for stack in report["stacks"] if stack["exception"])
        raised = [frame["function"] for frame in report["sites"][handler["raised_at"]]["frames"]]
        self.assertEqual((handler["exception"], raised[-2:]), ("JSONDecodeError", ["loads", "in_handler"]))

    def test_the_frames_are_those_of_traceback(self) -> None:
        for python in os.environ.get("SCN_PYTHONS", sys.executable).split(":"):
            with self.subTest(python):
                self.check_interpreter(python)

    def test_an_interpreter_that_fails_the_checks_gives_no_frames_and_the_hang_is_still_named(self) -> None:
        cases = {
            ("0x030f00f0", "0"): "not a release of CPython 3.9 to 3.14",
            ("0x030c00a1", "0"): "not a release of CPython 3.9 to 3.14",
            ("0x030d00f0", "0"): "not laid out as expected",
            ("0x030c00f0", "0x7000dead0000"): "a pointer leads to no memory",
            ("0x030b00f0", "(unsigned long)state"): "not laid out as expected",
        }
        source, program = self.write("job.cpp", IMPOSTOR), self.folder / "job"
        build = ["c++", "-std=c++20", "-rdynamic", f"-I{ROOT}/tests/stand_in/include", f"-L{STAND_IN}"]
        for (version, pointer), cause in cases.items():
            settings = [f"-DVERSION={version}", f"-DPOINTER={pointer}"]
            subprocess.run([*build, *settings, source, "-o", program, "-lnccl", "-lcuda", "-ldl"], check=True)
            with self.subTest(version), Watched(*FLAGS, "--", *LAUNCH, program) as job:
                self.assertEqual((job.finish(), job.read_json("o.json")["culprits"]), (1, [1]), job.said)
                self.assertRegex(job.said, f"No Python frames could be read from ranks 0,1: [^.]*{cause}")


if __name__ == "__main__":
    unittest.main()
