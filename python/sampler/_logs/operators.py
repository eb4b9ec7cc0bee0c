"""`log_torch`: PyTorch's own profiler runs for each region, and its events become slices."""

from __future__ import annotations

import importlib
import os
import sys
import time
from typing import Any

from .. import _channel
from .._binary import log
from .._values import quote

# PyTorch's profiler sets a flag to True or False as it starts and stops, and a second one silently
# displaces the first. We leave this other true value there, to tell whether ours still runs.
_OURS = 1
_LOG_LEVEL, _SILENT = "KINETO_LOG_LEVEL", "6"


def load_torch() -> bool:
    """Imports PyTorch, which takes seconds that should not be in the profile."""
    try:
        importlib.import_module("torch.autograd.profiler")
    except Exception as error:
        log.warning("sampler: log_torch is off, since PyTorch cannot be imported: %s", error)
        return False
    return True


class Operators:
    def __init__(self) -> None:
        self._profile: Any = None
        self._has_run = False
        self._forked_ns = 0
        self._said: set[str] = set()
        os.register_at_fork(after_in_child=self._after_fork)

    def set(self, wishes: list[bool]) -> None:
        try:
            if wishes and self._profile is None:
                self._start(sys.modules["torch"])
            elif self._profile is not None and not wishes:
                self._stop(sys.modules["torch"])
        except (RuntimeError, AttributeError, TypeError) as error:
            self._warn(f"PyTorch's profiler failed: {error}")

    def _start(self, torch: Any) -> None:
        profiler = torch.autograd.profiler
        if torch.autograd._profiler_enabled() or profiler._is_profiler_enabled:
            self._warn("PyTorch's profiler is busy; use one of the two at a time")
            return
        config = torch._C._profiler._ExperimentalConfig(profile_all_threads=True)
        profile = profiler.profile(experimental_config=config)
        # Kineto reads this once, and would else print two lines for each region.
        is_silenced = not self._has_run and _LOG_LEVEL not in os.environ
        if is_silenced:
            os.environ[_LOG_LEVEL] = _SILENT
        try:
            profile.__enter__()
        finally:
            if is_silenced:
                del os.environ[_LOG_LEVEL]
        profiler._is_profiler_enabled = _OURS
        self._profile, self._has_run = profile, True

    def _stop(self, torch: Any) -> None:
        profile, self._profile = self._profile, None
        if type(torch.autograd.profiler._is_profiler_enabled) is not type(_OURS):
            self._warn("the program started PyTorch's profiler; use one of the two at a time")
            return
        profile.__exit__(None, None, None)
        offset = _wall_clock_offset()
        for event in profile.kineto_results.events():
            if event.start_ns() < self._forked_ns:
                continue  # A forked child has a copy of its parent's events.
            # For an event on the CPU, the resource is the kernel's id of the thread.
            start = f'["X",{event.device_resource_id()},0,{event.start_ns() - offset}'
            record = f'{start},{quote(event.name())},null,["torch",{max(event.duration_ns(), 0)}]]'
            # The run's region may have ended just now.
            for link in _channel.opened:
                link.records.append(record)
                if len(link.records) >= link.batch:
                    link.flush()
        _channel.flush()

    def _after_fork(self) -> None:
        self._forked_ns = time.time_ns()

    def _warn(self, cause: str) -> None:
        if cause not in self._said:
            self._said.add(cause)
            log.warning("sampler: log_torch has missed operators: %s", cause)


def _wall_clock_offset() -> int:
    """How far PyTorch's clock is ahead of ours, from the least interrupted of a few readings."""
    readings = []
    for _ in range(5):
        before, wall, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        readings.append((after - before, wall - (before + after) // 2))
    return min(readings)[1]
