"""Large targets, and the slowdown of a real program, at the default rate."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import report
from running import (
    SAMPLER,
    TARGETS,
    Command,
    Usage,
    compiled,
    last_totals,
    measure,
    running,
    sampler,
)
from sample_cost import HZ, gaps
from workloads import compressible_file

SECONDS = 4


@contextmanager
def start(command: Command) -> Iterator[int]:
    with running(command) as process:
        yield process.pid


@contextmanager
def debug_build_at_work() -> Iterator[int]:
    with running(gaps("native", 40)) as spinner:
        command: Command = [
            os.environ["SAMPLER_DEBUG_BIN"],
            "-F",
            HZ,
            "-p",
            spinner.pid,
            "-o",
            os.devnull,
        ]
        with running(["sh", "-c", 'exec "$@" 2>&1', "sh", *command]) as process:
            yield process.pid


def on_cpu(pid: int) -> Usage:
    return measure(sampler("-p", pid, "-d", SECONDS))


def in_wall_mode(pid: int) -> Usage:
    return measure(sampler("-p", pid, "-d", SECONDS, "--mode", "wall"))


def in_windows(pid: int) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        used = measure([SAMPLER, "-p", pid, "-d", SECONDS, "--every", "1s", "-o", folder])
        measure([SAMPLER, "report", folder, "-o", "out.totals.json"])
    return used


def crowd(kind: str, count: int) -> AbstractContextManager[int]:
    return start([compiled("crowd"), kind, count])


def run(rounds: int) -> None:
    debug_mb = Path(os.environ["SAMPLER_DEBUG_BIN"]).stat().st_size / 1e6
    training: Command = [sys.executable, TARGETS / "training.py", 3600]
    # A target starts only when its block is entered.
    cases = [
        ("a small C program", start(gaps("native", 40)), on_cpu),
        ("a PyTorch training loop", start(training), on_cpu),
        (f"a {debug_mb:.0f} MB Rust program with full DWARF", debug_build_at_work(), on_cpu),
        ("2,000 threads", crowd("threads", 2000), on_cpu),
        ("500 processes", crowd("processes", 500), on_cpu),
        ("2,000 threads, with `--mode wall`", crowd("threads", 2000), in_wall_mode),
        ("1,000 processes, with `--every 1s`", crowd("processes", 1000), in_windows),
    ]
    rows = []
    for name, target, record in cases:
        figures = []
        with target as pid:
            for _ in range(rounds):
                used = record(pid)
                health = last_totals()["run"]["health"]
                finish = used.wall_seconds - SECONDS - used.seconds_to_sampling
                complete = 100 * health["complete"] / health["taken"]
                figures.append(
                    (used.seconds_to_sampling, finish, used.cpu_seconds, used.peak_mb, complete)
                )
        rows.append([name, *map(report.spread, zip(*figures, strict=True))])
    report.table(
        [
            "target",
            "to the first sample, s",
            "to finish, s",
            "CPU time, s",
            "memory, MB",
            "complete, %",
        ],
        rows,
    )

    xz: Command = [
        "/usr/bin/time",
        "-f",
        "%e",
        "-o",
        "elapsed",
        "xz",
        "-T1",
        "-c",
        compressible_file(),
    ]
    slowdowns = []
    for _ in range(3 * rounds):
        seconds = []
        for command in (xz, sampler("--", *xz)):
            measure(command)
            seconds.append(float(Path("elapsed").read_text()))
        slowdowns.append(seconds[1] / seconds[0])
    report.table(["program", "time under sampler ÷ time alone"], [["xz", report.spread(slowdowns)]])
