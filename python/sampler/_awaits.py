"""Tells the recorder where a coroutine awaits. Each distinct chain is sent once, with a number."""

from __future__ import annotations

import gc
import itertools
import os
import weakref
from time import monotonic_ns
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType
from typing import Any

from . import _channel
from ._values import quote

_MOST_FRAMES = 256
_MOST_CHAINS = 20_000
_OWN_FOLDER = os.path.dirname(__file__) + os.sep
# The names of the attributes that have the frame, and what it awaits.
_ATTRIBUTES = {
    CoroutineType: ("cr_frame", "cr_await"),
    GeneratorType: ("gi_frame", "gi_yieldfrom"),
    AsyncGeneratorType: ("ag_frame", "ag_await"),
}
# These step a coroutine, and have no attribute for it.
_WRAPPERS = {"coroutine_wrapper", "async_generator_asend", "async_generator_athrow"}

_numbers = itertools.count(1)
# By the ids of its code and its instructions. The code is kept, so that no other gets its id.
_known: dict[tuple[int, ...], tuple[int, list[CodeType]]] = {}
_told = _channel.opened
# The keys of the traced coroutines that each task has suspended in its latest step.
_suspended: weakref.WeakKeyDictionary[Any, list[int]] = weakref.WeakKeyDictionary()


def note_after_step(task: Any, key: int) -> None:
    """A task's chain can be followed only once its step is over, and before its next begins."""
    keys = _suspended.setdefault(task, [])
    if not keys:
        task.get_loop().call_soon(_note_suspended, task)
    keys.append(key)


def _note_suspended(task: Any) -> None:
    keys = _suspended.pop(task, [])
    if _channel.active:
        chain = number_of_chain(task.get_coro())
        _channel.push(f'["w",0,0,{monotonic_ns()},null,null,[{chain},{keys}]]')


def number_of_chain(coroutine: object) -> int:
    """For a coroutine that is suspended. It is 0 if that has no frames."""
    global _told
    if _told is not _channel.opened or len(_known) >= _MOST_CHAINS:
        _told = _channel.opened
        _known.clear()
    frames = _frames(coroutine)
    key = (*[id(frame.f_code) for frame in frames], *[frame.f_lasti for frame in frames])
    known = _known.get(key)
    if known is None:
        if not frames:
            return 0
        known = _known[key] = next(_numbers), [frame.f_code for frame in frames]
        chain = ",".join(_describe(frame) for frame in frames if not _is_ours(frame))
        for link in _told:
            link.records.append(f'["W",0,0,{monotonic_ns()},null,null,[{known[0]},[{chain}]]]')
    return known[0]


def _frames(awaited: Any) -> list[FrameType]:
    frames = []
    for _ in range(_MOST_FRAMES):
        names = _ATTRIBUTES.get(type(awaited))
        if names is None:
            if type(awaited).__name__ not in _WRAPPERS:
                break
            awaited = next(iter(gc.get_referents(awaited)), None)
            continue
        frame, awaited = getattr(awaited, names[0]), getattr(awaited, names[1])
        if frame is None:
            break
        frames.append(frame)
        if awaited is None and _is_ours(frame):
            # The wrapper of a traced coroutine steps it by hand.
            awaited = frame.f_locals.get("inner")
    return frames


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_OWN_FOLDER)


def _describe(frame: FrameType) -> str:
    code = frame.f_code
    name = getattr(code, "co_qualname", code.co_name)
    return f"[{quote(name)},{quote(code.co_filename)},{frame.f_lineno or 0}]"
