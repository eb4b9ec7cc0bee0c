"""The arguments of `Profiler` as options, for `python -m sampler` and `%%sampler`."""

from __future__ import annotations

import argparse


def profiler_options(program: str) -> argparse.ArgumentParser:
    """Only the options that are given are in its result."""
    parser = argparse.ArgumentParser(
        prog=program, argument_default=argparse.SUPPRESS, allow_abbrev=False
    )
    add = parser.add_argument
    add(
        "-o",
        "--output",
        action="append",
        metavar="FILE",
        help="write here (repeatable); the ending picks the format",
    )
    add("-e", "--event", action="append", metavar="E", help="what to sample, as perf spells it")
    add("-i", "--interval", metavar="N", help="one sample every N events, or every so much time")
    add("-F", "--frequency", metavar="HZ", help="samples for each second of CPU time")
    add("--mode", help="cpu, off-cpu, wall, tasks or memory")
    add("--stall", metavar="T", help="how long a callback may keep an event loop [default: 20ms]")
    add("--max-overhead", metavar="PERCENT", help="what memory's probes may cost [default: 20]")
    add("--max-depth", metavar="N", help="the most native frames, and Python frames, to walk")
    add("--frames", metavar="KIND", help="mixed, python, native, all or own")
    add(
        "--tag",
        dest="tags",
        action="append",
        metavar="KEY[=VALUE]",
        help="store this with the recording (repeatable)",
    )
    add(
        "--record-env",
        action="append",
        metavar="NAME",
        help="store this environment variable with the recording (repeatable)",
    )
    add("--focus", metavar="RE", help="keep only stacks with a function that matches")
    add("--ignore", metavar="RE", help="drop stacks with a function that matches")
    add("--where", action="append", metavar="KEY=VALUE", help="keep only samples with this label")
    add("--by", action="append", metavar="KEY", help="split the samples by this label")
    add("--include-files", action="append", metavar="GLOB", help="show only these files' frames")
    add("--exclude-files", action="append", metavar="GLOB", help="leave out these files' frames")
    add("--own", action="append", metavar="GLOB", help="these files are your own code")
    add("--no-source", action="store_true", help="show no source text")
    add("--show", metavar="E", help="the event to show, such as gil-blame")
    add("--pid-suffix", action="store_true", help="add the pid to the outputs' names")
    add("--max-duration", metavar="T", help="stop sampling after this long")
    add("--keep-arguments", action="store_true", help="store the whole command line")
    add(
        "--start-timeout",
        type=float,
        metavar="SECONDS",
        help="the wait for the first sample [default: 60]",
    )
    add(
        "--finish-timeout",
        type=float,
        metavar="SECONDS",
        help="the wait for the profile [default: 60]",
    )
    add("--stop-at-error", action="store_true", help="do not run the program unprofiled")
    add("--trace-files", action="append", metavar="GLOB", help="trace each call in these files")
    add("--log-args", action="store_true", help="with the arguments of traced calls")
    add("--log-return", action="store_true", help="with their return values")
    add("--log-c-calls", action="store_true", help="with their calls to C")
    add("--min-duration", metavar="T", help="keep shorter calls off the timeline")
    add("--log-gc", action="store_true", help="put garbage collections on the timeline")
    add("--log-print", action="store_true", help="put prints there")
    add("--log-audit", action="append", metavar="PATTERN", help="put these audit events there")
    add("--log-torch", action="store_true", help="put PyTorch's operators there")
    add("--log-async", action="store_true", help="give each asyncio task a track")
    add("--max-markers", metavar="N", help="keep the newest N calls and markers [default: 1000000]")
    add("--plugin", dest="plugins", action="append", metavar="'MODULE ARGS'", help="use a plugin")
    return parser
