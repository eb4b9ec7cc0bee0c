"""How many stacks are whole on real programs, beside perf and py-spy."""

import re
import subprocess
from collections.abc import Callable

import report
from machine_code import follows_call, is_sound
from running import (
    DWARF,
    PERF_RECORD,
    PY_SPY,
    Command,
    folded,
    last_totals,
    output_of,
    sampler,
    words,
)
from workloads import WORKLOADS

HZ = 999
PERF_HZ = 199
# perf cannot name `_start` in a stripped program, so the C library's frames next to it count too.
ROOTS = re.compile(r" (_start|_dl_start\w*|__libc_start_\w*|start_thread|(__GI_)?_*clone3?)$")


def percent(part: int, whole: int) -> str:
    return f"{100 * part / whole:.2f}" if whole else "no samples"


def ours(command: Command) -> list[str]:
    output_of(sampler("-F", HZ, "--addresses", "--frames", "native", "--no-kernel", "--", *command))
    health = last_totals()["run"]["health"]
    stacks = [(frames[1:], count) for frames, count in folded() if "[truncated]" not in frames]
    # A sample inside execve or exit has no user stack to check.
    sound = sum(count for frames, count in stacks if not frames or is_sound(frames))
    by_chance = sum(count for frames, count in stacks if frames and follows_call(frames[-1]))
    counts = (health["complete"], sound, by_chance, health["walked_in_kernel"])
    return [f"{health['taken']:,}", *(percent(count, health["taken"]) for count in counts)]


def with_backend(command: Command, backend: str) -> str:
    output_of(sampler("--backend", backend, "-F", HZ, "--", *command))
    health = last_totals()["run"]["health"]
    return percent(health["complete"], health["taken"])


def row(name: str, make: Callable[[], Command]) -> list[str]:
    backends = [with_backend(make(), backend) for backend in ("ptrace", "perf")]
    peers = [perf(make(), "-g"), perf(make(), *map(str, DWARF)), py_spy(make())]
    return [name, *ours(make()), *backends, *peers]


def perf(command: Command, *options: str | int) -> str:
    """The share of samples with a user stack that perf walks to an entry point."""
    output_of([*PERF_RECORD, "-F", PERF_HZ, *options, "--", *command])
    script = output_of(
        ["perf", "script", "-i", "perf.data", "--no-inline", "--max-stack", 1024, "-F", "ip,sym"]
    )
    stacks = [
        [line for line in sample.splitlines() if "ffffffff" not in line]
        for sample in script.split("\n\n")
    ]
    outermost = [frames[-3:] for frames in stacks if frames and frames[-1].strip()]
    return percent(sum(any(map(ROOTS.search, frames)) for frames in outermost), len(outermost))


def py_spy(command: Command) -> str:
    """py-spy shows no native roots, so this is the share of its attempts that gave a stack."""
    if "python" not in str(command[0]):
        return "no Python"
    tool = [PY_SPY, "record", "--native", "-f", "raw", "-o", "spy.folded", "--", *command]
    said = subprocess.run(words(tool), capture_output=True, text=True, check=False).stdout
    counts = re.search(r"Samples: (\d+) Errors: (\d+)", said)
    return percent(int(counts[1]), int(counts[1]) + int(counts[2])) if counts else "failed"


def run(rounds: int) -> None:
    del rounds  # Each figure is a share of thousands of samples.
    rows = [row(name, make) for name, make in WORKLOADS.items()]
    header = ["samples", "complete", "checked sound", "leaves after a call", "walked in the kernel"]
    others = ["--backend ptrace", "--backend perf", "perf -g", "perf dwarf", "py-spy --native"]
    report.table(["workload", *header, *others], rows)
