"""`log_gc`: a slice for each garbage collection."""

from __future__ import annotations

import gc
from time import monotonic_ns

from .. import _channel


class Collections:
    def __init__(self) -> None:
        self._start_ns: int | None = None

    def set(self, wishes: list[bool]) -> None:
        is_on = self._hear in gc.callbacks
        if wishes and not is_on:
            self._start_ns = None
            gc.callbacks.append(self._hear)
        elif is_on and not wishes:
            gc.callbacks.remove(self._hear)

    def _hear(self, phase: str, info: dict[str, int]) -> None:
        now = monotonic_ns()
        start, self._start_ns = self._start_ns, now if phase == "start" else None
        if phase == "stop" and start is not None:
            _channel.emit("X", "garbage collection", info, ["gc", now - start], start)
