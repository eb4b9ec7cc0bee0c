"""Real programs that nobody here wrote."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from running import TARGETS, Command
from sample_cost import PYTHON

LIBRARY = next(path.parent for path in Path("/usr/lib").glob("python3*/compileall.py"))
SECONDS = 8


def compressible_file() -> Path:
    path = Path("sources.txt")
    path.write_bytes(
        b"".join(source.read_bytes() for source in sorted(LIBRARY.rglob("*.py")))[:8_000_000]
    )
    return path


def compile_library() -> Command:
    shutil.rmtree("library", ignore_errors=True)
    shutil.copytree(
        LIBRARY, "library", ignore=shutil.ignore_patterns("__pycache__", "test"), symlinks=True
    )
    return [PYTHON, "-m", "compileall", "-q", "-f", "-o", 0, "-o", 1, "-o", 2, "library"]


def build_crate() -> Command:
    shutil.rmtree("build", ignore_errors=True)
    manifest = TARGETS.parents[1] / "Cargo.toml"
    return [
        "cargo",
        "build",
        "-q",
        "--offline",
        "--manifest-path",
        manifest,
        "-p",
        "sampler-ebpf",
        "--target-dir=build",
    ]


# Each call prepares a fresh run.
WORKLOADS: dict[str, Callable[[], Command]] = {
    "xz": lambda: ["xz", "-T1", "-k", "-f", compressible_file()],
    "compileall": compile_library,
    "numpy and pandas": lambda: [sys.executable, TARGETS / "tables.py", SECONDS],
    "PyTorch": lambda: [sys.executable, TARGETS / "training.py", SECONDS],
    "cargo build": build_crate,
}
