"""Starts targets and tools, and measures what a tool uses."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[str | Path | int]

SAMPLER = os.environ["SAMPLER_BIN"]
PY_SPY = Path(sys.executable).with_name("py-spy")
TARGETS = Path(__file__).resolve().parent / "targets"
# Where there is a PMU, the benchmark still compares like with like: all tools use one event.
HAS_PMU = any(Path("/sys/bus/event_source/devices").glob("cpu*"))
PERF_RECORD: Command = [
    "perf",
    "record",
    "-q",
    "-N",
    "-e",
    "cycles" if HAS_PMU else "cpu-clock",
    "-o",
    "perf.data",
]
DWARF: Command = ["--call-graph", "dwarf"]


def words(command: Command) -> list[str]:
    return [str(word) for word in command]


def output_of(command: Command) -> str:
    done = subprocess.run(
        words(command), capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(words(command))} failed:\n{done.stderr}")
    return done.stdout


def compiled(name: str, *flags: str) -> Path:
    program = Path.cwd() / (name + "".join(flags))
    if not program.exists():
        output_of(
            [
                "cc",
                "-O2",
                "-fomit-frame-pointer",
                "-pthread",
                *flags,
                TARGETS / f"{name}.c",
                "-o",
                program,
            ]
        )
    return program


@contextmanager
def running(command: Command, ready: bool = True) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a process for the length of a block. If `ready`, waits for its first line."""
    with subprocess.Popen(
        words(command), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, process_group=0
    ) as process:
        try:
            if ready and not (process.stdout and process.stdout.readline()):
                raise SystemExit(f"{command[0]} ended before it was ready")
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@dataclass
class Usage:
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float
    seconds_to_sampling: float = 0.0

    def then(self, later: "Usage") -> "Usage":
        return Usage(
            self.wall_seconds + later.wall_seconds,
            self.cpu_seconds + later.cpu_seconds,
            max(self.peak_mb, later.peak_mb),
        )


def map_bytes(parent: int) -> int:
    """The kernel's memory for the eBPF maps of a process's child."""
    by_map = {}
    try:
        for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            for info in Path(f"/proc/{child}/fdinfo").iterdir():
                fields = dict(
                    line.split(":\t", 1) for line in info.read_text().splitlines() if ":\t" in line
                )
                if "map_id" in fields:
                    by_map[fields["map_id"]] = int(fields["memlock"])
    except OSError:
        pass  # A recording of `true` may have ended already.
    return sum(by_map.values())


def measure(command: Command, output: str = os.devnull) -> Usage:
    """Runs a tool to its end. Its memory is its peak resident size plus its eBPF maps."""
    start = time.monotonic()
    to_sampling, maps, errors = 0.0, 0, b""
    # A child of this process would start with this process's peak.
    timed = ["/usr/bin/time", "-f", "%M", "-o", "peak", *words(command)]
    with (
        open(output, "wb") as out,
        subprocess.Popen(timed, stdout=out, stderr=subprocess.PIPE) as process,
    ):
        for line in process.stderr or []:
            errors += line
            if line.startswith(b"Recording "):
                to_sampling, maps = time.monotonic() - start, map_bytes(process.pid)
        _, status, used = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{' '.join(words(command))} failed:\n{errors.decode(errors='replace')}")
    peak_mb = (int(Path("peak").read_text()) * 1024 + maps) / 1e6
    return Usage(time.monotonic() - start, used.ru_utime + used.ru_stime, peak_mb, to_sampling)


def sampler(*arguments: str | Path | int) -> Command:
    return [SAMPLER, "-o", "out.folded", "-o", "out.totals.json", *arguments]


def last_totals() -> dict[str, Any]:
    totals: dict[str, Any] = json.loads(Path("out.totals.json").read_text())
    return totals


def folded(path: str = "out.folded") -> list[tuple[list[str], int]]:
    lines = (line.rsplit(" ", 1) for line in Path(path).read_text().splitlines())
    return [(frames.split(";"), int(count)) for frames, count in lines]


def require_whole(levels: int = 0) -> None:
    """Stops the benchmark unless the last stacks were complete, with all their levels."""
    stacks = folded()
    whole = sum(
        count
        for frames, count in stacks
        if "[truncated]" not in frames
        and sum(frame.startswith("level_") for frame in frames) == levels
    )
    health = last_totals()["run"]["health"]
    if whole == 0 or whole < 0.99 * health["taken"]:
        raise SystemExit(f"only {whole} stacks were whole, so figures would mean nothing: {health}")
