"""list, show and check, as a user types them."""

import os
import subprocess
import unittest

from harness import BINARY, ToolTest

CROSSED = """
    ranks 2
    rank 0:
      all_reduce count=1024
      stream_sync
      barrier
    rank 1:
      barrier
      all_reduce count=1024
"""


class Check(ToolTest):
    def test_a_hang_in_a_users_file_exits_1_and_quotes_their_lines(self) -> None:
        self.write("mön job.scn", CROSSED)
        text = self.tool("check", "mön job.scn", "--dot", "waits.dot", code=1).stdout
        self.assertRegex(text, r"rank 1 +host +line 7 +barrier +waits for rank 0")
        self.assertIn("not reached: line 8  all_reduce count=1024", text)
        self.assertIn("See: nccl-scenarios show host/barrier-after-sync", text)
        self.assertIn('[label="barrier", color=red]', (self.folder / "waits.dot").read_text())
        (result,) = self.tool_json("check", "mön job.scn", code=1)["results"]
        self.assertEqual((result["verdict"], result["culprits"]), ("hang", [0, 1]))

    def test_an_expected_hang_exits_0(self) -> None:
        self.tool("check", self.write("job.scn", CROSSED + "    expect hang\n"))

    def test_the_layout_and_a_shared_gpu_change_the_verdict(self) -> None:
        path = self.write("sync.scn", "ranks 2\nrank all:\ndevice_sync\nall_reduce count=1\n")
        self.tool("check", path)
        self.tool("check", path, "--shared-gpu", "--layout", "processes")
        (result,) = self.tool_json("check", path, "--shared-gpu", code=1)["results"]
        self.assertEqual((result["cause"], result["culprits"]), ("sharing", []))

    def test_a_file_past_a_limit_is_refused_in_little_memory(self) -> None:
        varying = "for i in 1..4M\nrepeat $i%2\nfree\nend\nend"
        for steps in ("repeat 1T\nfree\nend", "for p in all\nsend to=$p count=1\nend", varying):
            path = self.write("big.scn", f"ranks 65536\nrank all:\n{steps}\n")
            self.tool_in_little_memory("check", path, code=2)
            done = self.tool("check", path, code=2)
            self.assertRegex(done.stderr, r"big.scn:\d:1: with 65536 ranks this expands to over the limit")


class CommandLine(ToolTest):
    def test_a_reader_that_leaves_changes_neither_the_exit_code_nor_the_files(self) -> None:
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for words, code in (
            (["--list"], 0),
            (["check", self.write("job.scn", CROSSED), "--json", "out.json"], 1),
        ):
            done = subprocess.run(
                [BINARY, *words], cwd=self.folder, stdout=writer, stderr=subprocess.PIPE, check=False
            )
            self.assertEqual((done.returncode, done.stderr), (code, b""))
        self.assertIn('"verdict": "hang"', (self.folder / "out.json").read_text())

    def test_an_unset_variable_does_not_select_the_default_library(self) -> None:
        self.assertIn(
            "--nccl: the value is empty", self.tool("run", "basic/ring", "--nccl", "", code=2).stderr
        )

    def test_a_choice_may_be_in_any_case(self) -> None:
        report = self.tool_json("run", "basic/ring", "--backend", "SIM", "--layout", "Processes")
        self.assertEqual((report["stack"]["backend"], report["layout"]), ("sim", "processes"))

    def test_the_order_of_words(self) -> None:
        self.assertEqual(
            self.tool("--tag", "quick", "--list").stdout, self.tool("--list", "--tag", "quick").stdout
        )
        self.assertIn(
            "a command must come before '--ranks'", self.tool("--ranks", "2", "check", code=2).stderr
        )


