"""Exact tracing: every call of the functions in chosen files, and of those marked with `trace`."""

from __future__ import annotations

import functools
import types
from typing import Any, Callable, TypeVar

from .._binary import log
from .._wishes import Wishes
from . import calls, monitoring, wrappers
from .calls import Calls, Settings
from .extension import native
from .files import Globs, expand
from .monitoring import Monitoring
from .profile_hook import ProfileHook

Function = TypeVar("Function", bound=Callable[..., Any])


class Tracing:
    """One profiler's tracing. While several are enabled, each gets what any of them asks for."""

    def __init__(
        self,
        trace_files: Globs = None,
        log_args: bool = False,
        log_return: bool = False,
        log_c_calls: bool = False,
    ) -> None:
        globs = expand(trace_files)
        if log_c_calls and not globs:
            log.warning("sampler: log_c_calls does nothing without trace_files")
        flags = bool(log_args), bool(log_return), bool(log_c_calls and globs)
        self.settings = Settings(globs, *flags)

    def enable(self) -> None:
        _wishes.add(self, self.settings)

    def disable(self) -> None:
        _wishes.remove(self)

    def finish(self) -> None:
        """Calls are reported as they happen, so nothing is left to send."""


def trace(function: Function) -> Function:
    """Records every call of a function, method, generator or coroutine while a profiler runs."""
    given: Any = function
    if isinstance(given, (staticmethod, classmethod)):
        given = type(given)(trace(given.__func__))
    elif isinstance(given, type) or not callable(given):
        raise TypeError(f"trace takes a function, not {given!r}: put it directly above a def")
    elif not (monitoring.IS_AVAILABLE and _has_own_code(given)):
        given = wrappers.wrap(given)
    elif id(given.__code__) not in calls.chosen:
        calls.chosen[id(given.__code__)] = given.__code__
        _wishes.apply()
    traced: Function = given
    return traced


def _has_own_code(function: object) -> bool:
    # Another decorator's wrapper shares its code with all else that the decorator is on.
    return isinstance(function, types.FunctionType) and not hasattr(function, "__wrapped__")


class _Tracer:
    """The calls of one set of settings, and the hook that hears of them."""

    def __init__(self, settings: Settings) -> None:
        self._calls = Calls(settings)
        self._hook = (Monitoring if monitoring.IS_AVAILABLE else ProfileHook)(self._calls)
        self._calls.is_hooked = self._hook.covers_this_thread
        self._calls.plan_for_code = self._hook.plan
        self._has_tried_hook = False
        self._said: set[str] = set()

    def start(self) -> None:
        """Also takes in functions that were marked since it started."""
        global _planned_for
        calls.active = self._calls
        if _planned_for != (self, len(calls.chosen)):
            _planned_for = self, len(calls.chosen)
            native.forget_plans()
        native.forget_threads()
        if self._has_tried_hook:
            self._hook.refresh()
        elif self._calls.settings.globs or calls.chosen:
            self._has_tried_hook = True
            self._warn("calls are not traced", self._hook.install())

    def stop(self) -> None:
        calls.active = None
        self._has_tried_hook = False
        self._warn("some calls were not traced", self._hook.remove())
        self._calls.close_all()

    def _warn(self, effect: str, cause: str | None) -> None:
        if cause and cause not in self._said:
            self._said.add(cause)
            log.warning("sampler: %s: %s", effect, cause)


_tracer_for = functools.lru_cache(maxsize=4)(_Tracer)
_running: _Tracer | None = None
# What the extension's plans rest on.
_planned_for: object = None


def _apply(wanted: list[Settings]) -> None:
    global _running
    tracer = _tracer_for(functools.reduce(Settings.joined, wanted)) if wanted else None
    if _running is not None and _running is not tracer:
        _running.stop()
    _running = tracer
    if tracer is not None:
        tracer.start()


_wishes = Wishes(_apply)
