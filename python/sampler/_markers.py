"""Spans, instants and counters. With no profiler running they do nothing."""

from __future__ import annotations

import math
import numbers
import sys
from time import monotonic_ns
from typing import Any, SupportsFloat, cast

from . import _channel
from ._recursion import raise_if_stack_is_full
from ._task_spans import TaskSpan
from ._values import encode_object, quote
from ._wrap import Function, wrap


class span:
    """Names a `with` block, or a function's calls, on the timeline and in its samples."""

    __slots__ = ("_args", "_name", "_open")

    def __init__(self, name: str, /, **args: object) -> None:
        self._name = name
        self._args = args
        # For each entry: who got the beginning, and so gets the end; its track; its name; its task.
        self._open: list[tuple[Any, str, str, TaskSpan | None]] = []

    def __enter__(self) -> None:
        links = _channel.links
        if not links:
            return
        name = quote(self._name)
        args = encode_object(self._args) if self._args else "null"
        task = _channel.current_task()
        track = _channel.task_track(task) or _channel.thread_track()
        in_task = None if task is None else TaskSpan(task, sys._getframe(1))
        if in_task:
            args = f"{args},{in_task.description}"
        self._open.append((links, track, name, in_task))
        now = _channel.start_time(links)
        _channel.push_change(links, f'["B",{track},{now},{name},{args}]', now)
        if in_task:
            in_task.begin(task)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if not self._open:
            return
        now = monotonic_ns()
        links, track, name, in_task = self._open.pop() if len(self._open) == 1 else self._pop_own()
        rest = f",null,{in_task.id}" if in_task else ""
        _channel.push_change(links, f'["E",{track},{now},{name}{rest}]', now)
        if in_task:
            in_task.end()

    def __call__(self, function: Function) -> Function:
        def enter() -> span:
            this_call = span(self._name, **self._args)
            this_call.__enter__()
            return this_call

        return wrap(function, enter, lambda this_call, _: this_call.__exit__(None, None, None))

    def _pop_own(self) -> tuple[Any, str, str, TaskSpan | None]:
        """The latest entry of this task or thread, where several share the object."""
        track = _channel.task_track(_channel.current_task()) or _channel.thread_track()
        entries = self._open[::-1]
        entry = next((entry for entry in entries if entry[1] == track), entries[0])
        self._open.remove(entry)
        return entry


def instant(name: str, /, **args: object) -> None:
    """Marks this moment on the timeline."""
    if _channel.active:
        _channel.emit("I", name, args)


def counter(name: str, value: SupportsFloat) -> None:
    """Adds a point to a graph on the timeline. What is no finite number becomes an instant."""
    if _channel.active:
        number = _finite(value)
        if number is None:
            _channel.emit("I", name, {"value": value})
        else:
            _channel.emit("V", name, None, number)


def log_var(name: str, value: object) -> None:
    """A counter for a number, and else an instant that holds the value."""
    if _channel.active:
        if issubclass(type(value), numbers.Real):
            counter(name, cast(float, value))
        else:
            _channel.emit("I", name, {"value": value})


def _finite(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(value) else None
    except Exception as error:
        raise_if_stack_is_full(error)
        return None
