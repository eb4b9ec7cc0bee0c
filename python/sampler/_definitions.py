"""Knows a decorated function again when it is defined anew, as when a notebook cell runs twice."""

from __future__ import annotations

import inspect
import weakref
from types import FunctionType
from typing import Any

from ._session import Session

# By module and qualified name: the function, and the session that its calls are regions of.
_latest: dict[tuple[str, str], tuple[weakref.ref[FunctionType], weakref.ref[Session]]] = {}


def define(decorated: Any, session: Session) -> None:
    """Ends the run of the function that this one replaces, unless something else uses that run."""
    function = inspect.unwrap(getattr(decorated, "__func__", decorated))
    if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
        return
    key = function.__module__, function.__qualname__
    earlier = _latest.get(key)
    _latest[key] = weakref.ref(function), weakref.ref(session)
    if earlier is None or not _replaces(function, earlier[0]()):
        return
    theirs = earlier[1]()
    is_used = any(other() is theirs for _, other in [*_latest.values()])
    if theirs and theirs.run and not theirs.run.depth and not is_used:
        theirs.finish_and_show()


def _replaces(function: FunctionType, earlier: FunctionType | None) -> bool:
    if earlier is None:
        return True
    # The closures that one factory makes live side by side.
    is_sibling = function.__code__ is earlier.__code__ and "<locals>" in function.__qualname__
    return function is not earlier and not is_sibling
