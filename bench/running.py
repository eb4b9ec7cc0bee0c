"""Starts targets and tools, and measures what a tool uses."""

import json
import os
import re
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


@dataclass
class MemoryAtStart:
    """That of a sampler which has begun to record, in bytes."""

    peak_so_far: int = 0
    #: What its resident size lacks of its eBPF maps, less what that counts twice.
    beside_resident: int = 0


def memory_at_start(parent: int) -> MemoryAtStart:
    """For a process's child, whose peak then counts anew: it had no maps at its earlier one."""
    try:
        child = Path("/proc", Path(f"/proc/{parent}/task/{parent}/children").read_text().strip())
        infos = "".join(info.read_text() for info in (child / "fdinfo").iterdir())
        maps = {id_: size for size, id_ in re.findall(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", infos)}
        mapped = re.findall(
            r"(?s)anon_inode:bpf-map\n.*?Rss:\s+(\d+)", (child / "smaps").read_text()
        )
        peak = re.findall(r"VmHWM:\s+(\d+)", (child / "status").read_text())
        (child / "clear_refs").write_text("5")
    except OSError:
        return MemoryAtStart()  # A recording of `true` may have ended already.
    beside = sum(map(int, maps.values())) - 1024 * sum(map(int, mapped))
    return MemoryAtStart(1024 * sum(map(int, peak)), beside)


def measure(command: Command, output: str = os.devnull) -> Usage:
    """Runs a tool to its end. Its memory is the peak of its resident pages and its eBPF maps."""
    start = time.monotonic()
    to_sampling, at_start, errors = 0.0, MemoryAtStart(), b""
    # A child of this process would start with this process's peak.
    timed = ["/usr/bin/time", "-f", "%M", "-o", "peak", *words(command)]
    with (
        open(output, "wb") as out,
        subprocess.Popen(timed, stdout=out, stderr=subprocess.PIPE) as process,
    ):
        for line in process.stderr or []:
            errors += line
            if line.startswith(b"Recording "):
                to_sampling, at_start = time.monotonic() - start, memory_at_start(process.pid)
        _, status, used = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{' '.join(words(command))} failed:\n{errors.decode(errors='replace')}")
    later_peak = int(Path("peak").read_text()) * 1024 + at_start.beside_resident
    peak_mb = max(at_start.peak_so_far, later_peak) / 1e6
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
