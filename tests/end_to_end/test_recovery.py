"""A worker goes on after a program that is faulty on purpose, and no case spoils another."""

import unittest
from typing import Any

from runtime_harness import RunTest, fault

START = "ranks 2\nrank all:\n warm_up\n"
FAULTY = {
    "in-a-sync": "expect hang\n" + START + "rank 0:\n all_reduce count=4\n stream_sync\n",
    "at-the-end": "expect hang\n" + START + "rank 0:\n all_reduce count=4\n",
    "in-a-barrier": "expect hang\n" + START + "rank 0:\n barrier\n",
    "on-a-flag": "expect hang\n" + START + "rank 0:\n flag_wait go\n flag_set go\n",
    "connecting": "expect hang\nranks 2\nrank 0:\n send to=1 count=4\n",
    "refused": "expect error\n" + START + " broadcast count=4 root=7\n",
    "mismatch": "expect undefined\n"
    + START
    + "rank 0:\n all_reduce count=4\nrank 1:\n all_reduce count=4 op=max\n",
}
HANG = "in-a-sync.scn"


def after_cases(count: int, planted: str = "error") -> dict[str, str]:
    """The fault strikes in a worker that has already run so many cases. Each makes one communicator."""
    return fault(f"{planted} call=comm_init rank=0 after={count}")


class RecoveryTest(RunTest):
    def setUp(self) -> None:
        super().setUp()
        for name, text in FAULTY.items():
            self.write(f"{name}.scn", text)
        self.write("again.scn", FAULTY["in-a-sync"])

    def results(self, *names: str, **options: Any) -> Any:
        return self.sim(*names, "--one-at-a-time", "--ranks", 2, **options)["results"]

    def test_the_next_faulty_case_gets_the_same_worker_and_its_failure_there_does_not_count(self) -> None:
        for name in FAULTY:
            with self.subTest(name):
                struck = self.folder / f"struck-{name}"
                planted = after_cases(1, f"error once={struck.name}")
                _, second = self.results(f"{name}.scn", "again.scn", env=planted)
                self.assertTrue(struck.exists())
                self.assertEqual((second["status"], second["runs"]), ("pass", {"hang": 1}))

    def test_a_failure_that_a_fresh_worker_repeats_counts(self) -> None:
        _, second = self.results("in-a-barrier.scn", HANG, env=fault("segfault call=all_reduce"), code=1)
        self.assert_ends(second, "fail", "crash")

    def test_a_correct_case_never_gets_a_recovered_worker(self) -> None:
        self.results(HANG, "fine.scn", env=after_cases(1, "error once=struck"))
        self.assertFalse((self.folder / "struck").exists())

    def test_a_worker_that_does_not_recover_is_replaced(self) -> None:
        for planted in ("hang call=comm_stop", "segfault call=comm_stop", "error call=device_sync"):
            statuses = [result["status"] for result in self.results(HANG, "again.scn", env=fault(planted))]
            self.assertEqual(statuses, ["pass", "pass"], planted)

    def test_each_hang_of_the_catalogue_has_the_culprits_that_a_fresh_worker_gives(self) -> None:
        def culprits(*flags: str) -> dict[str, Any]:
            results = self.sim("absent/*", "host/*", "stream/*", "threads/*", "--ranks", 3, *flags)["results"]
            return {result["name"]: result["culprits"] for result in results if result["expect"] == "hang"}

        found = culprits()
        self.assertGreater(len(found), 8)
        self.assertEqual(found, culprits("--fresh"))


if __name__ == "__main__":
    unittest.main()
