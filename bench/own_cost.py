"""What the profiler itself uses, from a pid to symbolized stacks on disk."""

import os
from contextlib import ExitStack
from pathlib import Path

import report
from running import (
    DWARF,
    PERF_RECORD,
    Command,
    Usage,
    last_totals,
    measure,
    require_whole,
    running,
    sampler,
)
from sample_cost import HZ, gaps

SECONDS = 4


def perf_and_script(*arguments: str | Path | int) -> Usage:
    record: Command = [*PERF_RECORD, *arguments]
    return measure(record).then(measure(["perf", "script", "-i", "perf.data"], "perf.txt"))


def record(pid: int, seconds: int) -> Usage:
    usage = measure(sampler("-F", HZ, "-p", pid, "-d", seconds))
    require_whole(40)
    return usage


def lost_with_every_cpu_busy() -> tuple[int, int]:
    languages = [["native", "python"][cpu % 2] for cpu in range(2 * (os.cpu_count() or 1))]
    with ExitStack() as stack:
        pids = [stack.enter_context(running(gaps(language, 40))).pid for language in languages]
        measure(sampler("-F", HZ, "-d", SECONDS, "-p", ",".join(map(str, pids))))
    require_whole(40)
    health = last_totals()["run"]["health"]
    return health["lost"], health["taken"]


def run(rounds: int) -> None:
    ours, theirs, ours_true, theirs_true, frame_pointers_mb = [], [], [], [], []
    for _ in range(rounds):
        with running(gaps("native", 40)) as target:
            ours.append(record(target.pid, SECONDS))
            same: Command = ["-F", HZ, "-p", target.pid, "--", "sleep", SECONDS]
            theirs.append(perf_and_script(*DWARF, *same))
            frame_pointers_mb.append(perf_and_script("-g", *same).peak_mb)
        ours_true.append(measure(sampler("--", "true")).wall_seconds)
        theirs_true.append(perf_and_script(*DWARF, "--", "true").wall_seconds)
    figures = [
        ("CPU time, s", [[usage.cpu_seconds for usage in side] for side in (ours, theirs)], 1 / 5),
        ("peak memory, MB", [[usage.peak_mb for usage in side] for side in (ours, theirs)], 1 / 5),
        (
            "start plus finish, s",
            [[usage.wall_seconds - SECONDS for usage in side] for side in (ours, theirs)],
            1 / 3,
        ),
        ("recording `true`, s", [ours_true, theirs_true], 1 / 3),
    ]
    report.table(
        ["", "sampler", "perf"], ([name, *map(report.spread, sides)] for name, sides, _ in figures)
    )
    with running(gaps("native", 40)) as target:
        short, long = (record(target.pid, seconds).peak_mb for seconds in (SECONDS, 10 * SECONDS))
    lost, taken = map(sum, zip(*(lost_with_every_cpu_busy() for _ in range(rounds)), strict=True))
    report.ratios(
        [
            *(
                report.ratio(f"{name.split(',')[0]} ÷ perf's", a, b, limit)
                for name, (a, b), limit in figures
            ),
            report.ratio(
                "peak memory ÷ perf's with -g",
                [usage.peak_mb for usage in ours],
                frame_pointers_mb,
                1.1,
            ),
            report.ratio("memory after 10 times the duration", [long], [short], 1.1),
            [
                "samples lost with every CPU busy",
                f"{lost} of {taken:,}",
                "0",
                "holds" if lost == 0 else "MISSES",
            ],
        ]
    )
