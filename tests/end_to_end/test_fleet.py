"""`compare` finds the bad nodes of a fleet, and no others."""

import copy
import gzip
import json
import random
import unittest
from typing import Any
from xml.etree import ElementTree

from reporting import OLD_REPORT, ReportTest


class FleetTest(ReportTest):
    def states(self, *arguments: object, code: int) -> list[tuple[str, str]]:
        nodes = self.tool_json("compare", *arguments, code=code)["nodes"]
        return [(node["host"], node["state"]) for node in nodes if node["state"] != "same"]

    def drained(self, *arguments: object, code: int = 1) -> dict[str, str]:
        text = self.tool("compare", *arguments, "--drain-list", "-", code=code).stdout
        return dict(line.split("\t") for line in text.splitlines())


class SmallFleetTest(FleetTest):
    """Its nodes are variations of a report of the first release."""

    def setUp(self) -> None:
        super().setUp()
        self.good = self.load(OLD_REPORT)
        self.good["results"] = [result for result in self.good["results"] if result["status"] != "fail"]
        self.good["other_stacks"], self.good["rank_process"], self.good["triage"] = [], [], None
        self.save("base.json", self.good)
        for host in ("n1", "n2", "n3"):
            self.node(host)

    def node(self, host: str, file: str = "", stack: dict[str, Any] | None = None, **fields: Any) -> None:
        stack = self.good["stack"] | {"host": host} | (stack or {})
        self.save(f"nodes/{file or host}.json", self.good | {"stack": stack} | fields)

    def with_failure(self) -> list[Any]:
        failure = {"name": "basic/ring", "status": "fail", "outcome": "wrong-data", "reason": "wrong data"}
        return [*self.good["results"], failure | {"tags": ["quick"]}]

    def slowed(self, factor: float) -> list[Any]:
        results = copy.deepcopy(self.good["results"])
        for timing in (timing for result in results for timing in result["timings"]):
            timing["host_seconds"] = [seconds * factor for seconds in timing["host_seconds"]]
        return results

    def test_nodes_with_the_same_differences_share_a_line(self) -> None:
        for host in ("n4", "n5", "n7"):
            self.node(host, stack={"driver": "570.1"})
        self.node("n6", stack={"gpus": self.good["stack"]["gpus"][:1]})
        self.assertEqual(
            self.tool("compare", "base.json", "nodes", code=1).stdout.splitlines()[2:],
            [
                "  n6                  regressed  lost-gpu (2 GPUs, now 1); other gpus",
                "  n[4-5,7] (3 nodes)  differs    driver 580.65.06 -> 570.1",
                "",
                "7 nodes: 1 regressed, 3 different but no worse, 3 the same as the baseline.",
            ],
        )
        self.assertEqual(list(self.drained("nodes")), ["n6"])
        self.assertEqual(self.tool_json("compare", "base.json", "nodes/n1.json", "--fleet")["kind"], "fleet")

    def test_a_dead_node_is_bad_and_an_unreadable_report_hides_no_other(self) -> None:
        self.write("nodes/n5.json", "")
        self.assertEqual(self.states("base.json", "nodes", code=2), [("", "refused")])
        self.node("n4", stack={"gpus": []}, partial=True, results=[], stopped_because="no driver")
        self.assertEqual(self.states("base.json", "nodes", code=1), [("n4", "failed"), ("", "refused")])
        self.assertEqual(self.drained("nodes"), {"n4": "could not start: no driver"})

    def test_failing_as_the_baseline_does_is_bad_unless_it_is_excluded(self) -> None:
        self.save("base.json", self.good | {"results": self.with_failure()})
        self.node("n1", results=self.with_failure())
        files = ("base.json", "nodes/n1.json")
        self.assertEqual(
            self.drained(*files), {"n1": "1 failure (basic/ring), as in the baseline; wrong data"}
        )
        for pattern in ("basic", "basic/r*", "QUICK"):
            self.assertEqual(self.drained(*files, "--exclude", pattern, code=0), {})
        self.assertIn("'typo' leaves nothing out", self.tool("compare", *files, "--exclude", "typo").stdout)

    def test_subfolders_and_gzip_are_read_and_other_files_are_named(self) -> None:
        self.node("n4", file="rack 2/n4", results=self.with_failure())
        plain = self.folder / "nodes/rack 2/n4.json"
        plain.with_suffix(".json.gz").write_bytes(gzip.compress(plain.read_bytes()))
        plain.rename(self.folder / "nodes/n4.json.bak")
        for _ in range(2):  # the second time, its own output is in the folder
            text = self.tool("compare", "nodes", "--json", "nodes/fleet.json", code=1).stdout
        self.assertRegex(
            text, r"(?s)n4 +regressed.*left out.*nodes/fleet.json, nodes/n4.json.bak\n.*4 nodes:"
        )

    def test_expected_hosts_match_with_or_without_a_domain(self) -> None:
        self.node("N4.cluster.example")
        self.node("n5.cluster.example", results=self.with_failure())
        drained = self.drained("nodes", "--expect-nodes", "n1.cluster.example,n[2-7]")
        self.assertEqual((list(drained), drained["n7"]), (["n5", "n6", "n7"], "no report"))
        self.assertIn(
            "rising range", self.tool("compare", "nodes", "--expect-nodes", "n[9-1]", code=2).stderr
        )

    def test_an_empty_folder_drains_nobody(self) -> None:
        (self.folder / "empty").mkdir()
        self.assertEqual(self.drained("empty", "--expect-nodes", "n[1-3]", code=2), {})

    def test_a_report_cannot_put_other_hosts_on_the_drain_list(self) -> None:
        for number, host in enumerate(("ALL", "n[1-3]", "n1,n2", "x\nn1", "$(reboot)", "-n1")):
            self.node(host, file=f"odd{number}", results=self.with_failure())
        self.node("n4", stopped_because="stuck\nn1\tforged")
        self.assertEqual(self.drained("base.json", "nodes"), {"n4": "stuck n1 forged"})

    def test_an_undecided_node_is_not_drained(self) -> None:
        skipped = {"name": "basic/ring", "status": "skip", "tags": ["quick"], "obstacle": "memory"}
        mine = {"name": "mine.scn", "status": "fail", "outcome": "hang", "built_in": False}
        self.node("n4", partial=True, stopped_because="interrupted by SIGTERM")
        self.node("n5", results=[*self.good["results"], skipped])
        self.node("n6", results=[*self.good["results"], mine])
        self.node("n7", stack={"gpus": []}, partial=True, stopped_because="no NCCL", obstacle="software")
        for baseline in (["base.json"], []):
            self.assertEqual(
                self.states(*baseline, "nodes", code=1), [(f"n{n}", "undecided") for n in (4, 5, 6, 7)]
            )
            self.assertEqual(self.drained(*baseline, "nodes"), {})

    def test_a_node_that_is_better_than_most_has_not_regressed(self) -> None:
        gpus = self.good["stack"]["gpus"]
        more = [*gpus, *(gpu | {"bus_id": f"more {gpu['index']}"} for gpu in gpus)]
        first, *others = self.slowed(50)
        self.node("n4", stack={"gpus": more}, results=[first | {"status": "skip"}, *others])
        self.node("n5", results=self.slowed(0.02))
        self.assertEqual(self.states("nodes", code=0), [("n4", "differs"), ("n5", "differs")])

    def test_a_node_is_not_drained_for_what_another_process_or_its_launcher_did(self) -> None:
        idle = [gpu | {"free_memory": gpu["memory"]} for gpu in self.good["stack"]["gpus"]]
        self.node("base", file="../base", stack={"gpus": idle})
        self.node(
            "n4", stack={"gpus": [gpu | {"free_memory": 1 << 30} for gpu in idle]}, results=self.slowed(50)
        )
        self.node("n5", stack={"gpus": idle[:1]}, environment={"CUDA_VISIBLE_DEVICES": "0"})
        self.node("n6", stack={"gpus": idle}, results=self.slowed(50))
        self.assertEqual(list(self.drained("base.json", "nodes")), ["n6"])

    def test_an_earlier_drain_list_never_stays(self) -> None:
        (self.folder / "empty").mkdir()
        for mistake in (["empty"], ["absent.json", "nodes"], ["nodes", "--threshold", "x"], []):
            earlier = self.write("drain.txt", "n3\tfailed last week\n")
            self.tool("compare", *mistake, "--drain-list", "drain.txt", code=2)
            self.assertEqual(earlier.read_text(), "")

    def test_a_report_of_an_earlier_run_neither_passes_nor_drains_its_node(self) -> None:
        for job, earlier_job, earlier in (
            ("", "", "2026-01-01T08:00:00Z"),
            ("8", "7", "2026-01-01T11:58:00Z"),
        ):
            for host in ("n1", "n2"):
                self.node(host, job=job, started="2026-01-01T12:00:00Z")
            old = {"job": earlier_job, "started": earlier, "seconds": 5}
            self.node("n2", file="n2-before", results=self.with_failure(), **old)
            self.node("n3", **old)
            self.node("n4", results=self.with_failure(), **old)
            flags = ("nodes", "--expect-nodes", "n[1-4]")
            self.assertEqual(sorted(self.states(*flags, code=1)), [("n3", "undecided"), ("n4", "undecided")])
            self.assertEqual(self.drained(*flags), {})
            self.assertEqual(list(self.drained(*flags, "--any-run")), ["n2", "n4"])

    def test_a_job_for_each_node_is_one_run_and_a_second_check_replaces_the_first(self) -> None:
        for minute, host in enumerate(("n1", "n2", "n3")):
            self.node(
                host, job=host, started=f"2026-01-01T12:0{minute}:00Z", seconds=5, results=self.with_failure()
            )
        self.node("n2", file="again", job="again", started="2026-01-01T12:09:00Z")
        self.assertEqual(list(self.drained("nodes")), ["n1", "n3"])

    def test_jobs_for_separate_nodes_are_one_run_unless_a_day_apart(self) -> None:
        for host in ("n1", "n2", "n3"):
            self.node(host, job="8", job_nodes="n[1-3]", started="2026-01-02T12:05:00Z")
        for host, job, day in (("n4", "7", 2), ("n5", "8", 1)):
            self.node(
                host, job=job, started=f"2026-01-0{day}T12:00:00Z", seconds=5, results=self.with_failure()
            )
        self.assertEqual(list(self.drained("nodes")), ["n4"])

    def test_a_released_report_of_a_run_that_could_not_start_drains_only_for_the_driver(self) -> None:
        for host, why in (
            ("n4", "interrupted by SIGTERM"),
            ("n5", "cannot load NCCL: x"),
            ("n6", "the driver shows no GPU"),
        ):
            self.node(host, stack={"gpus": []}, partial=True, results=[], stopped_because=why)
        self.assertEqual(list(self.drained("nodes")), ["n6"])

    def test_in_a_job_only_its_own_reports_count_for_its_nodes(self) -> None:
        env = {"SLURM_JOB_ID": "9", "SLURM_JOB_NODELIST": "n[1-3]"}
        nodes = self.tool_json("compare", "nodes", "--expect-nodes", "n[1-3]", env=env, code=1)["nodes"]
        self.assertEqual([(node["state"], node["bad"]) for node in nodes], [("undecided", False)] * 3)

    def test_what_is_no_fault_of_a_node_does_not_drain_it(self) -> None:
        self.node("n4", results=self.good["results"][:1])
        self.node(
            "n5",
            results=self.slowed(50),
            stack={"gpus": [gpu | {"name": "T4"} for gpu in self.good["stack"]["gpus"]]},
        )
        for baseline in (["base.json"], []):
            self.assertEqual(
                self.states(*baseline, "nodes", code=1), [("n4", "regressed"), ("n5", "differs")]
            )
            self.assertEqual(self.drained(*baseline, "nodes"), {})

    def test_a_baseline_among_the_nodes_is_judged_too(self) -> None:
        files = [f"nodes/n{number}.json" for number in (1, 2, 3)]
        self.assertEqual(self.drained(*files, "--expect-nodes", "n[1-3]", code=0), {})
        self.assertEqual(list(self.drained("base.json", *files[1:], "--expect-nodes", "n[1-3]")), ["n1"])
        self.node("n1", results=self.with_failure())
        self.assertEqual(list(self.drained(*files)), ["n1"])

    def test_a_mistake_in_the_flags_or_a_scenario_drains_nobody(self) -> None:
        self.assertEqual(self.drained("nodes", "--exclude", "*", code=2), {})
        self.assertEqual(self.drained("nodes", "--expect-nodes", "node[1-3]"), {})
        faulty = {"name": "mine.scn", "status": "fail", "outcome": "hang", "predicted_faulty": True}
        for host in ("n1", "n2", "n3"):
            self.node(host, results=[*self.good["results"], faulty])
        self.assertEqual(self.drained("nodes") | self.drained("base.json", "nodes"), {})

    def test_a_slow_pair_and_a_flapping_link_are_bad(self) -> None:
        def speeds(bandwidth: float, *samples: float) -> dict[str, Any]:
            timer = {"name": "t", "host_seconds": [*samples, *[0.001] * (9 - len(samples))]}
            return {
                "pair_speeds": [{"first": 0, "second": 1, "bandwidth": bandwidth}],
                "results": [{"name": "timed", "status": "pass", "outcome": "completed", "timings": [timer]}],
            }

        self.node("n1", **speeds(24e9))
        self.node("n2", **speeds(20e9, 0.02, 0.02))
        self.node("n3", **speeds(25e9))
        self.node("n4", **speeds(12e9))
        self.node("n5", **speeds(24e9, *[0.02] * 8))
        self.assertEqual(list(self.drained("nodes")), ["n4", "n5"])

    def test_a_report_from_sim_does_not_pass_for_a_real_node(self) -> None:
        self.run_sim("good.scn", "--json", "nodes/sim.json")
        self.assertIn("is from sim", self.tool("compare", "nodes", code=2).stderr)

    def test_junit_has_a_case_for_each_node_or_each_compared_case(self) -> None:
        self.node("n3", results=self.with_failure())
        for arguments, tests, failed in (
            (("nodes", "--expect-nodes", "n[1-4]"), 4, ["n3", "n4"]),
            (
                ("base.json", "nodes/n3.json"),
                sum(r["status"] != "skip" for r in self.with_failure()),
                ["basic/ring"],
            ),
        ):
            suites = ElementTree.fromstring(self.tool("compare", *arguments, "--junit", "-", code=1).stdout)
            self.assertEqual(suites.get("tests"), str(tests))
            self.assertEqual([case.get("name") for case in suites.iterfind(".//testcase[failure]")], failed)


