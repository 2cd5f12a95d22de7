"""`analyze` on evidence of real jobs, as people save it."""

import csv
import gzip
import json
import pickle
import shutil
import unittest
from pathlib import Path

from harness import FIXTURES, ToolTest, ranks

ABSENT_LOG = FIXTURES / "evidence/absent-threads/nccl.vm.696.log"
RECV_FIRST_LOG = FIXTURES / "evidence/recv-first-threads/nccl.vm.806.log"
ABSENT_DUMPS = FIXTURES / "evidence/torch-absent/pickle"
SIZE_DUMPS = FIXTURES / "evidence/torch-size/json"


def claims(ranks: int, comms: int) -> bytes:
    """The log of one rank, which makes a call on each of its communicators."""
    head = "n:1:1 [0] NCCL INFO"
    return "".join(
        f"{head} comm {comm:#x} rank 0 nranks {ranks} cudaDev 0 busId 60 commId {comm:#x} - Init COMPLETE\n"
        f"{head} AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count 1 datatype 7 op 0 root 0 "
        f"comm {comm:#x} [nranks={ranks}] stream (nil)\n"
        for comm in range(1, comms + 1)
    ).encode()


class LimitTest(ToolTest):
    def expect_small(self, parts: list[bytes], code: int, message: str) -> None:
        """The file is written in parts, since a child's peak memory starts from its parent's."""
        with (self.folder / "trace_0").open("wb") as file:
            file.writelines(parts)
        self.assertIn(message, self.tool_in_little_memory("analyze", "trace_0", code=code))

    def test_input_past_a_limit_is_refused_in_little_memory(self) -> None:
        blanks = b" " * 2**20
        shared = {"ranks": "0, " * 300_000}
        groups = {
            "version": "2.4",
            "pad": [None] * 100_000,
            "pg_config": {str(n): shared for n in range(999)},
        }
        for name, parts, message in (
            ("bytes", [b'{"entries":[', *[blanks] * 65], "larger than the limit of 64 MiB"),
            ("gzip", [gzip.compress(b'{"entries":['), *[gzip.compress(blanks)] * 999], "limit of 64 MiB"),
            ("JSON values", [b'{"entries":[', *[b"[]," * 100_000] * 121], "12000000 values"),
            ("pickle values", [b"\x80\x02", *[b"]" * 100_000] * 121], "12000000 values"),
            ("JSON depth", [b'{"entries":[', *[b"[]," * 100_000] * 50, b"[" * 64], "nested deeper"),
            ("pickle depth", [b"\x80\x02", *[b"]" * 100_000] * 50, b"(" * 65], "nested deeper"),
            ("shared text", [pickle.dumps(groups)], "4000000 members"),
            ("ranks", [claims(131_073, 1)], "line 1 has 131073 ranks, over the limit of 131072"),
            ("members", [claims(65_536, 62)], "4000000 members"),
            ("unseen members", [claims(65_536, 60)], "that left no evidence"),
            ("one line", [blanks] * 128, "it has no line of NCCL's log"),
        ):
            with self.subTest(name):
                self.expect_small(parts, 2, message)

    def test_ranks_that_are_only_claimed_cost_little(self) -> None:
        self.expect_small([claims(65_536, 1)], 0, "ranks 1..65535 missing")
        self.expect_small([claims(32_769, 1)], 0, "The waits end at ranks 1..32768")