class Selection(ToolTest):
    def names(self, *words: object) -> list[str]:
        return [entry["name"] for entry in self.tool_json("--list", *words)["scenarios"]]

    def test_names_globs_tags_and_exclusions(self) -> None:
        variants = self.names("p2p/one-to-many")
        self.assertEqual(len(variants), 5)
        self.assertEqual(self.names("*ONE-to-many*"), variants)
        self.assertEqual(self.names("p2p/one-to-many", "--exclude", "*:pageable"), variants[1:])
        self.assertLessEqual(set(variants), set(self.names("p2p")))
        self.assertIn("basic/ring", self.names("--tag", "quick"))
        self.assertNotIn("basic/ring", self.names("--exclude", "quick"))

    def test_a_word_or_an_issue_number_finds_the_story_that_holds_it(self) -> None:
        self.assertIn("p2p/one-to-many:pageable", self.names("pageable"))
        for word in ("2184", "nccl#2184"):
            self.assertIn("memory/symmetric-collectives:busy", self.names(word))
            self.assertNotIn("basic/ring", self.names(word))

    def test_a_files_variants_and_matrix_values(self) -> None:
        self.write("own/m.scn", "ranks 2\nvariant a\nvariant b\nmatrix n=1,2\n")
        self.assertEqual(self.names("own/m.scn:b", "--set", "n=7"), ["own/m.scn:b[n=7]"])
        self.assertEqual(self.names("own/m.scn:a[n=2]"), ["own/m.scn:a[n=2]"])
        self.assertEqual(len(self.names("own")), 4)
        self.assertIn("own/m.scn:a (2 cases)", self.tool("--list", "own").stdout)

    def test_the_catalogue_does_not_stand_in_for_a_folder_of_the_same_name(self) -> None:
        self.write("host/notes.txt", "")
        built_in = self.names("host")
        self.write("host/mine.scn", CROSSED)
        for word in ("host", "host/"):
            self.assertIn(f"write ./{word} or 'host/*'", self.tool("check", word, code=2).stderr)
        self.assertEqual((self.names("./host"), self.names("host/*")), (["./host/mine.scn"], built_in))

    def test_an_empty_exclusion_leaves_nothing_out(self) -> None:
        path = self.write("job.scn", CROSSED)
        self.assertEqual(self.names(path, "basic/ring", "--exclude", "")[0], str(path))

    def test_an_exclusion_that_matches_nothing_is_pointed_out(self) -> None:
        said = "nccl-scenarios: --exclude '{}' leaves nothing out{}\n".format
        for word, message in [
            ("basic/ring", ""),
            ("quick", ""),
            ("basic/rnig", said("basic/rnig", "; did you mean 'basic/ring'?")),
            ("p2p/one-to-many", said("p2p/one-to-many", "")),
        ]:
            self.assertEqual(self.tool("--list", "basic", "--exclude", word).stderr, message)

    def test_mistakes_are_named(self) -> None:
        for words, message in [
            (["one-to-many"], "did you mean 'p2p/one-to-many'?"),
            (["absent.scn"], "absent.scn"),
            (["--dot", "mine.scn"], "mine.scn names a scenario"),
            (["--tag", "quikc"], "did you mean 'quick'?"),
            (["basic/back-to-back", "--set", "layer=2"], "did you mean 'layers'?"),
            (["basic/smoke", "--exclude", "*"], "leave no scenario"),
        ]:
            self.assertIn(message, self.tool("check", *words, code=2).stderr)


class Show(ToolTest):
    def test_gives_the_story_the_ranks_the_verdict_the_source_and_the_fix(self) -> None:
        text = self.tool("show", "host/barrier-after-sync").stdout
        for part in (
            "host barrier",
            "Source: https://",
            "Verdict: hang",
            "wait for each other",
            "Fix:",
            "Verdict: ok",
        ):
            self.assertIn(part, text)
        self.assertRegex(text, r"rank 0 +ranks 1\.\.3")

    def test_the_file_can_be_copied_and_checked(self) -> None:
        path = self.write("copy.scn", self.tool("show", "p2p/one-to-many", "--file").stdout)
        self.assertEqual(len(self.tool_json("check", path)["results"]), 5)


if __name__ == "__main__":
    unittest.main()
