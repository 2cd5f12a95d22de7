"""`bench`, on sim: its flags, its rows and nccl-tests' formulas."""

import unittest

from harness import ToolTest

SIM = ("--backend", "sim")
BRIEF = (*SIM, "-n", 2, "-w", 1, "--samples", 2)
FAULT = "NCCL_SCENARIOS_SIM_FAULT"


def table(text: str) -> list[list[str]]:
    rows = [line.split() for line in text.splitlines()]
    return [row for row in rows if len(row) == 10 and row[1].isdigit() and row[2].isdigit()]


class BenchTest(ToolTest):
    def timings(self, *arguments: object) -> list[dict]:
        report = self.tool_json("bench", *arguments, *BRIEF)
        return [timing for result in report["results"] for timing in result.get("timings", [])]

    def test_every_call_is_counted_as_nccl_tests_does(self) -> None:
        found = {
            timing["name"]: (timing["count"], timing["bytes"], timing["bus_factor"], timing["iterations"])
            for timing in self.timings("-b", 4100, "-e", 4100, "-g", 4)
        }
        whole, part = (1025, 4100), (256, 4096)
        self.assertEqual(
            found,
            {
                "all_reduce": (*whole, 1.5, 2),
                "all_gather": (*part, 0.75, 2),
                "reduce_scatter": (*part, 0.75, 2),
                "broadcast": (*whole, 1, 2),
                "reduce": (*whole, 1, 2),
                "all_to_all": (*part, 0.75, 2),
                "gather": (*part, 0.75, 2),
                "scatter": (*part, 0.75, 2),
                "send_recv": (*whole, 1, 2),
                "direct": (1024, 4096, 1.5, 2),
                "decomposed": (*part, 1.5, 2),
            },
        )

    def test_sizes_types_and_operators_multiply(self) -> None:
        flags = ("-b", "1K", "-e", "20K", "-f", 4, "-d", "half,int8", "-o", "all", "-g", 2)
        timings = self.timings("ncclAllReduce", "broadcast_perf", *flags)
        self.assertEqual(len(timings), 3 * 2 * (5 + 1))
        self.assertEqual([timing["bytes"] for timing in timings[:3]], [1024, 4096, 16384])
        self.assertEqual({timing["type"] for timing in timings}, {"float16", "int8"})
        self.assertTrue(all(len(timing["host_seconds"]) == 2 for timing in timings))

    def test_in_place_in_every_layout_and_from_zero_bytes(self) -> None:
        for layout in "threads", "processes", "single-thread":
            with self.subTest(layout=layout):
                flags = ("-b", 0, "-e", 256, "-f", 256, "-r", 2, "-g", 3, "--in-place", "--layout", layout)
                self.assertEqual(len(self.timings(*flags)), 3 * 11)

    def test_the_table_shows_a_planted_delay(self) -> None:
        flags = ("all_reduce", "-b", "1M", "-e", "1M", "-g", 4, *BRIEF)
        (row,) = table(self.tool("bench", *flags, env={FAULT: "slow time=20ms"}).stdout)
        self.assertEqual(row[:5], ["all_reduce", "1048576", "262144", "float32", "sum"])
        host, gpu, algorithm, bus, wrong = map(float, row[5:])
        self.assertGreaterEqual(host, 20_000)
        self.assertGreaterEqual(gpu, 20_000)
        self.assertAlmostEqual(algorithm, 1048576 / host / 1e3, delta=0.006)
        self.assertAlmostEqual(bus, 1048576 / host / 1e3 * 1.5, delta=0.006)
        self.assertEqual(wrong, 0)

    def test_wrong_elements_are_counted_and_fail(self) -> None:
        flags = ("all_gather", "-b", "1K", "-e", "1K", "-g", 2, *BRIEF)
        text = self.tool("bench", *flags, code=1, env={FAULT: "corrupt call=all_gather index=7"}).stdout
        self.assertEqual([row[-1] for row in table(text)], ["2"])

    def test_a_hang_costs_only_its_rows(self) -> None:
        flags = ("broadcast", "reduce", "-b", "1K", "-e", "1K", "-g", 2, "--timeout", "1s", *BRIEF)
        text = self.tool("bench", *flags, code=1, env={FAULT: "stall call=broadcast rank=1"}).stdout
        self.assertIn("hang", text.lower())
        self.assertEqual([row[0] for row in table(text)], ["reduce"])

    def test_a_size_that_does_not_fit_is_skipped(self) -> None:
        flags = ("all_reduce", "-b", "1K", "-e", "1G", "-f", 1 << 20, "-g", 2, "--max-memory", "64MiB")
        results = self.tool_json("bench", *flags, *BRIEF)["results"]
        self.assertEqual([result["status"] for result in results[-2:]], ["pass", "skip"])

    def test_bad_flags_are_refused_with_their_name(self) -> None:
        for flags, message in [
            (("-b", "2M", "-e", "1M"), "larger than --maxbytes"),
            (("-e", "1MB"), "--maxbytes"),
            (("-f", 1), "--stepfactor"),
            (("-n", 0), "--iters"),
            (("-d", "flaot32"), "float32"),
            (("-o", "mulsum"), "--op"),
            (("-g", 2, "--ranks", 3), "not both"),
            (("all_redcue",), "all_reduce"),
            (("broadcast", "-r", 2, "-g", 2), "no rank 2"),
        ]:
            with self.subTest(flags=flags):
                self.assertIn(message, self.tool("bench", *flags, *SIM, code=2).stderr)


if __name__ == "__main__":
    unittest.main()
