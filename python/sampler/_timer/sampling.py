"""Sampled costs, at full speed."""

from __future__ import annotations

from .. import _options
from .._profile import Profile
from .._recorder import Recorder
from .process import WARM_UP_TURNS, Process
from .reading import read_counts, shown_event
from .stats import CallgrindStats
from .task import Task

AIMED_NS, TRIAL_NS = 1_000_000_000, 20_000_000
RECORDER_SECONDS = 60
# With `AIMED_NS`, a function of a tenth of the time is measured to about 10%.
CLOCK_FREQUENCY = 999
CLOCKS = (None, "cpu-clock", "task-clock", "cycles")


def checked_options(event: str | None, **values: object) -> list[str]:
    if event in CLOCKS:
        values["default_frequency"] = CLOCK_FREQUENCY
    options = _options.as_options(event=event, **values)
    _options.check(options, [], RECORDER_SECONDS)
    return options


def sample(
    process: Process, task: Task, number: int | None, repeats: int, options: list[str]
) -> list[CallgrindStats]:
    if number is None:
        number = fitting_number(process)
    else:
        process.run("w", min(number, WARM_UP_TURNS))
    profiles = (record_loop(process, number, options) for _ in range(repeats))
    return [
        CallgrindStats(task, number, *shown_event(profile), profile, *read_counts(profile))
        for profile in profiles
    ]


def fitting_number(process: Process) -> int:
    # The first turn may import or fill a cache, and so says little of the others.
    process.run("w", 1)
    number = 1
    while True:
        start_ns, end_ns = process.run("t", number)
        if end_ns - start_ns >= TRIAL_NS:
            return max(1, number * AIMED_NS // (end_ns - start_ns))
        number *= 4


def record_loop(process: Process, number: int, options: list[str]) -> Profile:
    """Records the process, with the loop as a region that is entered at each turn."""
    recorder = Recorder(options, RECORDER_SECONDS, RECORDER_SECONDS, pid=process.pid)
    try:
        for kind, time_ns in zip("+-", process.run("t", number)):
            recorder.link.records.append(f'["{kind}",{process.pid},0,{time_ns},null,null,{number}]')
        return Profile(recorder.ask("stop"))
    finally:
        recorder.end()
