"""Prints figures as Markdown tables: each a median, with the lowest and highest round."""

from collections.abc import Iterable, Sequence
from statistics import median


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == 0 else f"{value:.3g}"


def spread(values: Sequence[float]) -> str:
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def ratio(what: str, ours: Sequence[float], theirs: Sequence[float], limit: float) -> list[str]:
    """Divides round by round, so that the machine's drift cancels."""
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    return [what, spread(ratios), number(limit), "holds" if median(ratios) <= limit else "MISSES"]


def ratios(rows: Iterable[Sequence[str]]) -> None:
    table(["ratio", "measured", "at most", ""], rows)
