"""How often `sampler diff` raises a false alarm, and how often it finds a planted change."""

import json
import random
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import report
from running import SAMPLER, TARGETS, output_of, running
from workloads import compressible_file

ROUNDS_FOR_EACH = 4
COMPARISONS = 200
# Each round records these in turn: a name, and the share of its usual work that `checksum` does.
VARIANTS = {"same": 100, "slower": 140, "again": 100, "doubled": 200}

Sides = tuple[Sequence[str], Sequence[str]]


def record(rounds: int) -> None:
    """In the second half of the rounds, xz keeps another core busy."""
    output_of(["cc", "-O2", TARGETS / "ledger.c", "-l:libsqlite3.a", "-lm", "-o", "ledger"])
    neighbour = ["sh", "-c", f"while xz -T1 -c {compressible_file()} >/dev/null; do :; done"]
    for number in range(rounds):
        with running(neighbour, ready=False) if number >= rounds // 2 else nullcontext():
            for name, percent in VARIANTS.items():
                output = f"{name}{number}.pb.gz"
                output_of([SAMPLER, "-F", 999, "-o", output, "--", "./ledger", percent])


def compare(sides: Sides) -> dict[str, Any]:
    base, new = ([f"{name}.pb.gz" for name in side] for side in sides)
    command = [SAMPLER, "diff", "--format", "json", "--base", *base, "--new", *new]
    comparison: dict[str, Any] = json.loads(output_of(command))
    return comparison


def flags_any(comparison: dict[str, Any]) -> bool:
    rows = comparison["functions"]
    return any({row["verdict"], row["total_verdict"]} != {"unclear"} for row in rows)


def ranks_it_first(comparison: dict[str, Any]) -> bool:
    first = comparison["functions"][0]
    return bool(first["name"] == "checksum" and first["verdict"] == "slower")


def judge(rounds: int) -> None:
    draw = random.Random(1)

    def any_two(new: str) -> Sides:
        return [f"same{draw.randrange(rounds)}"], [f"{new}{draw.randrange(rounds)}"]

    def interleaved(new: str) -> Sides:
        picked = draw.sample(range(rounds), 5)
        return [f"same{n}" for n in picked], [f"{new}{n}" for n in picked]

    def in_blocks(new: str) -> Sides:
        first, second = sorted(draw.sample(range(rounds - 8), 2))
        starts = draw.choice([(first, second + 4), (second + 4, first)])
        return (
            [f"same{starts[0] + n}" for n in range(5)],
            [f"{new}{starts[1] + n}" for n in range(5)],
        )

    cases: list[tuple[str, Callable[[str], Sides], str, str]] = [
        ("1 run a side", any_two, "again", "at most 5"),
        ("5 runs a side, interleaved", interleaved, "again", "at most 5"),
        ("5 runs a side, in blocks", in_blocks, "again", "at most 5"),
        ("5 runs a side, interleaved", interleaved, "slower", "at least 85"),
        ("5 runs a side, in blocks", in_blocks, "slower", ""),
        ("1 run a side", any_two, "slower", ""),
        ("1 run a side", any_two, "doubled", "at least 70"),
    ]
    rows = []
    for what, sides, new, target in cases:
        holds = flags_any if new == "again" else ranks_it_first
        count = sum(holds(compare(sides(new))) for _ in range(COMPARISONS))
        question = "anything flagged" if new == "again" else "flagged and ranked first"
        change = f"+{VARIANTS[new] - 100}%"
        rows.append([change, what, question, report.number(100 * count / COMPARISONS), target])
    report.table(["change", "runs", "outcome", f"% of {COMPARISONS} comparisons", "target"], rows)

    unchanged = [compare(([f"same{n}"], [f"again{n}"])) for n in range(rounds)]
    seconds = [comparison["total"][side] for comparison in unchanged for side in ("base", "new")]
    rows_of_it = [row for one in unchanged for row in one["functions"] if row["name"] == "checksum"]
    share = [100 * row["base_self_share"] for row in rows_of_it]
    report.table(
        ["unchanged runs, s", "share of the planted function, %"],
        [[report.spread(seconds), report.spread(share)]],
    )


def run(rounds: int) -> None:
    recorded = max(12, ROUNDS_FOR_EACH * rounds)
    record(recorded)
    judge(recorded)
