"""What timing waits takes from a program that does nothing but switch."""

import signal
import struct
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import report
from running import Command, compiled, measure, require_whole, running, sampler
from sample_cost import WARM_UP_SECONDS, WINDOW_SECONDS, WINDOWS

SECONDS = 4


def microseconds_a_switch() -> float:
    def now() -> tuple[float, int]:
        return time.monotonic(), 2 * struct.unpack("q", Path("counts").read_bytes())[0]

    costs = []
    for _ in range(WINDOWS):
        start, before = now()
        time.sleep(WINDOW_SECONDS)
        end, after = now()
        costs.append((end - start) * 1e6 / max(after - before, 1))
    return median(costs)


def under(tool: Command) -> float:
    with running(tool, ready=False) as process:
        time.sleep(WARM_UP_SECONDS)
        cost = microseconds_a_switch()
        if process.poll() is not None:
            raise SystemExit(f"{tool[0]} ended early")
        process.send_signal(signal.SIGINT)
        process.wait()
    return cost


def run(rounds: int) -> None:
    costs: dict[str, list[float]] = defaultdict(list)
    own_cpu = []
    for _ in range(rounds):
        Path("counts").write_bytes(bytes(8))
        with (
            running([compiled("switches"), "counts"]) as target,
            running(["sleep", "600"], ready=False) as idle,
        ):
            off_cpu = sampler("--mode", "off-cpu", "-p", target.pid)
            costs["alone"].append(microseconds_a_switch())
            costs["sampler --mode off-cpu"].append(under(off_cpu))
            require_whole(40)
            costs["sampler --mode off-cpu, not the target"].append(
                under(sampler("--mode", "off-cpu", "-p", idle.pid))
            )
            perf: Command = ["perf", "record", "-q", "-N", "-g", "-e", "cs", "-c", 1]
            costs["perf record -g -e cs -c 1"].append(
                under([*perf, "-o", "perf.data", "-p", target.pid])
            )
            own_cpu.append(100 * measure([*off_cpu, "-d", SECONDS]).cpu_seconds / SECONDS)
    report.table(
        ["tool", "µs a switch", "µs added"],
        (
            [
                name,
                report.spread(values),
                report.spread([a - b for a, b in zip(values, costs["alone"], strict=True)]),
            ]
            for name, values in costs.items()
        ),
    )
    report.table(["sampler's own CPU time, % of one CPU"], [[report.spread(own_cpu)]])
