"""Entering and leaving a profiler's regions, from any thread, signal handler or finalizer."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass

from . import _signals
from ._binary import log
from ._run import Run
from ._session import Session

#: The condition of all profilers.
shared_condition: Callable[[], object] | None = None


@dataclass(eq=False)
class _Start:
    """A `start` that has had no `stop`. It has a run if it is profiled."""

    thread: int
    run: Run | None


class Regions:
    def __init__(self, session: Session, condition: Callable[[], object] | None) -> None:
        self._session = session
        self._condition = condition
        self._has_warned = False
        self._started: list[_Start] = []

    @property
    def depth(self) -> int:
        run = self._session.run
        return run.depth if run else 0

    def enter(self, lasts: bool = True, is_counted: bool = True) -> Run | None:
        """Gives the run for `leave`, or `None` if this region is not profiled."""
        session = self._session
        if (self._condition or shared_condition) and not self._is_wanted():
            return None
        # A plugin, finalizer or signal handler has cut in on this profiler's own work.
        if _signals.is_held(session.lock):
            return None
        try:
            with session.lock:
                run = session.run or session.begin(lasts)
                if run is not None:
                    run.enter(is_counted)
                return run
        finally:
            if _signals.pending:
                _signals.catch_up()

    def leave(self, run: Run | None, failed: bool, saves: bool = False) -> None:
        """With `failed`, the user's exception is on its way, and no error may replace it."""
        session = self._session
        if run is None or run is not session.run:
            return
        try:
            with session.lock:
                if run is not session.run:
                    return
                run.leave()
                if run.depth:
                    return
                if not run.lasts or run.link.failure:
                    session.finish()
                elif saves and run.outputs:
                    session.snapshot(run, run.outputs)
                else:
                    return
                session.report(may_raise=not failed)
        finally:
            if _signals.pending:
                _signals.catch_up()

    def start(self, is_counted: bool = True) -> None:
        run = self.enter(lasts=False, is_counted=is_counted)
        self._started.append(_Start(threading.get_ident(), run))

    def stop(self, failed: bool) -> None:
        """Ends this thread's latest `start`, or if it has none, the latest of any."""
        started, thread = self._started[:], threading.get_ident()
        candidates = [start for start in started if start.thread == thread] or started
        if not candidates:
            return
        latest = candidates[-1]
        try:
            self._started.remove(latest)
        except ValueError:
            return  # Another thread has just ended it.
        if latest.run is not None and _signals.is_held(self._session.lock):
            _signals.when_safe(lambda: self.leave(latest.run, True, saves=True))
        else:
            self.leave(latest.run, failed, saves=True)

    def forget_starts(self) -> None:
        self._started.clear()

    def _is_wanted(self) -> bool:
        try:
            return all(test() for test in (shared_condition, self._condition) if test)
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning("sampler: not profiling, as the condition raised %r", error)
            return False
