"""Costs by function, and their algebra."""

from __future__ import annotations

import collections
import re
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence, overload

# How many probes a lookup takes depends on which other names share its table.
NOISY = re.compile(r"lookdict_unicode|unicodekeys_lookup_unicode|_Py_dict_lookup")
MOST_SHOWN_ROWS, NAME_COLUMNS = 20, 86


class FunctionCount(NamedTuple):
    count: int  # type: ignore[assignment]
    function: str


class FunctionCounts(Sequence[FunctionCount]):
    """`(count, "file:function")` pairs, the largest first. Equal names add up, and zeros go."""

    def __init__(
        self, pairs: Iterable[tuple[int, str]], inclusive: bool = False, truncate_rows: bool = True
    ) -> None:
        sums: dict[str, int] = collections.defaultdict(int)
        for count, function in pairs:
            sums[function] += count
        rows = (FunctionCount(count, function) for function, count in sums.items() if count)
        self._rows = tuple(sorted(rows, reverse=True))
        self.inclusive = inclusive
        self.truncate_rows = truncate_rows

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[FunctionCount]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> FunctionCount: ...

    @overload
    def __getitem__(self, index: slice) -> FunctionCounts: ...

    def __getitem__(self, index: int | slice) -> FunctionCount | FunctionCounts:
        if isinstance(index, slice):
            return FunctionCounts(self._rows[index], self.inclusive, truncate_rows=False)
        return self._rows[index]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FunctionCounts):
            return NotImplemented
        return (self._rows, self.inclusive) == (other._rows, other.inclusive)

    def __hash__(self) -> int:
        return hash((self._rows, self.inclusive))

    def __add__(self, other: FunctionCounts) -> FunctionCounts:
        if not isinstance(other, FunctionCounts):
            return NotImplemented
        if self.inclusive != other.inclusive:
            raise ValueError("inclusive counts and self counts cannot be combined")
        return FunctionCounts(self._rows + other._rows, self.inclusive)

    def __sub__(self, other: FunctionCounts) -> FunctionCounts:
        return self + other * -1 if isinstance(other, FunctionCounts) else NotImplemented

    def __mul__(self, factor: float) -> FunctionCounts:
        """Scales each count, and rounds it towards zero."""
        if isinstance(factor, Sequence):
            return NotImplemented
        return FunctionCounts(((int(count * factor), name) for count, name in self), self.inclusive)

    __rmul__ = __mul__

    def filter(self, filter_fn: Callable[[str], object]) -> FunctionCounts:
        """The rows whose name passes."""
        return FunctionCounts((row for row in self if filter_fn(row.function)), self.inclusive)

    def transform(self, map_fn: Callable[[str], str]) -> FunctionCounts:
        """Renames every row."""
        return FunctionCounts(((count, map_fn(name)) for count, name in self), self.inclusive)

    def sum(self) -> int:
        return sum(row.count for row in self)

    def denoise(self) -> FunctionCounts:
        """Without CPython's lookups of names in dictionaries."""
        return self.filter(lambda name: not NOISY.search(name))

    def __repr__(self) -> str:
        width = max((len(f"{row.count:,}") for row in self), default=0)
        lines = [f"  {count:>{width},}  {shorten(name)}" for count, name in self]
        if self.truncate_rows and len(lines) > MOST_SHOWN_ROWS:
            # Both ends, because a difference has its savings last.
            half = MOST_SHOWN_ROWS // 2
            lines[half:-half] = [f"  {'...':>{width}}  {len(lines) - 2 * half} more"]
        kind = "inclusive" if self.inclusive else "self"
        total = [] if self.inclusive else [f"Total: {self.sum():,}"]
        return "\n".join([f"FunctionCounts ({kind})", *lines, *total])


def shorten(name: str) -> str:
    half = NAME_COLUMNS // 2 - 2
    return name if len(name) <= NAME_COLUMNS else f"{name[:half]} .. {name[-half:]}"
