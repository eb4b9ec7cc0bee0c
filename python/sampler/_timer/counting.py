"""Exact counts, under Callgrind."""

from __future__ import annotations

import dataclasses
import os
import shutil
import tempfile
from pathlib import Path

from .._binary import SamplerError
from .._profile import Profile
from .counts import FunctionCounts
from .process import WARM_UP_TURNS, Process
from .reading import ROOT_NAMES, read_counts
from .stats import CallgrindStats
from .task import Task

OPTIONS = [
    "--tool=callgrind",
    "--command-line-only=yes",
    "--quiet",
    "--vgdb=no",
    # Until the loop, code runs several times faster.
    "--instr-atstart=no",
    # Threads then take their turns in order.
    "--fair-sched=try",
    # Counting starts inside these, so Callgrind never sees them return, and would take each repeat
    # for recursion.
    *(f"--separate-recs1={name}*" for name in ROOT_NAMES),
]


def valgrind_command(folder: Path) -> list[str]:
    # The requests that start and stop the counting are x86-64 code.
    if os.uname().machine != "x86_64":
        raise SamplerError("instructions can be counted only on x86-64; sample with `collect()`")
    valgrind = shutil.which("valgrind")
    if not valgrind:
        remedy = "install it (`apt install valgrind`), or sample with `collect()`"
        raise SamplerError(f"valgrind was not found on PATH; {remedy}")
    # With the pid, a process that the statement forks cannot overwrite the counts.
    pattern = str(folder).replace("%", "%%") + "/callgrind.%p"
    return [valgrind, *OPTIONS, f"--callgrind-out-file={pattern}"]


def count(
    process: Process, task: Task, number: int, repeats: int, with_baseline: bool, retain: bool
) -> list[CallgrindStats]:
    warm_up_turns = min(number, WARM_UP_TURNS)
    process.run("w", warm_up_turns)
    for _ in range(repeats):
        process.run("c", number)
    if with_baseline:
        process.run("e", warm_up_turns)
        process.run("b", number)
    parts = range(1, repeats + with_baseline + 1)
    files = [(process.folder / f"callgrind.{process.pid}.{part}").read_bytes() for part in parts]
    baseline = FunctionCounts(()), FunctionCounts((), inclusive=True)
    if with_baseline:
        baseline = read_counts(Profile(files.pop()))
    results = []
    for file in files:
        profile = Profile(file)
        counts = (*read_counts(profile), *baseline)
        result = CallgrindStats(task, number, "Ir", "instructions", profile, *counts)
        results.append(retained(result, file) if retain else result)
    return results


def retained(result: CallgrindStats, file: bytes) -> CallgrindStats:
    descriptor, path = tempfile.mkstemp(prefix="callgrind.out.")
    with os.fdopen(descriptor, "wb") as kept:
        kept.write(file)
    text = file.decode(errors="replace")
    return dataclasses.replace(result, out_file=Path(path), stmt_callgrind_out=text)
