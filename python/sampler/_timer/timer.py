"""The public class, and the checks of its arguments."""

from __future__ import annotations

import operator
import tempfile
from pathlib import Path
from typing import Any, Literal, Mapping, overload

from . import counting, sampling
from .cpp import CppProgram
from .process import Process
from .python import PythonProgram
from .stats import CallgrindStats
from .task import Task, tidy

LANGUAGES = {"python": "python", "py": "python", "c++": "c++", "cpp": "c++"}
MOST_TURNS = 2**63 - 1


class Timer:
    """Measures `stmt` in a new process, after `setup` and a warm-up.

    `globals` are for Python, and are pickled now. `global_setup` is for C++, and goes before
    `main`. `num_threads` sizes the thread pools of OpenMP, MKL and OpenBLAS.
    """

    def __init__(
        self,
        stmt: str = "pass",
        setup: str = "",
        global_setup: str = "",
        *,
        globals: Mapping[str, object] | None = None,
        num_threads: int = 1,
        language: str = "python",
    ) -> None:
        known = LANGUAGES.get(language.lower()) if isinstance(language, str) else None
        if not known:
            raise ValueError(f"language must be 'python' or 'c++', not {language!r}")
        values = {} if globals is None else globals
        if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
            raise TypeError("globals must be a mapping of names to values")
        task = Task(
            tidy("stmt", stmt),
            tidy("setup", setup),
            tidy("global_setup", global_setup),
            known,
            positive("num_threads", num_threads),
        )
        if known == "python" and task.global_setup:
            raise ValueError("global_setup is for C++; in Python, put that code in `setup`")
        if known == "c++" and values:
            raise ValueError("globals are for Python; in C++, declare them in `setup`")
        self._task = task
        self._program = PythonProgram(task, values) if known == "python" else CppProgram(task)

    @overload
    def collect_callgrind(
        self,
        number: int = ...,
        *,
        repeats: Literal[1] | None = ...,
        collect_baseline: bool = ...,
        retain_out_file: bool = ...,
    ) -> CallgrindStats: ...

    @overload
    def collect_callgrind(
        self,
        number: int = ...,
        *,
        repeats: int,
        collect_baseline: bool = ...,
        retain_out_file: bool = ...,
    ) -> Any: ...

    def collect_callgrind(
        self,
        number: int = 100,
        *,
        repeats: int | None = 1,
        collect_baseline: bool = True,
        retain_out_file: bool = False,
    ) -> Any:
        """Counts the instructions of `number` turns under valgrind.

        Gives a `CallgrindStats`, or a tuple of them if `repeats` is above 1. The baseline is an
        empty loop of as many turns. With `retain_out_file`, each result's `out_file` is a Callgrind
        file, which is the caller's to remove.
        """
        number = positive("number", number)
        repeats = 1 if repeats is None else positive("repeats", repeats)
        with tempfile.TemporaryDirectory(prefix="sampler-timer-") as name:
            folder = Path(name)
            command = counting.valgrind_command(folder) + self._program.build(folder, True)
            with Process(command, folder, self._task.num_threads) as process:
                results = counting.count(
                    process, self._task, number, repeats, bool(collect_baseline), retain_out_file
                )
        return results[0] if repeats == 1 else tuple(results)

    def collect(
        self,
        event: str | None = None,
        *,
        number: int | None = None,
        repeats: int | None = 1,
        interval: int | str | None = None,
        frequency: int | None = None,
        mode: str | None = None,
        max_duration: float | None = None,
    ) -> Any:
        """Samples `number` turns at full speed: by default as many as take a second.

        Gives what `collect_callgrind` does, in the event's own unit and with no baseline. The other
        arguments are those of `Profiler`.
        """
        number = None if number is None else positive("number", number)
        repeats = 1 if repeats is None else positive("repeats", repeats)
        options = sampling.checked_options(
            event, interval=interval, frequency=frequency, mode=mode, duration=max_duration
        )
        with tempfile.TemporaryDirectory(prefix="sampler-timer-") as name:
            folder = Path(name)
            command = self._program.build(folder, False)
            with Process(command, folder, self._task.num_threads) as process:
                results = sampling.sample(process, self._task, number, repeats, options)
        return results[0] if repeats == 1 else tuple(results)

    def __repr__(self) -> str:
        return f"Timer ({self._task.language})\n{self._task.describe()}"


def positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not 1 <= value <= MOST_TURNS:
        raise ValueError(f"{name} must be at least 1 and below 2**63, not {value}")
    return operator.index(value)
