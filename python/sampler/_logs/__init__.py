"""The timeline's optional sources: collections, prints, audit events, tasks and operators."""

from __future__ import annotations

from typing import Any

from .. import _channel
from .._wishes import Wishes
from .audit import Audit, Patterns, audit_patterns
from .collector import Collections
from .operators import Operators, load_torch
from .prints import Prints


def _set_task_tracks(wishes: list[bool]) -> None:
    _channel.task_tracks = bool(wishes)


_operators = Operators()
_torch = Wishes(_operators.set)
_gc = Wishes(Collections().set)
_print = Wishes(Prints().set)
_async = Wishes(_set_task_tracks)
_audit = Wishes(Audit().set)


class Logs:
    """One profiler's sources. While several are enabled, each gets what any of them asks for."""

    def __init__(
        self,
        log_gc: bool = False,
        log_print: bool = False,
        log_audit: Patterns = False,
        log_async: bool = False,
        log_torch: bool = False,
    ) -> None:
        patterns = audit_patterns(log_audit)
        self._has_torch = bool(log_torch) and load_torch()
        # The audit hook comes on last and goes off first, so it does not hear the others do so.
        wanted: list[tuple[Wishes[Any], object]] = [
            (_torch, self._has_torch),
            (_gc, log_gc),
            (_print, log_print),
            (_async, log_async),
            (_audit, patterns),
        ]
        self._wanted = [(source, wish) for source, wish in wanted if wish]

    def enable(self) -> None:
        for source, wish in self._wanted:
            source.add(self, wish)

    def disable(self) -> None:
        for source, _ in reversed(self._wanted):
            source.remove(self)

    def finish(self) -> None:
        """Sends what PyTorch has kept so far."""
        if self._has_torch:
            with _torch.lock:
                _operators.set([])
                _torch.apply()
