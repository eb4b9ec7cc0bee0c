"""Spans, instants and counters. With no profiler running they do nothing."""

from __future__ import annotations

import math
import numbers
import sys
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from time import monotonic_ns
from types import FrameType
from typing import Any, SupportsFloat, cast

from . import _channel
from ._values import encode_object, quote
from ._wrap import Function, wrap


class span:
    """Names a `with` block, or a function's calls, on the timeline and in its samples."""

    __slots__ = ("_args", "_name", "_open")

    def __init__(self, name: str, /, **args: object) -> None:
        self._name = name
        self._args = args
        self._open: Any = None

    def __enter__(self, opener: str | None = None) -> None:
        links = _channel.links
        if not links:
            return
        name = quote(self._name)
        args = encode_object(self._args) if self._args else "null"
        track = _channel.task_track()
        if track is None:
            track = _channel.thread_track()
        else:
            args = f"{args},{quote(opener or _opener(sys._getframe(1)))}"
        # The end goes to whoever got the beginning. Entering again, as in recursion, nests.
        self._open = links, track, name, self._open
        record = f'["B",{track},{monotonic_ns()},{name},{args}]'
        for link in links:
            link.records.append(record)
            if link.eager:
                _channel.flush_link(link)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._open is None:
            return
        links, track, name, self._open = self._open
        record = f'["E",{track},{monotonic_ns()},{name}]'
        for link in links:
            link.records.append(record)
            if link.eager or len(link.records) >= link.batch:
                _channel.flush_link(link)

    def __call__(self, function: Function) -> Function:
        opener = getattr(getattr(function, "__code__", None), "co_name", None)

        def enter() -> span:
            this_call = span(self._name, **self._args)
            this_call.__enter__(opener)
            return this_call

        return wrap(function, enter, lambda this_call, _: this_call.__exit__(None, None, None))


def _opener(frame: FrameType) -> str:
    """The function with the `with` block, which may be behind other context managers."""
    while (caller := frame.f_back) is not None:
        code = frame.f_code
        is_generator = code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR)
        module = (caller if is_generator else frame).f_globals.get("__name__")
        if module != "contextlib" and code.co_name not in ("__enter__", "__aenter__"):
            break
        frame = caller
    return frame.f_code.co_name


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
    except Exception:
        return None
