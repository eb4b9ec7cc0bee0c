"""The result of one measurement."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path

from .._profile import Profile
from .counts import FunctionCounts
from .task import Task

FOLDERS = re.compile(r"^[^:]*/")
LIBRARY_VERSION = re.compile(r"^([^:]*\.so)[.\d]*:")
CLONE_SUFFIX = re.compile(r"\.(lto_priv|llvm|constprop|isra)\.\d+| \[clone [^]]*\]")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class CallgrindStats:
    """What `number_per_run` turns of a statement cost, counted or sampled, in `unit`."""

    task_spec: Task
    number_per_run: int
    event: str
    unit: str
    profile: Profile
    stmt_exclusive_stats: FunctionCounts
    stmt_inclusive_stats: FunctionCounts
    baseline_exclusive_stats: FunctionCounts = FunctionCounts(())
    baseline_inclusive_stats: FunctionCounts = FunctionCounts((), inclusive=True)
    out_file: Path | None = None
    stmt_callgrind_out: str | None = None

    def stats(self, inclusive: bool = False) -> FunctionCounts:
        """Each function's own cost, or with `inclusive` that and the cost of what it calls."""
        return self.stmt_inclusive_stats if inclusive else self.stmt_exclusive_stats

    def counts(self, denoise: bool = False) -> int:
        """The whole cost. The baseline is not taken off."""
        return (self.stats().denoise() if denoise else self.stats()).sum()

    def delta(self, other: CallgrindStats, inclusive: bool = False) -> FunctionCounts:
        """What each function costs here beyond its cost in `other`."""
        if self.event != other.event:
            raise ValueError(f"counts of {self.event} and of {other.event} cannot be compared")
        return self.stats(inclusive) - other.stats(inclusive)

    def as_standardized(self) -> CallgrindStats:
        """With names that are the same in two builds, so that `delta` can match them."""
        return dataclasses.replace(
            self,
            stmt_exclusive_stats=self.stmt_exclusive_stats.transform(standardize),
            stmt_inclusive_stats=self.stmt_inclusive_stats.transform(standardize),
            baseline_exclusive_stats=self.baseline_exclusive_stats.transform(standardize),
            baseline_inclusive_stats=self.baseline_inclusive_stats.transform(standardize),
            # The file has the old names.
            stmt_callgrind_out=None,
        )

    def __repr__(self) -> str:
        rows = [("statement", self.stats()), ("baseline", self.baseline_exclusive_stats)]
        lines = [
            f"CallgrindStats: {self.event} ({self.unit}), number={self.number_per_run:,}, "
            f"num_threads={self.task_spec.num_threads}",
            self.task_spec.describe(),
            f"{'all':>26}{'denoised':>16}",
        ]
        for label, counts in rows if self.baseline_exclusive_stats else rows[:1]:
            lines.append(f"{label:<10}{counts.sum():>16,}{counts.denoise().sum():>16,}")
        return "\n".join(lines)


def standardize(name: str) -> str:
    return CLONE_SUFFIX.sub("", LIBRARY_VERSION.sub(r"\1:", FOLDERS.sub("", name)))
