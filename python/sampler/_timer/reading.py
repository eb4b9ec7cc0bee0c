"""Turns the program's totals of a profile into counts."""

from __future__ import annotations

from typing import Any

from .._profile import Profile
from .counts import FunctionCounts

# How the name of the function that runs the loop starts: an address in the page at
# `child.callgrind.STUB_ADDRESS`, or a template in harness.cpp.
ROOT_NAMES = ("0x0000001900000", "void sampler::serve<")


def shown_event(profile: Profile) -> tuple[str, str]:
    """The name and unit of its first event."""
    event = profile._totals["run"]["events"][0]
    return event["name"], event["unit"]


def read_counts(profile: Profile) -> tuple[FunctionCounts, FunctionCounts]:
    """Self and inclusive counts."""
    event, _ = shown_event(profile)
    rows = [(row["events"][event], name_of(row)) for row in profile.totals()]
    return (
        FunctionCounts((costs["self"], name) for costs, name in rows),
        FunctionCounts(((costs["total"], name) for costs, name in rows), inclusive=True),
    )


def name_of(row: dict[str, Any]) -> str:
    if row["name"].startswith(ROOT_NAMES):
        return "<timer>:loop"
    file = row["file"]
    # The compiler puts the working folder before a name such as `<statement>`.
    _, found, pseudo_file = file.rpartition("/<")
    if found and file.endswith(">"):
        file = f"<{pseudo_file}"
    # Its number would change with the set-up's own lambdas.
    if file == "<timer>" and row["name"].startswith("main::{lambda"):
        return "<statement>:statement"
    return f"{file or row['module'] or '???'}:{row['name']}"
