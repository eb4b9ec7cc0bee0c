"""Beside Python 3.15's `profiling.sampling`: all CPU time, and stacks that failed or cannot be."""

import os
import re
import struct
from collections import defaultdict
from pathlib import Path

import report
from running import TARGETS, Command, folded, last_totals, measure, running, sampler
from sample_cost import HZ, Target, target

SECONDS = 4
OURS, THEIRS = "sampler", "profiling.sampling"


def command(tool: str, python: str, pid: int) -> Command:
    if tool == OURS:
        return sampler("-F", HZ, "-d", SECONDS, "-p", pid)
    options: Command = ["-r", HZ, "-d", SECONDS, "--collapsed", "-o", "out.folded"]
    return [python, "-m", THEIRS, "attach", *options, pid]


def cpu_seconds(tool: Command, spinner: Target) -> float:
    """The tool's own, and what it takes from the target."""
    start, lost_before = struct.unpack_from("qq", spinner.counts)
    own = measure(tool).cpu_seconds
    end, lost_after = struct.unpack_from("qq", spinner.counts)
    return float(own + (lost_after - lost_before - spinner.undisturbed * (end - start)) / 1e9)


def is_possible(frames: list[str]) -> bool:
    links = re.findall(r"\b([ab])(\d+)\b", ";".join(each for each in frames if "chains.py" in each))
    is_rooted = any("<module>" in frame for frame in frames)
    return is_rooted and links == [(links[0][0], str(depth)) for depth in range(len(links))]


def failed_and_impossible(tool: str, python: str) -> tuple[float, float]:
    """In percent of the attempts."""
    with running([python, TARGETS / "chains.py"]) as process:
        measure(command(tool, python, process.pid), "said")
    stacks = [(frames, count) for frames, count in folded() if "[truncated]" not in frames]
    if tool == OURS:
        attempts = last_totals()["run"]["health"]["taken"]
    else:
        attempts = int(re.findall(r"Captured (\d+)", Path("said").read_text().replace(",", ""))[0])
    failed = attempts - sum(count for _, count in stacks)
    impossible = sum(count for frames, count in stacks if not is_possible(frames))
    return 100 * failed / attempts, 100 * impossible / attempts


def run(rounds: int) -> None:
    python = os.environ["NEWEST_PYTHON"]
    seconds: dict[str, list[float]] = defaultdict(list)
    faults: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for _ in range(rounds):
        for tool in OURS, THEIRS:
            with target("python", 40, python) as spinner:
                seconds[tool].append(cpu_seconds(command(tool, python, spinner.pid), spinner))
            faults[tool].append(failed_and_impossible(tool, python))
    report.table(
        ["tool", "all CPU time, s", "failed, %", "impossible, %"],
        (
            [tool, *map(report.spread, [seconds[tool], *zip(*faults[tool], strict=True)])]
            for tool in seconds
        ),
    )
    name = f"all CPU time ÷ that of {THEIRS}"
    report.ratios([report.ratio(name, seconds[OURS], seconds[THEIRS], 0.12)])
