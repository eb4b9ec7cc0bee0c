"""Lets the profilers of a process share hooks, of which the interpreter has one set."""

from __future__ import annotations

import os
import threading
from typing import Callable, Generic, TypeVar

Wish = TypeVar("Wish")


class Wishes(Generic[Wish]):
    """Keeps what each owner wants, and calls `apply` with all of it after a change."""

    _is_applying: bool

    def __init__(self, apply: Callable[[list[Wish]], None]) -> None:
        self._apply = apply
        self._by_owner: dict[object, Wish] = {}
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def add(self, owner: object, wish: Wish) -> None:
        self._by_owner[owner] = wish
        self.apply()

    def remove(self, owner: object) -> None:
        self._by_owner.pop(owner, None)
        self.apply()

    def apply(self) -> None:
        with self.lock:
            self._is_stale = True
            # A signal handler that starts or stops a profiler must not apply half-way through.
            while self._is_stale and not self._is_applying:
                try:
                    self._is_applying, self._is_stale = True, False
                    self._apply(list(self._by_owner.values()))
                finally:
                    self._is_applying = False

    def _reset(self) -> None:
        self.lock = threading.RLock()
        self._is_applying = False
        self._is_stale = False
