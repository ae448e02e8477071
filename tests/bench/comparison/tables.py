"""Markdown tables of results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from comparison.bench import Result

Cell = str | float
MISSING = "missing"


def show(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if cell >= 100 or cell == 0 else f"{cell:.{1 if cell >= 10 else 2}f}"


def print_table(heads: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for row in rows:
        cells = [*map(show, row), *[""] * (len(heads) - len(row))]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def figures(result: Result | None, *names: str) -> list[Cell]:
    return [getattr(result, name) for name in names] if result else [MISSING]


@dataclass(frozen=True)
class Target:
    """One figure of tracetap's, as a share of Perfetto's."""

    label: str
    results: Mapping[str, Result]
    figure: str
    must_reach: float
    aim: float | None = None

    def row(self) -> list[Cell]:
        ours: float = getattr(self.results["tracetap"], self.figure)
        if "Perfetto" not in self.results:
            return [self.label, ours, MISSING]
        theirs: float = getattr(self.results["Perfetto"], self.figure)
        share = ours / theirs if theirs else float("inf")
        verdict = "met" if share <= self.must_reach else "MISSED"
        if self.aim and share <= self.aim:
            verdict = "aim met"
        aim = f"{self.aim:.2f}" if self.aim else ""
        return [self.label, ours, theirs, f"{share:.4g}", self.must_reach, aim, verdict]


def print_targets(targets: Iterable[Target]) -> None:
    heads = ("Measure", "tracetap", "Perfetto", "Share", "Must reach", "Aim for", "Result")
    print_table(heads, (target.row() for target in targets))
