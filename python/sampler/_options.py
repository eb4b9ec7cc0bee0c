"""A profiler's arguments, as options of the `sampler` program, which also judges them."""

from __future__ import annotations

import math
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any

from . import _binary

_REPEATABLE = "event tag record_env include_files exclude_files own where by".split()
_ENDING = re.compile(r"\.(pb\.gz|(totals|speedscope|trace)\.json(\.gz)?|callgraph\.svg|[^./]+)$")


def as_options(**arguments: object) -> list[str]:
    """`--name=value` for each argument that is not `None`."""
    return [
        f"--{name.replace('_', '-')}={_text(name, item)}"
        for name, value in arguments.items()
        if value is not None
        for item in (several(name, value) if name in _REPEATABLE else [value])
    ]


def several(name: str, value: object) -> list[Any]:
    """An argument that is one item or several, as a list. A mapping gives `key=value` items."""
    if value is None:
        return []
    if isinstance(value, (str, bytes, os.PathLike)):
        return [value]
    if isinstance(value, Mapping) and name in ("tag", "where"):
        return [key if item is None else f"{key}={item}" for key, item in value.items()]
    if not isinstance(value, Iterable):
        raise TypeError(f"{name} must be one item or a list, not {type(value).__name__}")
    return list(value)


def plain(value: object) -> object:
    """Paths as text and any collection as a list, so that a child process can be told."""
    if isinstance(value, (bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [plain(item) for item in value]
    return value


def _text(name: str, value: object) -> str:
    if isinstance(value, (bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise TypeError(f"{name} must be text or a number, not {type(value).__name__}")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def seconds(name: str, value: object) -> float:
    """A time limit."""
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise TypeError(f"{name} must be a number of seconds, not {type(value).__name__}")
    if math.isnan(value) or value <= 0:
        raise ValueError(f"{name} must be above zero, not {value}")
    # `poll` takes milliseconds in 32 bits.
    return min(value, 1e6)


def output_paths(output: object) -> list[str]:
    """Absolute paths, since the program may change its folder before they are written."""
    paths = [os.path.abspath(os.fsdecode(path)) for path in several("output", output)]
    for path in paths:
        if not os.path.isdir(os.path.dirname(path)):
            raise ValueError(f"cannot write {path}: create its folder first")
    return paths


def with_suffix(path: str, suffix: object) -> str:
    """`run.html` as `run_SUFFIX.html`."""
    ending = _ENDING.search(path)
    if ending is None or os.path.basename(path).startswith("callgrind.out"):
        return f"{path}.{suffix}"
    return f"{path[: ending.start()]}_{suffix}{ending[0]}"


def default_outputs(program: str | None = None) -> list[str]:
    """The files that the command line writes when it is given none."""
    name = os.path.basename((program or "".join(sys.argv[:1])).rstrip("/"))
    name = re.sub(r"\.py$|^-.*", "", name) or "python"
    stem = os.path.abspath(f"sampler-{name}-{time.strftime('%Y%m%d-%H%M%S')}")
    return [f"{stem}.folded", f"{stem}.pb.gz"]


def check(options: list[str], outputs: list[str], timeout: float) -> None:
    """Raises `ValueError` for what the program would refuse."""
    outputs = [f"--output={path}" for path in outputs]
    try:
        _binary.run(["embedded", "--check", *options, *outputs], timeout=timeout)
    except _binary.UsageError as error:
        raise ValueError(str(error)) from None
    except _binary.SamplerError:
        pass  # The arguments are not at fault, and the first region will report it.
