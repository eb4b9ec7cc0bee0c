"""Decorates a function of any kind, and keeps its kind, since frameworks go by that."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Generator
from typing import Any, Callable, Dict, Tuple, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = Tuple[Tuple[Any, ...], Dict[str, Any]]
Enter = Callable[[], Any]
Leave = Callable[[Any, bool], object]


def wrap(function: Function, enter: Enter, leave: Leave, across_awaits: bool = True) -> Function:
    """Puts each call, or each step of a generator, between `enter` and `leave`.

    `leave` gets what `enter` gave, and whether an exception is on its way. Without
    `across_awaits`, they also come at each suspension, so other tasks never run between them.
    """
    if isinstance(function, (classmethod, staticmethod)):
        return cast(Function, type(function)(wrap(function.__func__, enter, leave, across_awaits)))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"only a function can be decorated, not {function!r}")

    @types.coroutine
    def in_steps(awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
        return (yield from _stepped(awaitable.__await__, enter, leave)())

    async def whole(awaitable: Awaitable[Any]) -> Any:
        token, failed = enter(), True
        try:
            result, failed = await awaitable, False
            return result
        except StopAsyncIteration:
            failed = False
            raise
        finally:
            leave(token, failed)

    def call(*args: Any, **kwargs: Any) -> Any:
        token, failed = enter(), True
        try:
            result, failed = function(*args, **kwargs), False
            return result
        finally:
            leave(token, failed)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if not across_awaits:
            return await in_steps(function(*args, **kwargs))
        token, failed = enter(), True
        try:
            result, failed = await function(*args, **kwargs), False
            return result
        finally:
            leave(token, failed)

    wrapper: Callable[..., Any] = call
    if inspect.iscoroutinefunction(function):
        wrapper = call_async
    elif inspect.isgeneratorfunction(function):
        wrapper = awaitable_like(function, _stepped(function, enter, leave))
    elif inspect.isasyncgenfunction(function):
        around: Callable[[Any], Awaitable[Any]] = whole if across_awaits else in_steps
        wrapper = stepped_async(function, lambda step, _: around(step))
    return cast(Function, functools.wraps(function)(wrapper))


def _stepped(function: Callable[..., Any], enter: Enter, leave: Leave) -> Callable[..., Any]:
    def step(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        resume, value = generator.send, None
        while True:
            token, failed = enter(), True
            try:
                # In a list, so that the item is not kept alive here while the caller has it.
                items, failed = [resume(value)], False
            except StopIteration as stop:
                failed = False
                return stop.value
            finally:
                value = None
                leave(token, failed)
            try:
                resume, value = generator.send, (yield items.pop())
            except BaseException as error:
                resume, value = generator.throw, error

    return step


def stepped_async(
    function: Callable[..., Any], around: Callable[[Any, Arguments | None], Awaitable[Any]]
) -> Callable[..., Any]:
    """An async generator that awaits `around` each step. The first comes with the arguments."""

    async def step(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        awaited = around(_first_step(generator), (args, kwargs))
        while True:
            try:
                items = [await awaited]
            except StopAsyncIteration:
                return
            try:
                resumption = generator.asend((yield items.pop()))
            except BaseException as error:
                resumption = generator.athrow(error)
            awaited = around(resumption, None)

    return step


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    # The event loop closes the wrapper, which closes `generator`. It must not close both at once.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def awaitable_like(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """A generator function's wrapper, marked with `types.coroutine` if the function is."""
    code = getattr(function, "__code__", None)
    is_awaitable = code and code.co_flags & inspect.CO_ITERABLE_COROUTINE
    return types.coroutine(wrapper) if is_awaitable else wrapper
