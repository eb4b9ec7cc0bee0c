"""What following memory takes from a program, beside memray and tracemalloc."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import report
from running import TARGETS, Command, compiled, last_totals, output_of, running, sampler

SECONDS = 4
UNLIMITED = "sampler --max-overhead 100"
NATIVE = "memray --native"
JOBS = {"numpy and pandas": "tables.py", "PyTorch": "training.py", "C": ""}


def seconds_a_round(output: str) -> float:
    return float(output.split()[-1])


def attached(job: Command, *options: str) -> float:
    """Each job times its own loop, so its imports do not count. The recording is in the totals."""
    with running(job) as target:
        output_of(sampler("--mode", "memory", *options, "--pid", target.pid))
        return seconds_a_round(target.communicate()[0].decode())


def peers(script: Path) -> dict[str, Command]:
    memray: Command = [sys.executable, "-m", "memray", "run", "--quiet", "--force", "-o", "memray"]
    return {
        "memray": [*memray, script, SECONDS],
        NATIVE: [*memray, "--native", script, SECONDS],
        "tracemalloc, 25 frames": [sys.executable, "-X", "tracemalloc=25", script, SECONDS],
    }


def measure_job(name: str, script: str, rounds: int) -> Sequence[Sequence[str]]:
    program: Command = [sys.executable, TARGETS / script] if script else [compiled("allocating")]
    job = [*program, SECONDS]
    slowdowns: dict[str, list[float]] = defaultdict(list)
    facts: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        alone = seconds_a_round(output_of(job))
        slowdowns[UNLIMITED].append(attached(job, "--max-overhead", "100") / alone)
        run = last_totals()["run"]
        probes, seconds = run["health"]["probes"], run["duration_seconds"]
        facts["allocations a second"].append(probes["calls"] / seconds)
        facts["estimated cost, %"].append(100 * probes["cost_seconds"] / seconds)
        facts["measured cost, %"].append(100 - 100 / slowdowns[UNLIMITED][-1])
        slowdowns["sampler"].append(attached(job) / alone)
        facts["seconds recorded by default"].append(last_totals()["run"]["duration_seconds"])
        for peer, command in peers(TARGETS / script).items() if script else []:
            slowdowns[peer].append(seconds_a_round(output_of(command)) / alone)
    rows = [(f"time with {tool}, of that alone", values) for tool, values in slowdowns.items()]
    report.table(
        [name, ""], ([what, report.spread(values)] for what, values in [*rows, *facts.items()])
    )
    if not script:
        return []
    return [
        report.ratio(f"{name}, to its time alone", slowdowns[UNLIMITED], [1] * rounds, 1.1),
        report.ratio(f"{name}, to {NATIVE}", slowdowns[UNLIMITED], slowdowns[NATIVE], 1),
    ]


def run(rounds: int) -> None:
    report.ratios(
        [row for name, script in JOBS.items() for row in measure_job(name, script, rounds)]
    )
