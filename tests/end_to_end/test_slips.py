"""A command that a hurried user types wrongly gets a message with the right one."""

import unittest

from harness import FIXTURES, ToolTest

RECORDINGS = FIXTURES / "evidence/torch-skips-backward"
CONSOLE = FIXTURES / "cases/jobs/stuck-loader-1/console.txt"


def py_spy_dump(pid: int) -> str:
    return f'Process {pid}: python3\n\nThread {pid} (idle): "MainThread"\n    <module> (train.py:15)\n'


class SlipsTest(ToolTest):
    def test_the_wrong_kind_of_input(self) -> None:
        self.write("train.py", "import torch\n")
        for words, advice in (
            (["check", "train.py"], "watch --check -- COMMAND"),
            (["run", "--", "torchrun", "train.py"], "watch --check -- COMMAND"),
            (["reproduce", RECORDINGS], "analyze PATH --emit hang.scn"),
            (["reproduce", CONSOLE], "analyze PATH --emit hang.scn"),
            (["report", RECORDINGS], "`analyze` reads a job's recordings"),
            (["compare", "old.json", "new.json"], "run --json old.json"),
            (["watch", "--pid", 4711], "cannot attach"),
        ):
            with self.subTest(words):
                self.assertIn(advice, self.tool(*words, code=2).stderr)

    def test_a_typo_in_a_scenario_gets_no_such_advice(self) -> None:
        for word in (self.write("my.scn", "all_redcue\n"), "basic/rnig"):
            self.assertNotIn("watch", self.tool("check", word, code=2).stderr)

    def test_a_check_that_checks_nothing_does_not_pass_for_a_clean_one(self) -> None:
        self.assertIn("put it before --", self.tool("watch", "--", "true", "--check").stderr)
        self.assertIn("nothing was checked", self.tool("watch", "--check", "--", "true", code=77).stderr)
        self.tool("watch", "--check", "--", "sh", "-c", "exit 5", code=5)

    def test_an_issue_number_names_a_scenario(self) -> None:
        self.assertIn("nccl/issues/479", self.tool("show", 479).stdout)

    def test_runs_of_different_cases(self) -> None:
        self.tool("run", "basic/ring", "basic/back-to-back", "--backend", "sim", "--json", "old.json")
        self.tool("run", "basic/ring", "--backend", "sim", "--json", "new.json")
        self.assertIn("add --ignore-missing", self.tool("compare", "old.json", "new.json", code=1).stdout)

    def test_a_run_that_cannot_start_says_that_it_replaced_its_report(self) -> None:
        done = self.tool("run", "--nccl", "absent.so", "--json", "old.json", code=None)
        self.assertIn("its report files now say only that", done.stderr)

    def test_stacks_do_not_show_that_no_rank_is_missing(self) -> None:
        text = self.tool("analyze", self.write("stacks.txt", "".join(map(py_spy_dump, range(70, 77))))).stdout
        self.assertIn("All 7 processes stand in one place. They may wait for a rank that has ended", text)
        self.assertNotIn("none missing", text)


if __name__ == "__main__":
    unittest.main()
