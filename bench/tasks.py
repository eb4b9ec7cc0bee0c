"""`--mode tasks` on a busy loop with 10,000 suspended tasks."""

import os
import signal
import time
from pathlib import Path

import report
from running import TARGETS, folded, measure, running, sampler

TASKS = 10_000
SECONDS = 10
# The machine's speed drifts by more than the loss, so short stretches with and without take turns.
STRETCH_SECONDS = 0.1


def rounds_in_a_stretch() -> float:
    def reading() -> tuple[int, float]:
        return int.from_bytes(Path("counts").read_bytes(), "little"), time.monotonic()

    before, start = reading()
    time.sleep(STRETCH_SECONDS)
    after, end = reading()
    return (after - before) / (end - start)


def speeds(pid: int) -> tuple[float, float]:
    """The target's speed while the profiler is stopped, and while it runs."""
    alone = beside = 0.0
    with running(sampler("--mode", "tasks", "-p", pid), ready=False) as profiler:
        time.sleep(2)
        for _ in range(round(SECONDS / STRETCH_SECONDS)):
            beside += rounds_in_a_stretch()
            profiler.send_signal(signal.SIGSTOP)
            alone += rounds_in_a_stretch()
            profiler.send_signal(signal.SIGCONT)
    return alone, beside


def run(rounds: int) -> None:
    rows = []
    for python in map(Path, os.environ["TASK_PYTHONS"].split(os.pathsep)):
        used, lasted, alone, beside = [], [], [], []
        Path("counts").write_bytes(bytes(8))
        with running([python, TARGETS / "suspended.py", TASKS]) as target:
            for _ in range(rounds):
                usage = measure(sampler("--mode", "tasks", "-p", target.pid, "-d", SECONDS))
                awaited = sum(count for frames, count in folded() if "receive" in str(frames))
                if abs(awaited / (TASKS * SECONDS * 1e6) - 1) > 0.05:
                    raise SystemExit(f"the tasks got {awaited} µs, so the figures mean nothing")
                used.append(usage.cpu_seconds)
                lasted.append(float(SECONDS))
                without, under = speeds(target.pid)
                alone.append(without)
                beside.append(under)
        name = f"Python {python.parent.parent.name}"
        rows.append(report.ratio(f"{name}: sampler's CPU time ÷ the duration", used, lasted, 0.2))
        rows.append(report.ratio(f"{name}: speed alone ÷ under sampler", alone, beside, 1.02))
    report.ratios(rows)
