"""Large targets, and the slowdown of a real program, at the default rate."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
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
IN_WALL_MODE = "2,000 threads, with `--mode wall`"
IN_WINDOWS = "1,000 processes, with `--every 1s`"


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


def record(name: str, pid: int) -> Usage:
    options: Command = ["-p", pid, "-d", SECONDS]
    if name != IN_WINDOWS:
        return measure(sampler(*options, "--mode", "wall" if name == IN_WALL_MODE else "cpu"))
    with tempfile.TemporaryDirectory() as folder:
        used = measure([SAMPLER, *options, "--every", "1s", "-o", folder])
        measure([SAMPLER, "report", folder, "-o", "out.totals.json"])
    return used


def run(rounds: int) -> None:
    debug_mb = Path(os.environ["SAMPLER_DEBUG_BIN"]).stat().st_size / 1e6
    targets: dict[str, Callable[[], AbstractContextManager[int]]] = {
        "a small C program": lambda: start(gaps("native", 40)),
        "a PyTorch training loop": lambda: start([sys.executable, TARGETS / "training.py", 3600]),
        f"a {debug_mb:.0f} MB Rust program with full DWARF": debug_build_at_work,
        "2,000 threads": lambda: start([compiled("crowd"), "threads", 2000]),
        "500 processes": lambda: start([compiled("crowd"), "processes", 500]),
    }
    targets[IN_WALL_MODE] = targets["2,000 threads"]
    targets[IN_WINDOWS] = lambda: start([compiled("crowd"), "processes", 1000])
    rows = []
    for name, started in targets.items():
        figures = []
        with started() as pid:
            for _ in range(rounds):
                used = record(name, pid)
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
