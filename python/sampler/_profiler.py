"""`Profiler`, and the ways to mark a region with it."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType
from typing import Any, TypeVar, cast, overload

from . import _definitions, _ending, _options, _regions, _session, _signals
from ._hooks import Hooks
from ._options import as_options, seconds, several
from ._plugins import Plugin, Plugins
from ._profile import AnyPath, Profile
from ._wrap import Function, wrap

Result = TypeVar("Result")


class Profiler:
    """Samples this process, its threads and its children, inside regions.

    A region is a `with` block, the time from `start` to `stop`, or a call of a function that the
    profiler decorates. docs/python.md describes the arguments. A bad one raises here.
    """

    def __init__(
        self,
        *,
        event: str | Iterable[str] | None = None,
        interval: float | str | None = None,
        frequency: float | None = None,
        mode: str | None = None,
        stall: float | str | None = None,
        max_overhead: int | None = None,
        max_depth: int | None = None,
        backend: str | None = None,
        frames: str | None = None,
        tags: str | Iterable[str] | Mapping[str, object] | None = None,
        include_files: AnyPath | Iterable[AnyPath] | None = None,
        exclude_files: AnyPath | Iterable[AnyPath] | None = None,
        focus: str | None = None,
        ignore: str | None = None,
        where: str | Iterable[str] | Mapping[str, object] | None = None,
        by: str | Iterable[str] | None = None,
        own: AnyPath | Iterable[AnyPath] | None = None,
        no_source: bool = False,
        show: str | None = None,
        output: AnyPath | Iterable[AnyPath] | None = None,
        pid_suffix: bool = False,
        max_duration: float | None = None,
        start_timeout: float = 60,
        finish_timeout: float = 60,
        stop_at_error: bool = False,
        record_env: str | Iterable[str] | None = None,
        keep_arguments: bool = False,
        condition: Callable[[], object] | None = None,
        trace_files: AnyPath | Iterable[AnyPath] | None = None,
        log_args: bool = False,
        log_return: bool = False,
        log_c_calls: bool = False,
        min_duration: float | str | None = None,
        log_gc: bool = False,
        log_print: bool = False,
        log_audit: bool | str | Iterable[str] | None = None,
        log_async: bool = False,
        log_torch: bool = False,
        max_markers: int = 1_000_000,
        plugins: Iterable[Plugin | str] | None = None,
    ) -> None:
        _check_condition(condition)
        settings = _session.Settings(
            recording=as_options(event=event, interval=interval, frequency=frequency, mode=mode)
            + as_options(stall=stall, max_depth=max_depth, tag=tags, record_env=record_env)
            + as_options(duration=max_duration, max_markers=max_markers, max_overhead=max_overhead)
            + as_options(min_duration=min_duration or None, backend=backend)
            + (["--keep-arguments"] if keep_arguments else []),
            view=as_options(frames=frames, focus=focus, ignore=ignore, where=where, by=by)
            + as_options(include_files=include_files, exclude_files=exclude_files, own=own)
            + as_options(show=show)
            + (["--no-source"] if no_source else []),
            outputs=_options.output_paths(output),
            pid_suffix=pid_suffix,
            start_timeout=seconds("start_timeout", start_timeout),
            finish_timeout=seconds("finish_timeout", finish_timeout),
            stop_at_error=stop_at_error,
            hooks=Hooks(
                dict(
                    trace_files=_options.plain(trace_files),
                    log_args=log_args,
                    log_return=log_return,
                    log_c_calls=log_c_calls,
                ),
                dict(
                    log_gc=log_gc,
                    log_print=log_print,
                    log_audit=_options.plain(log_audit),
                    log_async=log_async,
                    log_torch=log_torch,
                ),
            ),
            plugins=Plugins(several("plugins", plugins)),
        )
        _options.check(settings.recording + settings.view, settings.outputs, settings.start_timeout)
        self._session = _session.Session(self, settings)
        self._regions = _regions.Regions(self._session, condition)
        settings.plugins.initialize()
        self._session.report()

    @staticmethod
    def condition(condition: Callable[[], object] | None) -> None:
        """Sets a condition for all profilers, beside their own. `None` removes it."""
        _check_condition(condition)
        _regions.shared_condition = condition

    @property
    def run_id(self) -> int | None:
        """The id of the latest run."""
        return self._session.run_id

    @property
    def result(self) -> Profile | None:
        """The latest run's profile, if there is one yet. For a decorator: all calls so far."""
        with self._locked() as session:
            if session.run and session.run.lasts:
                session.prints_summary = False
                if session.run.has_news:
                    session.snapshot(session.run, [])
            return session.result

    def start(self) -> int:
        """Begins a region, once samples are flowing. Returns how many are now open."""
        self._regions.start()
        return self._regions.depth

    def stop(self) -> int:
        """Ends the latest `start`, and with the last one the run. Returns how many stay open."""
        self._regions.stop(failed=False)
        return self._regions.depth

    def __enter__(self) -> Profiler:
        self._regions.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._regions.stop(failed=kind is not None)

    def __call__(self, function: Function) -> Function:
        """Makes each call a region of one run, written at exit, at `close` or after a cell."""
        wrapper = wrap(function, self._regions.enter, self._regions.leave)
        getattr(wrapper, "__func__", wrapper).profiler = self  # type: ignore[union-attr]
        _definitions.define(function, self._session)
        if self._session.settings.outputs:
            # The first call may be in another thread, which cannot set a handler.
            _ending.watch_sigterm(self._session)
        else:
            self._session.prints_summary = True
        return wrapper

    def run(self, code: str | CodeType) -> Profiler:
        """Runs a statement in `__main__`, as a region."""
        names = vars(sys.modules["__main__"])
        return self.runctx(code, names, names)

    def runctx(
        self,
        code: str | CodeType,
        globals: dict[str, Any] | None,
        locals: Mapping[str, Any] | None = None,
    ) -> Profiler:
        """Runs a statement with these variables, as a region."""
        if not isinstance(code, CodeType):
            code = compile(code, "<string>", "exec", dont_inherit=True)
        with self:
            exec(code, {} if globals is None else globals, locals)
        return self

    def runcall(self, function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
        """Calls a function, as a region."""
        with self:
            return function(*args, **kwargs)

    def save(self, path: AnyPath | None = None) -> None:
        """Writes all that there is so far: to `path`, or else to the outputs."""
        with self._locked() as session:
            paths = session.outputs() if path is None else [os.path.abspath(path)]
            if not paths:
                raise ValueError("give a path, since the profiler has no output")
            session.save(paths)

    def close(self) -> None:
        """Ends the run now, with all its regions, and writes the outputs."""
        with self._locked() as session:
            self._regions.forget_starts()
            session.finish()

    def install(self) -> None:
        """From now on SIGUSR1 starts, and SIGUSR2 stops and saves. Call it in the main thread."""

        def start() -> None:
            if not self._regions.depth:
                # The time between two signals is no piece of work, so costs are not divided by it.
                self._regions.start(is_counted=False)

        def stop() -> None:
            was_running = self._session.run is not None
            self.close()
            if was_running and self._session.result and not self._session.settings.outputs:
                for path in _options.default_outputs():
                    self.save(path)

        self._session.fallback_outputs = _options.default_outputs
        _signals.handle(signal.SIGUSR1, start)
        _signals.handle(signal.SIGUSR2, stop)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[_session.Session]:
        try:
            with self._session.lock:
                yield self._session
                self._session.report()
        finally:
            _signals.catch_up()


def _check_condition(condition: object) -> None:
    if condition is not None and not callable(condition):
        raise TypeError(f"condition must be callable, not {type(condition).__name__}")


@overload
def profile(function: Function, /) -> Function: ...
@overload
def profile(**arguments: Any) -> Profiler: ...
def profile(function: Any = None, /, **arguments: Any) -> Any:
    """A decorator: bare, or with the arguments of `Profiler`, which `function.profiler` holds."""
    profiler = Profiler(**arguments)
    return profiler if function is None else profiler(function)


def current() -> Profiler | None:
    """The profiler that is inside a region. Of several, it is the one that entered last."""
    session = _session.innermost()
    return cast(Profiler, session.owner) if session else None