class AnalyzeTest(ToolTest):
    def outcome(self, *paths: object, code: int = 1, **options: object) -> tuple[str, list[int]]:
        report = self.tool_json("analyze", *paths, code=code, **options)
        return report["verdict"], report["culprits"]

    def test_the_answers_for_our_own_recordings(self) -> None:
        self.expect_answers(FIXTURES / "evidence")

    def test_the_answers_for_other_peoples_recordings(self) -> None:
        self.expect_answers(self.shared("evidence"))

    def expect_answers(self, evidence: Path) -> None:
        rows = list(csv.DictReader((evidence / "answers.tsv").read_text().splitlines(), delimiter="\t"))
        self.assertTrue(rows)
        for row in rows:
            with self.subTest(row["folder"]):
                wanted = ranks(row["culprits"])
                verdict, culprits = self.outcome(
                    evidence / row["folder"], "--emit", "job.scn", code=bool(wanted)
                )
                self.assertEqual(verdict, row["verdict"])
                self.assertEqual(set(culprits) - ranks(row["may_also_name"]), wanted)
                self.assertEqual(self.tool_json("check", "job.scn")["results"][0]["culprits"], culprits)

    def test_report_cites_the_python_frame_and_spares_victims(self) -> None:
        report = self.tool_json("analyze", ABSENT_DUMPS, "--dot", "waits.dot", code=1)
        self.assertEqual((report["schema"], report["culprits"], report["victims"]), (1, [3], [0, 1, 2]))
        self.assertEqual(report["coverage"]["ranks_seen"], [0, 1, 2, 3])
        self.assertIn("digraph", (self.folder / "waits.dot").read_text())
        text = self.tool("analyze", ABSENT_DUMPS, code=1).stdout
        self.assertIn("ABSENT-RANK  culprit: rank 3", text)
        self.assertIn("train_job.py:38 in step", text)

    def test_an_output_flag_without_its_file_replaces_no_evidence(self) -> None:
        console = FIXTURES / "cases/gloo/raise.txt"
        for sample in (ABSENT_LOG, ABSENT_DUMPS / "trace_0", SIZE_DUMPS / "trace_0.json", console):
            shutil.copy(sample, self.folder / "first")
            for flag in ("--json", "--dot", "--emit"):
                done = self.tool("analyze", flag, "first", ABSENT_LOG, code=2)
                self.assertIn("first holds evidence", done.stderr)
            self.assertEqual((self.folder / "first").read_bytes(), sample.read_bytes())
        for _ in range(2):
            self.tool("analyze", ABSENT_LOG, "--json", "out.json", "--emit", "out.scn", code=1)
            self.tool(
                "analyze", console, "--json", "out.json", "--html", "out.html", "--dot", "out.dot", code=1
            )

    def test_emitted_scenarios_hang(self) -> None:
        for sample, culprits in ((ABSENT_DUMPS, [3]), (ABSENT_LOG, [2]), (RECV_FIRST_LOG, [0, 1, 2])):
            with self.subTest(sample):
                self.tool("analyze", sample, "--emit", "job.scn", code=1)
                result = self.tool_json("run", "job.scn", "--backend", "sim")["results"][0]
                self.assertEqual(
                    (result["outcome"], result["status"], result["culprits"]), ("hang", "pass", culprits)
                )

    def test_an_emitted_init_hangs(self) -> None:
        lines = ABSENT_LOG.read_text().splitlines(keepends=True)
        starts = [line for line in lines if "Init START" in line and "[Rank 1]" not in line]
        self.write("init.log", "".join(starts))
        self.assertEqual(self.outcome("init.log", "--emit", "job.scn"), ("stuck-in-init", [1]))
        result = self.tool_json("run", "job.scn", "--backend", "sim")["results"][0]
        self.assertEqual((result["outcome"], result["culprits"]), ("hang", [1]))

    def test_encodings_and_compression(self) -> None:
        text = RECV_FIRST_LOG.read_text()
        half = len(text) // 2
        forms = {
            "utf-16": text.replace("\n", "\r\n").encode("utf-16"),
            "utf-16-be": f"\ufeff{text}".encode("utf-16-be"),
            "bom": text.encode("utf-8-sig"),
            "gzip": gzip.compress(text.encode()),
            "two gzips": gzip.compress(text[:half].encode()) + gzip.compress(text[half:].encode()),
            "long line": b"x" * 3_000_000 + b"\n" + text.encode(),
        }
        for name, content in forms.items():
            with self.subTest(name):
                (self.folder / name).write_bytes(content)
                self.assertEqual(self.outcome(name), ("cycle", [0, 1, 2]))

    def test_utf16_with_no_byte_order_mark_is_refused_by_name(self) -> None:
        (self.folder / "wide.log").write_bytes(ABSENT_LOG.read_text().encode("utf-16-le"))
        self.assertIn("UTF-16 text with no byte-order mark", self.tool("analyze", "wide.log", code=2).stderr)

    def test_a_cut_gzip_file_blames_nobody(self) -> None:
        (self.folder / "cut.gz").write_bytes(gzip.compress(ABSENT_LOG.read_bytes())[:-8])
        self.assertEqual(self.outcome("cut.gz", code=0), ("insufficient-evidence", []))

    def test_standard_input(self) -> None:
        for words in ([], ["-"]):
            self.assertEqual(self.outcome(*words, input=ABSENT_LOG.read_text()), ("absent-rank", [2]))

    def test_dumps_saved_again(self) -> None:
        dumps = [json.loads(path.read_text()) for path in sorted(SIZE_DUMPS.iterdir())]
        forms = {f"protocol {n}": lambda dump, n=n: pickle.dumps(dump, n) for n in range(2, 6)}
        forms["indented"] = lambda dump: json.dumps(dump, indent=2).encode("utf-16")
        forms["gzip"] = lambda dump: gzip.compress(pickle.dumps(dump))
        for name, save in forms.items():
            with self.subTest(name):
                (self.folder / name).mkdir()
                for rank, dump in enumerate(dumps):
                    (self.folder / name / f"node7_{rank}.dump").write_bytes(save(dump))
                self.assertEqual(self.outcome(name), ("mismatch", [2]))

    def test_other_files_in_a_folder_are_named(self) -> None:
        shutil.copytree(ABSENT_DUMPS, self.folder / "job")
        self.write("job/notes.txt", "It hung again.\n")
        self.assertIn("Skipped job/notes.txt: it has no line", self.tool("analyze", "job", code=1).stdout)

    def test_links_to_recordings_on_another_node_are_explained(self) -> None:
        (self.folder / "job").mkdir()
        for name in ("node2-41", "node2-42"):
            (self.folder / "job" / name).symlink_to(self.folder / "elsewhere" / name)
        message = "job: 2 links cannot be followed on this machine"
        self.assertIn(message, self.tool("analyze", "job", code=2).stderr)
        shutil.copytree(ABSENT_DUMPS, self.folder / "job", dirs_exist_ok=True)
        self.assertIn(message, self.tool("analyze", "job", code=1).stdout)

    def test_bad_input_is_exit_2(self) -> None:
        (self.folder / "nothing").mkdir()
        (self.folder / "object_0").write_bytes(pickle.dumps({"entries": self.folder}))
        for words, message in (
            (["absent"], "cannot read absent: No such file"),
            (["nothing"], "nothing: a folder with no files"),
            (["object_0"], "object_0: refused"),
            ([ABSENT_LOG, "--emit", "no/such.scn"], "cannot write no/such.scn"),
            ([ABSENT_LOG, "--emit", "-", "--json", "-"], "both name -"),
        ):
            with self.subTest(message):
                self.assertIn(message, self.tool("analyze", *words, code=2).stderr)

    def test_waits_among_absent_ranks_alone_are_explained(self) -> None:
        init = "ncclCommInitRank comm 0xc{0} rank {0} nranks 3 cudaDev 0 busId 60 commId 0x6c - Init START"
        lines = [f"n:1:1{rank} [0] NCCL INFO {init.format(rank)}" for rank in (2, 0)]
        lines += [
            "n:1:12 NCCL CALL ncclBroadcast(a0,b0,64,7,0,0,0xc2,0x52)",
            "n:1:10 NCCL CALL ncclRecv(0,b0,16,7,0,2,0xc0,0x50)",
            "n:1:12 [0] NCCL INFO Send: opCount 0 sendbuff (nil) recvbuff garbled",
        ]
        analysis = self.tool_json("analyze", self.write("thin.log", "\n".join(lines) + "\n"))
        self.assertEqual((analysis["verdict"], analysis["culprits"]), ("insufficient-evidence", []))


if __name__ == "__main__":
    unittest.main()
