"""How often comparing raises a false alarm, and how often it finds a planted change."""

import json
import os
import random
import subprocess
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import report
from running import SAMPLER, TARGETS, output_of, running, words
from workloads import compressible_file

ROUNDS_FOR_EACH = 4
COMPARISONS = 100
# Each takes the share of its usual work that `checksum` does, which is about a tenth of the total.
PROGRAMS = {
    "SQLite": "./ledger",
    "Python": f"/usr/bin/python3 {TARGETS / 'review.py'}",
    "Go": "./catalog",
}
# Each round records these in turn.
VARIANTS = {"same": "{0} 100", "slower": "{0} 140", "again": "{0} 100"}
TWICE = "{0} 100; {0} 100"
ROUNDS_FOR_ONE_TWICE = 5

Sides = tuple[list[int], list[int]]
Comparison = dict[str, Any]


def build() -> None:
    output_of(["cc", "-O2", TARGETS / "ledger.c", "-l:libsqlite3.a", "-lm", "-o", "ledger"])
    output_of([os.environ["GO"], "build", "-o", "catalog", TARGETS / "catalog.go"])


def record(rounds: int) -> None:
    """In the second half of each program's rounds, xz keeps another core busy."""
    neighbour = ["sh", "-c", f"while xz -T1 -c {compressible_file()} >/dev/null; do :; done"]
    for program, command in PROGRAMS.items():
        Path(program).mkdir()
        for number in range(rounds):
            variants = VARIANTS | ({} if number % ROUNDS_FOR_ONE_TWICE else {"twice": TWICE})
            with running(neighbour, ready=False) if number >= rounds // 2 else nullcontext():
                for name, script in variants.items():
                    options = ["-F", "999", "-o", f"{program}/{name}{number}.pb.gz"]
                    output_of([SAMPLER, *options, "--", "sh", "-c", script.format(command)])


def gated(arguments: list[str], limit: str) -> Comparison:
    done = subprocess.run(words([SAMPLER, *arguments, "--fail-above", limit]), capture_output=True)
    if done.returncode not in (0, 3, 4):
        raise SystemExit(done.stderr.decode())
    return {"status": done.returncode, **json.loads(Path("diff.json").read_text())}


def compare(program: str, new: str, sides: Sides) -> Comparison:
    files = (
        [f"{program}/{name}{number}.pb.gz" for number in numbers]
        for name, numbers in zip(("same", new), sides, strict=True)
    )
    return gated(["diff", "-o", "diff.json", "--base", *next(files), "--new", *next(files)], "5%")


def is_alarm(comparison: Comparison) -> bool:
    rows = comparison["functions"]
    is_flagged = any({row["verdict"], row["total_verdict"]} != {"unclear"} for row in rows)
    return is_flagged or comparison["status"] == 3


def is_first_finding(comparison: Comparison) -> bool:
    first = comparison["origins"][:1]
    return any(one["name"].endswith("checksum") and one["verdict"] == "slower" for one in first)


def judge(rounds: int) -> None:
    draw = random.Random(1)

    def any_two(step: int = 1) -> Sides:
        return [draw.randrange(rounds)], [draw.randrange(0, rounds, step)]

    def interleaved() -> Sides:
        picked = draw.sample(range(rounds), 5)
        return picked, picked

    def in_blocks() -> Sides:
        first, second = sorted(draw.sample(range(rounds - 8), 2))
        blocks = [list(range(start, start + 5)) for start in (first, second + 4)]
        draw.shuffle(blocks)
        return blocks[0], blocks[1]

    outcomes: dict[str, tuple[str, Callable[[Comparison], bool]]] = {
        "again": ("unchanged: anything flagged, or status 3", is_alarm),
        "slower": ("one function 40% slower: the first finding", is_first_finding),
        "twice": (
            "everything twice: status is not 0",
            lambda comparison: comparison["status"] != 0,
        ),
    }
    cases: list[tuple[str, str, Callable[[], Sides], str]] = [
        ("again", "1", any_two, "at most 2"),
        ("again", "5, in blocks", in_blocks, "at most 2"),
        ("again", "5, interleaved", interleaved, "at most 2"),
        ("slower", "1", any_two, ""),
        ("slower", "5, in blocks", in_blocks, "at least 75"),
        ("slower", "5, interleaved", interleaved, ""),
        ("twice", "1", lambda: any_two(ROUNDS_FOR_ONE_TWICE), "100"),
    ]
    rows = []
    for new, runs, sides, target in cases:
        outcome, holds = outcomes[new]
        counts = [
            sum(holds(compare(program, new, sides())) for _ in range(COMPARISONS))
            for program in PROGRAMS
        ]
        percents = [100 * count / COMPARISONS for count in [*counts, sum(counts) / len(counts)]]
        rows.append([outcome, runs, *map(report.number, percents), target])
    report.table(["% of comparisons", "runs a side", *PROGRAMS, "all", "target"], rows)


def describe(rounds: int) -> None:
    rows = []
    for program in PROGRAMS:
        runs = [compare(program, "again", ([number], [number])) for number in range(rounds)]
        seconds = [run["total"][side] for run in runs for side in ("base", "new")]
        functions = (row for run in runs for row in run["functions"])
        shares = [100 * row["base_total_share"] for row in functions if "checksum" in row["name"]]
        rows.append([program, report.spread(seconds), report.spread(shares)])
    report.table(["program", "CPU time of a run, s", "share of the planted function, %"], rows)


def bench(trials: int) -> None:
    """Each trial is a `sampler bench` of its own, with the default budget."""
    rows = []
    for program, command in PROGRAMS.items():
        sides = ["--base", f"{command} 100", "--new", f"{command} 120", "--report", "diff.json"]
        results = [gated(["bench", *sides], "1%") for _ in range(trials)]
        found = f"{sum(map(is_first_finding, results))} of {trials}"
        rows.append([program, found, report.spread([result["runs"][0] for result in results])])
    report.table(["`bench`, one function 20% slower", "the first finding", "runs a side"], rows)


def run(rounds: int) -> None:
    recorded = max(12, ROUNDS_FOR_EACH * rounds)
    build()
    record(recorded)
    describe(recorded)
    judge(recorded)
    bench(rounds)
