"""The life of a profiler's runs: starting one, its regions, saving it, and what a failure does."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import (
    _channel,
    _children,
    _claims,
    _ending,
    _noprofile,
    _notebook,
    _options,
    _signals,
    _yama,
)
from ._binary import SamplerError, log
from ._hooks import Hooks
from ._plugins import Plugins
from ._profile import Profile
from ._recorder import Recorder
from ._run import Run


@dataclass
class Settings:
    """A profiler's arguments, checked."""

    recording: list[str]
    view: list[str]
    outputs: list[str]
    pid_suffix: bool
    start_timeout: float
    finish_timeout: float
    stop_at_error: bool
    hooks: Hooks
    plugins: Plugins


class Session:
    """Hold `lock` for each method."""

    def __init__(self, owner: object, settings: Settings) -> None:
        self.owner = owner
        self.settings = settings
        self.lock = _signals.new_lock()
        self.run: Run | None = None
        self.run_id: int | None = None
        self.result: Profile | None = None
        #: Whether the end of the process prints the top functions.
        self.prints_summary = False
        #: Gives the files to write after a sudden end, if the profiler has no output.
        self.fallback_outputs: Callable[[], list[str]] = list
        #: Shared with the plugins, so that failures keep their order.
        self._failures = settings.plugins.failures
        self._start_failure: SamplerError | None = None
        self._is_parents = False
        self._claimed: list[str] = []
        _sessions.append(weakref.ref(self, _sessions.remove))

    def outputs(self) -> list[str]:
        """The files of the latest run."""
        return self._claimed or self._wanted_outputs()

    def _wanted_outputs(self) -> list[str]:
        paths, has_pid = self.settings.outputs, self.settings.pid_suffix
        return [_options.with_suffix(path, os.getpid()) for path in paths] if has_pid else paths

    def begin(self, lasts: bool) -> Run | None:
        """Starts a run, unless that cannot or should not be."""
        settings, outputs = self.settings, self._wanted_outputs()
        if self._is_parents or any(map(_children.is_written_by_parent, outputs)):
            return None
        if lasts and (self._start_failure or _ending.is_over):
            # A decorator does not try again at each call.
            if self._start_failure and settings.stop_at_error:
                raise SamplerError(str(self._start_failure))
            return None
        self.result = self.run_id = None
        settings.plugins.initialize()
        settings.plugins.event("pre-start")
        if not (self._failures and settings.stop_at_error):
            with self._noting_failure():
                self.run = self._start_run(outputs, lasts)
        if self.run is None:
            self._start_failure = self._failures[-1]
            settings.plugins.event("post-stop")
            settings.plugins.terminate()
        else:
            self.run_id, self._start_failure = self.run.recorder.run_id, None
            _ending.add(self.finish_and_show)
            if lasts:
                _notebook.after_each_cell(_show_news)
            if outputs or settings.plugins or self.prints_summary:
                _ending.watch_sigterm(self.run)
        self.report()
        return self.run

    def _start_run(self, wanted: list[str], lasts: bool) -> Run:
        settings, claim = self.settings, _claims.Claim(wanted)
        options = settings.recording + settings.view + [f"--claim={path}" for path in claim.locks]
        options += [f"--output={path}" for path in claim.paths or self.fallback_outputs()]
        timeouts = settings.start_timeout, settings.finish_timeout
        try:
            recorder = _yama.start(
                lambda: Recorder(options, *timeouts, locks=[*claim.locks.values()])
            )
        except BaseException:
            claim.release()
            raise
        self._claimed = claim.paths
        return Run(recorder, settings.hooks, wanted, claim, lasts)

    def snapshot(self, run: Run, paths: list[str]) -> None:
        """Updates `result`, and writes it, while the run goes on."""
        was_idle = not run.depth
        if self._fetch(run, "save", paths) and was_idle:
            run.has_news = False

    def save(self, paths: list[str]) -> None:
        if self.run:
            self.snapshot(self.run, paths)
        elif self.result:
            self._write(self.result, paths)
        elif not self._is_parents:
            self._failures.append(SamplerError(f"there is no profile to write to {paths[0]}"))

    def finish(self) -> None:
        """Ends the run, with any regions that are open, and writes the outputs."""
        run, self.run = self.run, None
        if run is None:
            return
        try:
            with self._noting_failure():
                run.leave_all()
            self.settings.plugins.event("post-stop")
            if not self._fetch(run, "stop", run.outputs):
                self._start_failure = self._failures[-1]
        finally:
            run.end()
            self.settings.plugins.terminate()
            _ending.remove(self.finish_and_show)
            _ending.unwatch_sigterm(run)

    def report(self, may_raise: bool = True) -> None:
        """Logs the failures so far, or raises the first."""
        failures, self._failures[:] = self._failures[:], []
        raised = failures.pop(0) if failures and may_raise and self.settings.stop_at_error else None
        for failure in failures:
            log.warning("sampler: %s", failure)
        if raised:
            raise raised

    def _fetch(self, run: Run, request: str, paths: list[str]) -> bool:
        profile = None
        with self._noting_failure():
            run.gather()
        with self._noting_failure():
            profile = self.result = Profile(run.recorder.ask(request), self.settings.view)
        if profile is None:
            return False
        self.settings.plugins.before_saving(profile, run.began_ns)
        self._write(profile, paths)
        return True

    def _write(self, profile: Profile, paths: list[str]) -> None:
        for path in paths:
            with self._noting_failure():
                profile._save(path, self.settings.finish_timeout)

    def finish_and_show(self) -> None:
        """For when nobody will ask for the result. It takes `lock` itself."""
        with self.lock:
            self.finish()
            self._show()
        _signals.catch_up()

    def show_news(self) -> None:
        """Does for a decorator's calls so far what the exit would. It takes `lock` itself."""
        with self.lock:
            run = self.run
            if run and run.lasts and run.has_news and (run.outputs or self.prints_summary):
                self.snapshot(run, run.outputs)
                self._show()
        _signals.catch_up()

    def _show(self) -> None:
        if self.prints_summary and self.result and sys.stderr:
            with self._noting_failure():
                sys.stderr.write(f"{self.result}\n")
        self.report(may_raise=False)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except SamplerError as error:
            self._failures.append(error)
        except OSError as error:
            if error.errno is None:
                raise  # It is a signal handler's, such as the TimeoutError of an alarm.
            self._failures.append(SamplerError(str(error)))

    def _after_fork(self) -> None:
        self.lock = _signals.new_lock()
        run, self.run, self._claimed = self.run, None, []
        if run is not None:
            run.recorder.disown()
            run.claim.disown()
            self._is_parents = not self.settings.pid_suffix


# A `WeakSet` cannot be read while another thread adds to it.
_sessions: list[weakref.ref[Session]] = []


def _all() -> list[Session]:
    return [session for reference in _sessions[:] if (session := reference())]


def innermost() -> Session | None:
    """The session whose region began last, of those that are in one."""
    owners = {run.link: session for session in _all() if (run := session.run)}
    return next((owners[link] for link in _channel.links[::-1] if link in owners), None)


def _show_news() -> None:
    for session in _all():
        session.show_news()


def _after_fork() -> None:
    _ending.after_fork()
    _claims.after_fork()
    for session in _all():
        session._after_fork()
    _noprofile.after_fork()
    _children.after_fork()
    _yama.after_fork()


os.register_at_fork(after_in_child=_after_fork)
