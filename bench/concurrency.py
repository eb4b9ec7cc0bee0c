"""What the GIL's and the collector's labels add to a sample, and the time of `sampler dump`."""

import os
import sys
import time

import report
from running import PY_SPY, SAMPLER, TARGETS, Command, output_of, running, sampler
from sample_cost import HZ, target

# The difference is far below the noise of one pair, so a round has several.
PAIRS = 4


def added_cost(rounds: int, baseline: str) -> None:
    ours, theirs = [], []
    for _ in range(rounds):
        with target("python", 40) as python:
            tool = sampler("-F", HZ, "-p", python.pid)
            for _ in range(PAIRS):
                ours.append(python.microseconds(tool))
                theirs.append(python.microseconds([baseline, *tool[1:]]))
    rows = [["sampler", report.spread(ours)], ["the baseline", report.spread(theirs)]]
    report.table(["40 Python frames", "µs a sample"], rows)
    report.ratios([report.ratio("sampler ÷ the baseline", ours, theirs, 1.05)])


def seconds_of(command: Command) -> float:
    start = time.monotonic()
    if "training.py" not in output_of(command):
        raise SystemExit(f"{command[0]} did not show the script")
    return time.monotonic() - start


def dump_time(rounds: int) -> None:
    ours, theirs = [], []
    with running([sys.executable, TARGETS / "training.py", 600]) as process:
        for _ in range(3 * rounds):
            ours.append(seconds_of([SAMPLER, "dump", "--pid", process.pid]))
            theirs.append(seconds_of([PY_SPY, "dump", "--native", "--pid", process.pid]))
    rows = [["sampler dump", report.spread(ours)], ["py-spy dump --native", report.spread(theirs)]]
    report.table(["a PyTorch training loop", "seconds"], rows)
    # The aim was half a second where py-spy took 0.3.
    report.ratios([report.ratio("sampler ÷ py-spy", ours, theirs, 0.5 / 0.3)])


def run(rounds: int) -> None:
    if baseline := os.environ.get("SAMPLER_BASELINE"):
        added_cost(rounds, baseline)
    else:
        print("The added cost is not measured: set SAMPLER_BASELINE to an earlier build.\n")
    dump_time(rounds)
