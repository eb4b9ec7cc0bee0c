"""The time that one sample takes from the target."""

import mmap
import signal
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import report
from running import (
    DWARF,
    PERF_RECORD,
    PY_SPY,
    TARGETS,
    Command,
    compiled,
    folded,
    last_totals,
    require_whole,
    running,
    sampler,
)

HZ = 9999
PY_SPY_HZ = 99
# Low enough that the ptrace backend makes a stop of its own for each sample.
UNPRIVILEGED_HZ = 499
WARM_UP_SECONDS = 0.7
WINDOWS, WINDOW_SECONDS = 5, 0.1
# A busy hypervisor makes every interrupt half as dear again, for seconds at a time.
TURNS = 9
PYTHON = "/usr/bin/python3"


class Target:
    def __init__(self, pid: int, counts: mmap.mmap) -> None:
        self.pid, self.counts = pid, counts
        self.undisturbed = median(self.lost_share() for _ in range(3))

    def lost_share(self) -> float:
        """The median of several windows, which sheds the hypervisor's rare long pauses."""
        shares = []
        for _ in range(WINDOWS):
            start, lost_before = struct.unpack_from("qq", self.counts)
            time.sleep(WINDOW_SECONDS)
            end, lost_after = struct.unpack_from("qq", self.counts)
            shares.append((lost_after - lost_before) / max(end - start, 1) if end > start else 1.0)
        return float(median(shares))

    def microseconds(self, tool: Command, hz: int = HZ) -> float:
        with running(tool, ready=False) as process:
            time.sleep(WARM_UP_SECONDS)
            share = self.lost_share()
            if process.poll() is not None:
                raise SystemExit(f"{tool[0]} ended early")
            process.send_signal(signal.SIGINT)
            process.wait()
        return (share - self.undisturbed) / hz * 1e6

    def under_sampler(self, levels: int, *variables: str) -> float:
        # The clock skips a sample that falls due during the one before.
        hz = HZ if levels < 100 else HZ // 10
        cost = self.microseconds(["env", *variables, *sampler("-F", hz, "-p", self.pid)], hz)
        require_whole(levels)
        health = last_totals()["run"]["health"]
        return cost * max(1.0, float(health["expected"] / health["taken"]))

    def under_backend(self, backend: str, levels: int) -> float:
        tool = sampler("--backend", backend, "-F", UNPRIVILEGED_HZ, "-p", self.pid)
        # At this rate the cost is less than what the machine's own pauses vary by over a minute.
        self.undisturbed = self.lost_share()
        cost = self.microseconds(tool, UNPRIVILEGED_HZ)
        require_whole(levels)
        return cost

    def under_perf(self, *options: str | Path | int) -> float:
        return self.microseconds([*PERF_RECORD, "-F", HZ, "-p", self.pid, *options])

    def under_py_spy(self, *options: str) -> float:
        tool: Command = [
            PY_SPY,
            "record",
            "-r",
            PY_SPY_HZ,
            "-p",
            self.pid,
            "-f",
            "raw",
            "-o",
            "spy.folded",
            *options,
        ]
        cost = self.microseconds(tool, PY_SPY_HZ)
        if not folded("spy.folded"):
            raise SystemExit("py-spy took no samples")
        return cost


def gaps(language: str, depth: int, python: str = PYTHON) -> Command:
    Path("counts").write_bytes(bytes(16))
    if language == "native":
        return [compiled("gaps"), "counts", depth]
    library = compiled("gaps", "-shared", "-fPIC")
    return [python, TARGETS / "gaps.py", library, "counts", depth, language]


@contextmanager
def target(language: str, depth: int, python: str = PYTHON) -> Iterator[Target]:
    command = gaps(language, depth, python)
    with (
        running(command) as process,
        open("counts", "r+b") as file,
        mmap.mmap(file.fileno(), 16) as counts,
    ):
        yield Target(process.pid, counts)


def middle_pair(theirs: Callable[[], float], ours: Callable[[], float]) -> tuple[float, float]:
    """Of several turns, the one with the median ratio. The machine varies more than the tools."""
    pairs = [(theirs(), ours()) for _ in range(TURNS)]
    return sorted(pairs, key=lambda pair: pair[1] / pair[0])[TURNS // 2]


def one_round() -> dict[str, float]:
    costs = {}
    with target("native", 40) as native, running(["sleep", "600"], ready=False) as idle:
        costs["empty eBPF program"], costs["sampler, not the target"] = middle_pair(
            lambda: native.microseconds([compiled("floor"), HZ]),
            lambda: native.microseconds(sampler("-F", HZ, "-p", idle.pid)),
        )
        costs["perf record -g"], costs["sampler, native, 40 deep"] = middle_pair(
            lambda: native.under_perf("-g"), lambda: native.under_sampler(40)
        )
        costs["perf record --call-graph dwarf"] = native.under_perf(*DWARF)
        costs["--backend perf, native, 40 deep"] = native.under_backend("perf", 40)
    with target("python", 40) as python:
        costs["perf record, no stack"], costs["sampler, Python, 40 deep"] = middle_pair(
            python.under_perf, lambda: python.under_sampler(40)
        )
        costs["sampler, Python, 40 deep, baseline programs"] = median(
            python.under_sampler(40, "SAMPLER_EBPF_BASELINE=1") for _ in range(3)
        )
        costs["--backend ptrace, Python, 40 deep"] = python.under_backend("ptrace", 40)
        costs["py-spy"] = python.under_py_spy()
        costs["py-spy --native"] = python.under_py_spy("--native")
    with target("generated", 40) as generated:
        costs["perf record, no stack, again"], costs["sampler, Python from exec, 40 deep"] = (
            middle_pair(generated.under_perf, lambda: generated.under_sampler(40))
        )
    for language, label in [("native", "native"), ("python", "Python")]:
        with target(language, 500) as deep:
            costs[f"sampler, {label}, 500 deep"] = deep.under_sampler(500)
    return costs


def run(rounds: int) -> None:
    costs: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for name, cost in one_round().items():
            costs[name].append(cost)
    report.table(
        ["tool", "µs a sample"], ([name, report.spread(values)] for name, values in costs.items())
    )
    limits = [
        ("sampler, native, 40 deep", "perf record -g", 1.05),
        ("sampler, Python, 40 deep", "perf record, no stack", 1.3),
        ("sampler, Python from exec, 40 deep", "perf record, no stack, again", 1.3),
        ("sampler, Python, 40 deep", "py-spy --native", 1 / 100),
        ("--backend ptrace, Python, 40 deep", "py-spy --native", 1 / 10),
        ("sampler, native, 500 deep", "sampler, native, 40 deep", 2),
        ("sampler, Python, 500 deep", "sampler, Python, 40 deep", 2),
        ("sampler, not the target", "empty eBPF program", 1.1),
    ]
    report.ratios(report.ratio(f"{a} ÷ {b}", costs[a], costs[b], limit) for a, b, limit in limits)
