"""Finding and running the `sampler` program, which does all recording, formats and statistics."""

from __future__ import annotations

import csv
import functools
import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

log = logging.getLogger("sampler")

_WRONG_USAGE = 2


class SamplerError(RuntimeError):
    """The profiler failed. The message gives the cause."""


class UsageError(SamplerError, ValueError):
    """The program refused an argument."""


def find() -> str:
    """The path of `$SAMPLER_BIN`, or of this package's own program, or else of the one on PATH."""
    chosen = os.environ.get("SAMPLER_BIN")
    return os.path.abspath(chosen) if chosen else _installed()


@functools.lru_cache(maxsize=None)
def _installed() -> str:
    # PATH may have another version, or another program of this name. The installer's own list
    # says where ours went, whatever the scheme.
    site = Path(__file__).absolute().parent.parent
    for record in site.glob("sampler_profiler-*.dist-info/RECORD"):
        rows = csv.reader(record.read_text("utf-8").splitlines())
        for listed in (row[0] for row in rows if row and Path(row[0]).name == "sampler"):
            # `pip install --target` moves the programs after it has listed them.
            for path in (site / "bin/sampler", site / listed):
                if path.is_file():
                    return str(path.resolve())
    on_path = shutil.which("sampler")
    if on_path:
        return os.path.abspath(on_path)
    raise SamplerError(
        f"the sampler program was not installed with {site / 'sampler'}, and is not on PATH: "
        "install the sampler-profiler wheel, or set SAMPLER_BIN to the program's path"
    )


def cannot_start(error: OSError) -> SamplerError:
    """The error for a program that could not be started at all."""
    return SamplerError(f"cannot start {find()}: {error.strerror}")


def failure(status: int | None, stderr: bytes) -> SamplerError:
    """The error for a program that ended with this status and these last words."""
    text = stderr.decode(errors="replace").strip()
    _, found, cause = text.partition("error: ")
    if not found:
        ending = f"signal {-status}" if status and status < 0 else f"status {status}"
        cause = f"sampler ended with {ending}" + (f": {text}" if text else "")
    if status == _WRONG_USAGE:
        return UsageError(cause.partition("\n\n")[0])
    return SamplerError(cause)


def run(arguments: Sequence[str], stdin: bytes = b"", timeout: float | None = None) -> bytes:
    """Runs the program, and gives its standard output. Its warnings are logged."""
    try:
        # A pipe would raise SIGPIPE here if the program ended without reading it all.
        with memory_file(stdin) as source:
            done = subprocess.run(
                [find(), *arguments], stdin=source, capture_output=True, timeout=timeout
            )
    except OSError as error:
        raise cannot_start(error) from error
    except subprocess.TimeoutExpired:
        raise SamplerError(f"`sampler {arguments[0]}` did not end within {timeout} s") from None
    # Where SIGCHLD is ignored, every status reads as 0.
    if done.returncode != 0 or done.stderr.startswith((b"error: ", b"sampler: error: ")):
        raise failure(done.returncode, done.stderr)
    for line in done.stderr.decode(errors="replace").splitlines():
        _, found, warning = line.partition("warning: ")
        (log.warning if found else log.info)("sampler: %s", warning or line)
    return done.stdout


def memory_file(contents: bytes = b"") -> IO[bytes]:
    """A file with no name."""
    if hasattr(os, "memfd_create"):
        file: IO[bytes] = open(os.memfd_create("sampler"), "w+b")
    else:
        file = tempfile.TemporaryFile()
    file.write(contents)
    file.seek(0)
    return file
