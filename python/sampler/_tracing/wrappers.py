"""Traces a callable by standing in for it, which needs no hook and works on every thread.

A wrapper is the same kind of function as the one that it wraps, since frameworks ask.
"""

from __future__ import annotations

import functools
import inspect
import types
from threading import get_ident
from typing import Any, Callable, Generator

from .._reprs import describing, short_repr
from .._values import encode_object, quote
from .._wrap import Arguments, awaitable_like, stepped_async
from . import calls
from .extension import PASS_ON, native

Function = Callable[..., Any]

_NO_RESULT = object()


def wrap(function: Function) -> Function:
    if hasattr(function, "_sampler_traced"):
        return function
    target = _Target(function)
    if inspect.isasyncgenfunction(function):
        wrapper = stepped_async(
            function, lambda step, arguments: _steps(step, target, arguments, has_result=False)
        )
    elif inspect.iscoroutinefunction(function):
        wrapper = _coroutine(function, target)
    elif inspect.isgeneratorfunction(function):
        wrapper = _generator(function, target)
    else:
        wrapper = _plain(function, target)
    functools.update_wrapper(wrapper, function)
    vars(wrapper)["_sampler_traced"] = True
    return wrapper


class _Target:
    """The function that a wrapper reports."""

    def __init__(self, function: Function) -> None:
        inner = inspect.unwrap(function)
        self._code: types.CodeType | None = getattr(inner, "__code__", None)
        if self._code is None:
            self._name = quote(getattr(inner, "__qualname__", type(inner).__qualname__))
        else:
            self._name = calls.code_name(self._code)
        try:
            self._signature: inspect.Signature | None = inspect.signature(function)
        except (TypeError, ValueError):
            self._signature = None

    def plan(self, active: calls.Calls) -> str:
        """Its name, unless a hook may report it too."""
        return PASS_ON if self._code is not None and active.name_of(self._code) else self._name

    def begin(self, arguments: Arguments | None, key: int = 0) -> calls.Calls | None:
        """Reports a call, or with no arguments a resumption, unless a hook is going to."""
        active = calls.active
        if active is None or get_ident() in describing:
            return None
        if self._code is not None and active.name_of(self._code) and active.is_hooked():
            return None
        logged = self._describe(*arguments) if arguments and active.settings.log_args else None
        active.begin("C" if arguments else "c", self._name, logged, 0 if arguments else key)
        return active

    def end(self, begun: calls.Calls | None, value: object, key: int = 0) -> None:
        if begun is not None and begun is calls.active:
            is_logged = begun.settings.log_return and value is not _NO_RESULT
            begun.end(self._name, calls.result(value) if is_logged else None, key)

    def _describe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        values: Any = {"args": args, "kwargs": kwargs}
        try:
            describing.add(get_ident())
            if self._signature is not None:
                bound = self._signature.bind(*args, **kwargs)
                bound.apply_defaults()
                values = bound.arguments
        except TypeError:
            pass  # The call itself is about to say what is wrong.
        finally:
            describing.discard(get_ident())
        return encode_object({name: short_repr(value) for name, value in values.items()})


def _plain(function: Function, target: _Target) -> Function:
    begin, end = native.begin, native.end

    def traced(*args: Any, **kwargs: Any) -> Any:
        # `**kwargs` copies the dict, even if it is empty.
        if calls.active is None:
            return function(*args, **kwargs) if kwargs else function(*args)
        if begin(target):
            try:
                return function(*args, **kwargs) if kwargs else function(*args)
            finally:
                if not end(target):
                    target.end(calls.active, _NO_RESULT)
        value = _NO_RESULT
        begun = target.begin((args, kwargs))
        try:
            value = function(*args, **kwargs)
            return value
        finally:
            target.end(begun, value)

    return traced


@types.coroutine
def _steps(
    inner: Any, target: _Target, arguments: Arguments | None, has_result: bool = True
) -> Generator[Any, Any, Any]:
    """`yield from inner`, which reports each step."""
    # Values wait in a list, so that this frame does not keep alive what it has passed on.
    step, passing = inner.send, [None]
    is_generator = isinstance(inner, types.GeneratorType) and not inspect.isawaitable(inner)
    key = 0 if is_generator else id(inner)
    while True:
        value, suspended = _NO_RESULT, 0
        begun = calls.active and target.begin(arguments, key)
        arguments = None
        try:
            passing.append(step(passing.pop()))
            suspended = key
        except StopIteration as stop:
            value = stop.value if has_result else _NO_RESULT
            return stop.value
        finally:
            if begun:
                target.end(begun, value, suspended)
        try:
            passing.append((yield passing.pop()))
            step = inner.send
        except BaseException as error:
            step, passing = inner.throw, [error]  # type: ignore[list-item]


def _generator(function: Function, target: _Target) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from _steps(function(*args, **kwargs), target, (args, kwargs)))

    return awaitable_like(function, traced)


def _coroutine(function: Function, target: _Target) -> Function:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        return await _steps(function(*args, **kwargs), target, (args, kwargs))

    return traced
