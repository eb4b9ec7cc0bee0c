"""Puts off the work of our signal handlers until the main thread holds none of our locks."""

from __future__ import annotations

import signal
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ._binary import SamplerError, log

#: Whoever releases a lock calls `catch_up` if this holds anything.
pending: list[Callable[[], object]] = []

_locks: list[weakref.ref[Any]] = []


def new_lock() -> threading.RLock:
    """A lock that no handler's work will interrupt."""
    lock = threading.RLock()
    _locks.append(weakref.ref(lock, _locks.remove))
    return lock


def is_held(lock: Any) -> bool:
    """Whether this very thread holds the lock, as when a handler or finalizer has cut in."""
    return bool(lock._is_owned())


def when_safe(action: Callable[[], object]) -> None:
    """Runs `action` in the main thread: now, or else as soon as that has released our locks."""
    pending.append(action)
    catch_up()


def catch_up() -> None:
    if threading.get_ident() != threading.main_thread().ident:
        return
    locks = [reference() for reference in _locks[:]]
    if not any(lock and is_held(lock) for lock in locks):
        while pending:
            pending.pop(0)()


def handle(number: int, action: Callable[[], object]) -> None:
    """Has a signal run `action`. A failure is logged, since no caller expects it."""

    def guarded() -> None:
        try:
            action()
        except SamplerError as error:
            log.warning("sampler: %s", error)

    signal.signal(number, lambda *_: when_safe(guarded))
