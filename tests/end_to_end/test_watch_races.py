"""`watch` is not misled by a process that ends, or becomes another program, while `watch` reads about it."""

import os
import shutil
import sys
import unittest

from harness import ToolTest
from watching import NO_NCCL, ON_FAKE_TORCH, PYTHON_JOBS, Watched, needs_stand_ins, python_line, python_ranks

# A distribution's Python has its symbols in the program itself, which an exec replaces.
PYTHON = shutil.which("python3", path=os.defpath) or sys.executable
LEAVES = [PYTHON, PYTHON_JOBS / "leaves_while_read.py"]


@needs_stand_ins
class RaceTest(ToolTest):
    def test_a_process_that_leaves_is_no_blind_spot(self) -> None:
        for becomes in ([], ["true"]):
            with self.subTest(becomes), Watched("--", *LEAVES, 1, "libnccl.so.2", *becomes) as job:
                self.assertEqual((job.finish(), job.said), (0, NO_NCCL))

    def test_a_python_process_that_leaves_does_not_cost_the_ranks_their_stacks(self) -> None:
        ranks = python_ranks("stops", python=PYTHON)
        # `watch` reads the map of a rank with no NCCL twice. The second read is to find Python.
        command = ["env", "RANK=-1", "WORLD_SIZE=4", *LEAVES, 2, "libm.so.6", *ranks]
        with Watched("--timeout", "2s", "--kill", "--", *command, env=ON_FAKE_TORCH) as job:
            self.assertEqual(job.finish(), 1, job.said)
            self.assertIn(f"its own code at {python_line('stops <b>here</b>')}", job.said)


if __name__ == "__main__":
    unittest.main()
