#!/usr/bin/env python3
"""Prints the table of docs/outcomes.md: what each broken scenario did, with a column for each stack.

Reports of the same NCCL version, layout and kind of placement share a column, and their runs add up.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Column(NamedTuple):
    version: tuple[int, ...]
    layout: str
    shared: bool

    def title(self) -> str:
        placement = "shared GPU" if self.shared else "separate GPUs"
        return f"{'.'.join(map(str, self.version))}, {self.layout}, {placement}"


@dataclass
class Cell:
    runs: Counter[str] = field(default_factory=Counter)
    failed: bool = False
    from_sharing: bool = False

    def add(self, result: dict[str, Any]) -> None:
        self.runs.update(result["runs"])
        self.failed |= result["status"] == "fail"
        self.from_sharing |= result.get("cause") == "sharing"

    def faults(self) -> list[str]:
        return sorted(outcome for outcome, count in self.runs.items() if count and outcome != "completed")

    def text(self) -> str:
        total = self.runs.total()
        if total == 0:
            return "skipped"
        outcomes = self.faults() or ["completed"]
        text = ", ".join(name if total == 1 else f"{name} {self.runs[name]}/{total}" for name in outcomes)
        text += " (from sharing)" if self.from_sharing else ""
        return f"**{text}: failed**" if self.failed else text


@dataclass
class Row:
    expects: set[str] = field(default_factory=set)
    needs_sharing: bool = False
    cells: defaultdict[Column, Cell] = field(default_factory=lambda: defaultdict(Cell))

    def note(self) -> str:
        """Empty if the fault that the scenario is about has been seen."""
        tried = {column: cell for column, cell in self.cells.items() if cell.runs.total()}
        if any(cell.faults() and (self.needs_sharing or not cell.from_sharing) for cell in tried.values()):
            return ""
        if not tried:
            return "not run"
        if not self.needs_sharing and all(column.shared for column in tried):
            return "not seen; needs a run on separate GPUs"
        return "not seen"


def add_report(report: dict[str, Any], rows: defaultdict[str, Row]) -> Column:
    if report["schema"] != 1 or report["kind"] != "run":
        raise ValueError("not a schema 1 report of run")
    if report["stack"]["backend"] != "nccl":
        raise ValueError("a run on sim says nothing about hardware")
    version = tuple(map(int, report["stack"]["nccl_version"].split(".")))
    column = Column(version, report["layout"], report["shares_gpus"])
    for result in report["results"]:
        row = rows[result["name"]]
        row.expects.add(result["expect"])
        row.needs_sharing |= "shared-gpu" in result["tags"]
        row.cells[column].add(result)
    return column


def table(columns: list[Column], rows: dict[str, Row]) -> str:
    lines = [["Scenario", "Expect", *(column.title() for column in columns), "Note"]]
    lines.append(["---"] * len(lines[0]))
    for name, row in sorted(rows.items()):
        if row.expects != {"ok"} or any(cell.failed for cell in row.cells.values()):
            cells = [row.cells[column].text() if column in row.cells else "" for column in columns]
            lines.append([f"`{name}`", " or ".join(sorted(row.expects)), *cells, row.note()])
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT.json", help="from run --json")
    rows: defaultdict[str, Row] = defaultdict(Row)
    columns = set()
    for path in parser.parse_args().reports:
        try:
            columns.add(add_report(json.loads(path.read_bytes()), rows))
        except (OSError, ValueError) as error:
            parser.error(f"{path}: {error}")
        except (KeyError, TypeError) as error:
            parser.error(f"{path}: not a report of run ({error!r})")
    print(table(sorted(columns), rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
