"""Leaves a thread's samples out for a while."""

from __future__ import annotations

import threading
from time import monotonic_ns
from typing import Any, overload

from . import _channel
from ._link import Link
from ._wrap import Function, wrap

# For each thread that is left out, its kernel id and how deep it is. A run that starts must know.
_muted: dict[int, tuple[int, int]] = {}


class NoProfile:
    """A context manager and a decorator."""

    def __enter__(self) -> None:
        _mute()

    def __exit__(self, *exception: object) -> None:
        _unmute(threading.get_ident(), False)

    def __call__(self, function: Function) -> Function:
        return wrap(function, _mute, _unmute, across_awaits=False)


@overload
def noprofile() -> NoProfile: ...
@overload
def noprofile(function: Function, /) -> Function: ...
def noprofile(function: Any = None, /) -> Any:
    """Leaves out this thread's samples, in a `with` block or a decorated function."""
    return NoProfile() if function is None else NoProfile()(function)


def _mute() -> int:
    thread = threading.get_ident()
    tid, depth = _muted.get(thread) or (threading.get_native_id(), 0)
    _muted[thread] = tid, depth + 1
    if depth == 0:
        _send("(", tid, _channel.opened)
    return thread


def _unmute(thread: int, failed: bool) -> None:
    tid, depth = _muted.get(thread, (0, 0))
    if depth > 1:
        _muted[thread] = tid, depth - 1
    elif depth == 1:
        del _muted[thread]
        _send(")", tid, _channel.opened)


def _send(kind: str, tid: int, links: tuple[Link, ...]) -> None:
    now = monotonic_ns()
    _channel.push_change(links, f'["{kind}",{tid},0,{now}]', now)


def announce(link: Link) -> None:
    """Tells a new run of the threads that are left out already."""
    for thread, (tid, _) in list(_muted.items()):
        _send("(", tid, (link,))
        if thread not in _muted:
            _send(")", tid, (link,))


def after_fork() -> None:
    """Only this thread is left, and it has a new id."""
    _, depth = _muted.get(threading.get_ident(), (0, 0))
    _muted.clear()
    if depth:
        _muted[threading.get_ident()] = threading.get_native_id(), depth
