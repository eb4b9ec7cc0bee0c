"""The benchmark. `cargo xtask bench` installs what it needs and runs it as root."""

import argparse
import contextlib
import platform
import re
import tempfile
from pathlib import Path

import completeness
import concurrency
import files
import html_redraw
import memory
import own_cost
import python_cost
import sample_cost
import scale
import soak
import standard_sampler
import tasks
import verdicts
import wait_cost
from running import HAS_PMU, PY_SPY, output_of

PARTS = {
    "sample": sample_cost,
    "own": own_cost,
    "standard": standard_sampler,
    "waits": wait_cost,
    "scale": scale,
    "stacks": completeness,
    "diff": verdicts,
    "html": html_redraw,
    "files": files,
    "soak": soak,
    "python": python_cost,
    "concurrency": concurrency,
    "tasks": tasks,
    "memory": memory,
}

parser = argparse.ArgumentParser(prog="cargo xtask bench")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), help="default: all but soak")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")

cpus = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
print(
    f"{len(cpus)} × {cpus[0]}, Linux {platform.release()}, {'cycles' if HAS_PMU else 'cpu-clock'}",
    end=", ",
)
print(output_of(["perf", "--version"]).strip(), output_of([PY_SPY, "--version"]), sep=", ")
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    for name in arguments.parts or [name for name in PARTS if name != "soak"]:
        print(f"## {PARTS[name].__doc__}\n", flush=True)
        PARTS[name].run(arguments.rounds)
