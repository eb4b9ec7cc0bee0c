"""Turns the beginnings and ends of traced calls into records, whoever hears of them."""

from __future__ import annotations

import os
from inspect import CO_VARARGS, CO_VARKEYWORDS
from threading import get_ident
from time import monotonic_ns
from types import BuiltinFunctionType, CodeType, FrameType, MethodDescriptorType, ModuleType
from typing import Any, Callable, NamedTuple

from .. import _channel
from .._awaits import note_after_step
from .._reprs import describing, short_repr
from .._values import encode_object, quote
from .extension import IGNORE, PASS_ON, native
from .files import Files

# A program may compile code without end, and a name keeps its code alive.
_MOST_NAMES = 50_000

#: The code of the functions that `trace` left unwrapped, by id. Code is slow to hash.
chosen: dict[int, CodeType] = {}
#: Where calls go now.
active: Calls | None = None

# In a child process, the number of open calls by thread. The extension counts those that it takes.
_depths: dict[int, int] = {}
os.register_at_fork(after_in_child=_depths.clear)


class Settings(NamedTuple):
    globs: frozenset[str]
    log_args: bool
    log_return: bool
    log_c_calls: bool

    def joined(self, other: Settings) -> Settings:
        return Settings(
            self.globs | other.globs,
            self.log_args or other.log_args,
            self.log_return or other.log_return,
            self.log_c_calls or other.log_c_calls,
        )


class Calls:
    """Names and `args` here are JSON text."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.files = Files(settings.globs)
        #: Whether a hook hears of the calls on this thread, so that wrappers need not report them.
        self.is_hooked: Callable[[], bool] = lambda: False
        #: The hook's answer to `_plan`.
        self.plan_for_code: Callable[[CodeType], str | None] = lambda _: None
        self.logs_values = settings.log_args or settings.log_return
        #: Whether any call may be open.
        self.has_reported = False
        self._names: dict[int, tuple[str, CodeType]] = {}

    def name_of(self, code: CodeType) -> str | None:
        """The name of code that a hook is to report."""
        key = id(code)
        if known := self._names.get(key):
            return known[0]
        if not (self.files[code.co_filename] or key in chosen):
            return None
        if len(self._names) >= _MOST_NAMES:
            self._names.clear()
        name = code_name(code)
        self._names[key] = name, code
        return name

    def begin(self, kind: str, name: str, args: str | None, key: int = 0) -> None:
        """`kind` is "C" for a call, and "c" where a generator or coroutine resumes.

        `key` is that which `end` had when the coroutine was suspended.
        """
        thread = get_ident()
        if active is not self or not _channel.active or thread in describing:
            return
        if _channel.in_child:
            _depths[thread] = _depths.get(thread, 0) + 1
        self.has_reported = True
        rest = f"null,{key}" if key else args or "null"
        native.send()
        _channel.push(f'["{kind}",{_channel.track()},{monotonic_ns()},{name},{rest}]')

    def end(self, name: str, args: str | None, key: int = 0) -> None:
        """The recorder leaves out a call that began before the region.

        A coroutine that is suspended by an await has a `key`, which no other has meanwhile.
        """
        now = monotonic_ns()
        thread = get_ident()
        if active is not self or not _channel.active or thread in describing:
            return
        track = _channel.thread_track()
        native.send()
        if key:
            task = _channel.current_task()
            task_track = _channel.task_track(task) or track
            _channel.push(f'["A",{track},{now},{name},null,[{key},{task_track}]]')
            if task is not None:
                note_after_step(task, key)
        else:
            _channel.push(f'["R",{track},{now},{name},{args or "null"}]')
        if _channel.in_child:
            if (depth := _depths.pop(thread, 0)) > 1:
                _depths[thread] = depth - 1
            else:
                _channel.flush()

    def close_all(self) -> None:
        """Ends the calls that outlast the region, which would else be the next one's callers."""
        if self.has_reported:
            self.has_reported = False
            _depths.clear()
            native.send()
            native.forget_threads()
            for link in _channel.opened:
                link.records.append(f'["Z",0,0,{monotonic_ns()}]')


def _route() -> None:
    native.route(_channel.in_child, *[link.records.append for link in _channel.links])


def _plan(subject: Any) -> str | None:
    """A name, `IGNORE` or `PASS_ON`, which the extension keeps. `None` passes on one event."""
    if active is None:
        return None
    name: str | None = (
        active.plan_for_code(subject) if type(subject) is CodeType else subject.plan(active)
    )
    return PASS_ON if name not in (None, IGNORE) and active.logs_values else name


def _thread_id() -> int:
    """0 has the extension pass this thread's events on."""
    if active is None or _channel.task_tracks:
        return 0
    active.has_reported = True
    return int(_channel.thread_track().partition(",")[0])


def _flush() -> None:
    _depths.pop(get_ident(), None)
    for link in _channel.links:
        # Unlike `flush`, this waits for a thread that is sending, so batches cannot pile up.
        link.drain()
    _channel.flush()


native.connect(_plan, _thread_id, _flush, describing, lambda: get_ident() in describing)
_channel.on_new_links = _route


def code_name(code: CodeType) -> str:
    # Before 3.11 the samples have no qualified names either, and the two must agree.
    name = getattr(code, "co_qualname", code.co_name)
    return quote(f"{name}\0{code.co_filename}\0{code.co_firstlineno}")


def c_name(callee: Any) -> str | None:
    """The name of a function or method in C, which is what cProfile counts as one."""
    kind = type(callee)
    if kind is MethodDescriptorType:
        return quote(callee.__qualname__)
    if not issubclass(kind, BuiltinFunctionType):
        return None
    owner, name = callee.__self__, callee.__name__
    if owner is None or issubclass(type(owner), ModuleType):
        module = callee.__module__
        return quote(f"{module}.{name}" if module and module != "builtins" else name)
    # The interpreter reports a method as bound or not as it suits it, so both get one name.
    for base in type(owner).__mro__:
        if type(method := vars(base).get(name)) is MethodDescriptorType:
            return quote(method.__qualname__)
    return quote(callee.__qualname__)


def arguments(frame: FrameType) -> str | None:
    code = frame.f_code
    starred = bool(code.co_flags & CO_VARARGS) + bool(code.co_flags & CO_VARKEYWORDS)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
    if not names:
        return None
    values = frame.f_locals
    # ".0" is the iterator that a comprehension is handed.
    named = (name for name in names if name in values and name != ".0")
    return encode_object({name: short_repr(values[name]) for name in named})


def result(value: object) -> str:
    return f'{{"return":{quote(short_repr(value))}}}'
