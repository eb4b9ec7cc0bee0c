"""Reading large folded files, against inferno-flamegraph."""

import os
import random
from collections import defaultdict
from pathlib import Path

import report
from running import SAMPLER, Command, Usage, last_totals, measure

LARGE_MB = 100
FUNCTIONS = 20_000
SHAPES = {"sorted": True, "unsorted": False}


def write_folded(path: Path, megabytes: int, is_sorted: bool) -> int:
    """Writes distinct stacks, each a branch off an earlier one. Returns the sum of their counts."""
    chance = random.Random(1)
    names = [
        f"Class{n % 97}.method_{n} (package/module_{n % 500}.py)" if n % 3 else f"space::work_{n}"
        for n in range(FUNCTIONS)
    ]
    stacks = [["server", "_start", "main"]]
    counts: dict[str, int] = {}
    size = 0
    while size < megabytes * 1e6:
        trunk = chance.choice(stacks)
        stack = trunk[: chance.randint(max(3, len(trunk) - 4), len(trunk))][:60]
        stacks.append(stack + chance.choices(names, k=chance.randint(1, 8)))
        text = ";".join(stacks[-1])
        size += 0 if text in counts else len(text) + 3
        counts[text] = int(chance.paretovariate(1.2))
    texts = sorted(counts) if is_sorted else counts
    path.write_text("".join(f"{text} {counts[text]}\n" for text in texts))
    return sum(counts.values())


def run(rounds: int) -> None:
    tools: dict[str, Command] = {
        "inferno": [os.environ["INFERNO_FLAMEGRAPH"]],
        "SVG": [SAMPLER, "report", "-o", "out.svg"],
        "totals": [SAMPLER, "report", "-o", "out.totals.json"],
    }
    sizes = (LARGE_MB // 10, LARGE_MB)
    rows, ratios = [], []
    for shape, is_sorted in SHAPES.items():
        totals = {size: write_folded(Path(f"{size}.folded"), size, is_sorted) for size in sizes}
        used: dict[tuple[str, int], list[Usage]] = defaultdict(list)
        for size in sizes * rounds:
            for tool, command in tools.items():
                used[tool, size].append(measure([*command, f"{size}.folded"], "out"))
            if last_totals()["run"]["total"] != totals[size]:
                raise SystemExit("the totals are wrong, so the figures would mean nothing")
        seconds = {key: [one.wall_seconds for one in runs] for key, runs in used.items()}
        memory = {key: [one.peak_mb for one in runs] for key, runs in used.items()}
        for key in used:
            figures = map(report.spread, (seconds[key], memory[key]))
            rows.append([f"{key[1]} MB, {shape}", key[0], *figures])
        for tool in ("SVG", "totals"):
            large, small = (tool, sizes[1]), (tool, sizes[0])
            what, peer = f"{tool}, {shape}", seconds["inferno", LARGE_MB]
            ratios += [
                report.ratio(f"{what}: time ÷ inferno's", seconds[large], peer, 1.5),
                report.ratio(f"{what}: time at 10 × the size", seconds[large], seconds[small], 12),
                report.ratio(f"{what}: memory at 10 × the size", memory[large], memory[small], 12),
            ]
    report.table(["file", "to", "time, s", "memory, MB"], rows)
    report.ratios(ratios)
