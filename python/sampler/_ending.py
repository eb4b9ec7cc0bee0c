"""Finishes what is under way when the process exits, or gets SIGTERM."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from . import _signals

#: Whether the last chance to write a profile has passed.
is_over = False

_finishers: list[Callable[[], None]] = []
_watchers: set[object] = set()
_is_registered = False


def add(finish: Callable[[], None]) -> None:
    """Has `finish` called at the end. It must not raise."""
    global _is_registered
    _finishers.append(finish)
    # A child of `multiprocessing` may leave by `os._exit`, after only these finalizers. It drops
    # those from before its start.
    util = sys.modules.get("multiprocessing.util")
    if util and not _is_registered:
        _is_registered = True
        _add_finalizer(util)
        util.register_after_fork(util, _add_finalizer)


def _add_finalizer(util: Any) -> None:
    def finish_in_child() -> None:
        if util.process.parent_process() is not None:
            _finish_all()

    util.Finalize(None, finish_in_child, exitpriority=-1000)


def remove(finish: Callable[[], None]) -> None:
    with contextlib.suppress(ValueError):
        _finishers.remove(finish)


def watch_sigterm(watcher: object) -> None:
    """Takes SIGTERM if nobody has it. Only the main thread can."""
    _watchers.add(watcher)
    _swap_handler(signal.SIG_DFL, _on_sigterm)


def unwatch_sigterm(watcher: object) -> None:
    _watchers.discard(watcher)
    if not _watchers:
        _swap_handler(_on_sigterm, signal.SIG_DFL)


def _swap_handler(old: Any, new: Any) -> None:
    if signal.getsignal(signal.SIGTERM) is old:
        with contextlib.suppress(ValueError):
            signal.signal(signal.SIGTERM, new)


def _on_sigterm(number: int, frame: object) -> None:
    # A handler that replaced this one may call it in turn, and does not expect to die of that.
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        _signals.when_safe(_finish_and_die)


def _finish_and_die() -> None:
    try:
        _finish_all()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)


def _finish_all() -> None:
    global is_over
    is_over = True
    while _finishers:
        _finishers.pop()()


def after_fork() -> None:
    """Drops the parent's duties."""
    global _is_registered
    _is_registered = False
    _finishers.clear()
    _watchers.clear()
    _signals.pending.clear()
    _swap_handler(_on_sigterm, signal.SIG_DFL)


# Registered this early, it runs after the program's own exit functions.
atexit.register(_finish_all)
