"""Tells the recorder which spans have their turn on a thread that runs asyncio tasks.

A task's open spans are in a context variable, so the tasks that it starts inherit them. Every step
of a task, on any event loop, is scheduled by `loop.call_soon(step, context=...)`. From its first
span on, a loop's `call_soon` therefore puts a callback of ours after each step, and another before
each step that is in a span. Unlike a wrapper, these add no frame to the program's stacks.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import deque
from collections.abc import Callable
from contextvars import Context, ContextVar
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from time import monotonic_ns
from types import FrameType
from typing import Any

from . import _channel
from ._awaits import number_of_chain
from ._values import quote

_ANY_GENERATOR = CO_GENERATOR | CO_ASYNC_GENERATOR

# Outermost first. Another task may have ended some since this context was copied from its own.
_spans: ContextVar[tuple[TaskSpan, ...]] = ContextVar("sampler_spans", default=())
_ids = itertools.count(1)


class TaskSpan:
    """One entry into a span by a task. `frame` is that of the caller of `__enter__`."""

    __slots__ = ("description", "id", "is_in_generator", "is_open", "task_id")

    def __init__(self, task: Any, frame: FrameType) -> None:
        opener = _opener(frame)
        self.id = next(_ids)
        self.task_id = id(task)
        self.is_open = True
        #: Such a span stays open while the generator's consumer runs, in the same task.
        self.is_in_generator = bool(opener.f_code.co_flags & _ANY_GENERATOR)
        self.description = f"[{self.id},{quote(opener.f_code.co_name)},{opener.f_lineno or 0}]"

    def begin(self, task: Any) -> None:
        spans = (*_still_open(_spans.get()), self)
        _spans.set(spans)
        _Turns.of(task.get_loop()).note_new_span(task, spans)

    def end(self) -> None:
        self.is_open = False
        if self in (spans := _spans.get()):
            _spans.set(_still_open(spans))


def _still_open(spans: tuple[TaskSpan, ...]) -> tuple[TaskSpan, ...]:
    return tuple([span for span in spans if span.is_open])


def _opener(frame: FrameType) -> FrameType:
    """The coroutine that is in the span, or the generator with the `with` block."""
    may_be_generator = True
    while (caller := frame.f_back) is not None:
        code = frame.f_code
        is_generator = code.co_flags & _ANY_GENERATOR
        module = (caller if is_generator else frame).f_globals.get("__name__")
        if module != "contextlib" and code.co_name not in ("__enter__", "__aenter__"):
            if code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR):
                break
            if is_generator and may_be_generator:
                break
            may_be_generator = False
        frame = caller
    return frame


class _Turns:
    """Stands in for one loop's `call_soon`, until no run is left."""

    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._schedule = loop.call_soon
        self._replaced = getattr(loop, "__dict__", {}).get("call_soon")
        self._context = Context()
        # The ids of the tasks whose steps have a callback of ours after them, the next one first.
        self._scheduled: deque[int] = deque()
        self._has_spans = False
        with contextlib.suppress(AttributeError):
            loop.call_soon = self.call_soon

    @classmethod
    def of(cls, loop: Any) -> _Turns:
        known = getattr(loop.call_soon, "__self__", None)
        return known if isinstance(known, cls) else cls(loop)

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:
        schedule = self._schedule
        if not _channel.opened:
            self._withdraw()
        elif context is not None:
            task = getattr(callback, "__self__", None)
            if spans := context.get(_spans):
                schedule(self._resume, task, spans, monotonic_ns(), context=self._context)
            handle = schedule(callback, *args, context=context)
            self._scheduled.append(id(task))
            schedule(self._end_step, context=self._context)
            return handle
        return schedule(callback, *args, context=context)

    def note_new_span(self, task: Any, spans: tuple[TaskSpan, ...]) -> None:
        is_followed = bool(self._scheduled) and self._scheduled[0] == id(task)
        self._switch(id(task), spans, is_followed)
        if not is_followed:
            # This step was scheduled before the loop's first span, or is an eager task's first.
            # Others may run before we hear of its end, so their stacks have to tell them apart.
            self._schedule(self._end_turn, context=self._context)
            ready = getattr(self._loop, "_ready", None)
            if isinstance(ready, deque) and ready and not isinstance(ready[0], _WatchedHandle):
                ready[0] = _WatchedHandle(ready[0], self._end_turn)

    def _resume(self, task: Any, spans: tuple[TaskSpan, ...], ready_since_ns: int) -> None:
        """`task` may also be the owner of some other callback."""
        has_chain = hasattr(type(task), "get_coro") and any(span.is_open for span in spans)
        chain = number_of_chain(task.get_coro()) if has_chain else 0
        self._switch(id(task), spans, more=f",{monotonic_ns() - ready_since_ns},{chain}")

    def _switch(
        self, task_id: int, spans: tuple[TaskSpan, ...], is_followed: bool = True, more: str = ""
    ) -> None:
        ids, doubtful = [], []
        for span in spans:
            if span.is_open:
                ids.append(span.id)
                if span.task_id == task_id and (span.is_in_generator or not is_followed):
                    doubtful.append(span.id)
        if ids or self._has_spans:
            self._has_spans = bool(ids)
            now = monotonic_ns()
            record = f'["S",{_channel.thread_track()},{now},null,null,[{ids},{doubtful}{more}]]'
            _channel.push_change(_channel.opened, record, now)

    def _end_step(self) -> None:
        self._scheduled.popleft()
        if self._has_spans:
            self._end_turn()

    def _end_turn(self) -> None:
        self._switch(0, ())

    def _withdraw(self) -> None:
        if vars(self._loop).get("call_soon") == self.call_soon:
            del self._loop.call_soon
            if self._replaced is not None:
                self._loop.call_soon = self._replaced


class _WatchedHandle:
    """Takes the place of the next handle of asyncio's own loop, and tells when the loop gets to it.

    A further handle in the queue would change which ones run in this pass of the loop.
    """

    def __init__(self, handle: object, notify: Callable[[], None]) -> None:
        self._watched = handle
        self._notify = notify

    def __getattr__(self, name: str) -> Any:
        self._notify()
        return getattr(self._watched, name)