class SimulatedFleetTest(FleetTest):
    def quick(self, fault: str = "", code: int = 0) -> Any:
        names = ("bench/bandwidth", "basic/ring", "basic/pipeline", "p2p/uneven-all-to-all", "basic/smoke")
        return json.loads(
            self.run_sim(*names, "--timeout", "1min", "--json", "-", fault=fault, code=code).stdout
        )

    def test_a_thousand_nodes_yield_the_four_bad_ones_on_one_screen(self) -> None:
        good = self.quick()
        self.save("base.json", good)
        [bandwidth] = [timing for result in good["results"] for timing in result["timings"]]
        samples = list(bandwidth["host_seconds"])
        odd = {
            17: self.quick(f"slow call=all_reduce time={round(3000 * max(samples)) + 50}ms"),
            404: self.quick("error call=all_reduce", code=1),
            731: self.quick("corrupt call=recv gpu=1", code=1),
        }
        noise = random.Random(16)
        for number in range(1, 1000):
            bandwidth["host_seconds"] = [seconds * noise.uniform(0.8, 1.25) for seconds in samples]
            report = odd.get(number, good)
            report["stack"]["host"] = f"gpu{number:04}"
            self.save(f"nodes/{number % 10}/{number}.json", report)
        for baseline in (["base.json"], []):
            flags = ("--expect-nodes", "gpu[0001-1000]", "--drain-list", "drain.txt")
            text = self.tool("compare", *baseline, "nodes", *flags, code=1).stdout
            self.assertLessEqual(len(text.splitlines()), 24, text)
            self.assertIn("1 failed, 2 regressed, 1 with no report, 996 the same", text)
            self.assertRegex(
                (self.folder / "drain.txt").read_text(),
                r"^gpu0017\tup to .* times as slow.*\ngpu0404\ta plain all-reduce fails.*\n"
                r"gpu0731\t.*wrong data.*\ngpu1000\tno report\n$",
            )

    def test_reports_with_one_sample_for_each_timer(self) -> None:
        folder = self.shared("cases/fleet")
        for arguments in ((folder / "baseline.json", folder), (folder,)):
            nodes = self.tool_json("compare", *arguments, code=1)["nodes"]
            bad = sorted(node["file"].rpartition("/")[2] for node in nodes if node["bad"])
            self.assertEqual(bad, ["corrupt-node.json", "dead-node.json", "slow-node.json"])


if __name__ == "__main__":
    unittest.main()
