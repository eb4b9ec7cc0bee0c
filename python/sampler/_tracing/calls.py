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
from .files import Files

# A program may compile code without end, and a name keeps its code alive.
_MOST_NAMES = 50_000

#: The code of the functions that `trace` left unwrapped, by id. Code is slow to hash.
chosen: dict[int, CodeType] = {}
#: Where calls go now.
active: Calls | None = None

# The name and track of each open call, by thread.
_open: dict[int, list[tuple[str, str]]] = {}
os.register_at_fork(after_in_child=_open.clear)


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
        track = _channel.track()
        stack = _open.get(thread)
        if stack is None:
            stack = _open[thread] = []
        stack.append((name, track))
        rest = f"null,{key}" if key else args or "null"
        _channel.push(f'["{kind}",{track},{monotonic_ns()},{name},{rest}]')

    def end(self, name: str, args: str | None, key: int = 0) -> None:
        """A call that began before the region is left out.

        A coroutine that is suspended by an await has a `key`, which no other has meanwhile.
        """
        now = monotonic_ns()
        thread = get_ident()
        stack = _open.get(thread)
        if not stack or thread in describing:
            return
        try:
            # It is the last one, unless greenlets take turns on this thread.
            index = -1
            while stack[index][0] != name:
                index -= 1
            _, track = stack.pop(index)
        except IndexError:
            return
        if key:
            task = _channel.current_task()
            task_track = _channel.task_track(task) or track
            _channel.push(f'["A",{track},{now},{name},null,[{key},{task_track}]]')
            if task is not None:
                note_after_step(task, key)
        else:
            _channel.push(f'["R",{track},{now},{name},{args or "null"}]')
        if _channel.in_child and not stack:
            _channel.flush()

    def close_all(self) -> None:
        """Ends the calls that outlast the region, which would else be the next one's callers."""
        while _open:
            for name, track in _open.popitem()[1][::-1]:
                for link in _channel.opened:
                    link.records.append(f'["R",{track},{monotonic_ns()},{name}]')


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
