"""Data checks on sim: right programs pass however their data travels, and one wrong element fails."""

import unittest

from harness import ToolTest

CHAINS = """
    ranks 3..5
    rank all:
      comm_split halves color=rank%2 key=ranks-rank
      reduce_scatter count=5 type=float16 op=avg offset=1
      all_gather count=5 type=float16 input=previous
      all_to_all count=3 type=float16 input=previous
      repeat 7
        group_start
        send to=next count=8 type=float16 input=previous
        recv from=prev count=8 type=float16 offset=3
        group_end
      end
      copy_on_device
      broadcast count=7 type=float16 input=previous root=last comm=halves
      gather count=6 type=float16 input=previous root=1
      scatter count=2 type=float16 input=previous root=1
      copy_to_host memory=pinned
      all_reduce count=9 type=int8 op=avg comm=halves
"""

GRAPHS = """
    ranks 3..5
    rank all:
      warm_up
      for name in first,second
        capture_begin $name
        all_reduce count=33 in_place=yes
        all_gather count=3 in_place=yes
        capture_end
      end
    rank even:
      graph_launch first
      copy_to_host memory=pinned
      graph_launch first
      copy_to_host memory=pinned
    rank odd:
      graph_launch first
      copy_to_host memory=pinned
      graph_launch second
      copy_to_host memory=pinned
"""

ONE_RANK_CHECKS = """
    ranks 3..5
    rank 0:
      all_reduce count=33
      all_gather count=33
    rank 1..:
      all_reduce count=33 verify=no
      all_gather count=33 verify=no
"""


class PayloadTest(ToolTest):
    def test_right_programs_pass(self) -> None:
        self.write("chains.scn", CHAINS)
        self.write("graphs.scn", GRAPHS)
        self.write("one-rank-checks.scn", ONE_RANK_CHECKS)
        for ranks in 3, 4, 5:
            report = self.tool_json("run", ".", "--backend", "sim", "--ranks", ranks, "--sim-seed", ranks)
            self.assertEqual([result["status"] for result in report["results"]], ["pass"] * 3)

    def test_one_wrong_element_of_any_call_is_reported_with_its_place(self) -> None:
        for call in "reduce_scatter", "all_gather", "broadcast", "reduce", "all_to_all", "gather", "scatter":
            with self.subTest(call=call):
                self.write("one.scn", f"ranks 3\nrank all:\n{call} count=9 type=bfloat16 offset=1\n")
                fault = {"NCCL_SCENARIOS_SIM_FAULT": f"corrupt call={call} rank=0 index=8"}
                (result,) = self.tool_json("run", "one.scn", "--backend", "sim", code=1, env=fault)["results"]
                self.assertEqual(result["outcome"], "wrong-data")
                (found,) = result["faults"]
                element = found["element"]
                self.assertEqual(
                    (found["rank"], found["line"], element["index"], element["wrong"]), (0, 3, 8, 1)
                )
                self.assertNotEqual(element["expected"], element["actual"])


if __name__ == "__main__":
    unittest.main()
