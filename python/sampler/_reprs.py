"""Short descriptions of the user's values, which are safe to take in the middle of a call."""

from __future__ import annotations

from itertools import islice
from threading import get_ident
from typing import Any

from ._recursion import raise_if_stack_is_full

MOST_CHARACTERS = 120
_MOST_ITEMS = 6
_MOST_LEVELS = 2
_MOST_BITS = 256
_BRACKETS: dict[object, tuple[str, str]] = {
    list.__repr__: ("[", "]"),
    tuple.__repr__: ("(", ")"),
    dict.__repr__: ("{", "}"),
    set.__repr__: ("{", "}"),
    frozenset.__repr__: ("frozenset({", "})"),
}

#: The threads that are inside `short_repr`. What they call now is not the program's own doing.
describing: set[int] = set()


def short_repr(value: object) -> str:
    """Like `repr`, but it is short, reads only the start of a built-in container, and holds up
    where `repr` raises."""
    thread = get_ident()
    if thread in describing:
        return "..."
    describing.add(thread)
    try:
        text = _describe(value, _MOST_LEVELS)
    finally:
        describing.discard(thread)
    return text if len(text) <= MOST_CHARACTERS else text[: MOST_CHARACTERS - 3] + "..."


def _describe(value: Any, levels: int) -> str:
    kind = type(value)
    try:
        # A subclass that keeps its base's repr is as cheap to describe as the base.
        method: object = kind.__repr__
        if method in (str.__repr__, bytes.__repr__, bytearray.__repr__):
            return repr(value[: MOST_CHARACTERS + 1])
        if method is int.__repr__ and value.bit_length() > _MOST_BITS:
            return f"<int of {value.bit_length()} bits>"
        if method in _BRACKETS and value:
            opening, closing = _BRACKETS[method]
            return opening + (_items(value, levels - 1) if levels else "...") + closing
        # `repr` may return a subclass of str, with methods of its own.
        return str.__getitem__(repr(value), slice(MOST_CHARACTERS + 1))
    except (Exception, SystemExit) as error:
        raise_if_stack_is_full(error)
        return f"<{kind.__name__}: repr raised {type(error).__name__}>"


def _items(container: Any, levels: int) -> str:
    if isinstance(container, dict):
        pairs = islice(container.items(), _MOST_ITEMS)
        items = [f"{_describe(key, levels)}: {_describe(item, levels)}" for key, item in pairs]
    else:
        items = [_describe(item, levels) for item in islice(container, _MOST_ITEMS)]
    if len(container) > _MOST_ITEMS:
        items.append("...")
    is_single = len(items) == 1 and isinstance(container, tuple)
    return ", ".join(items) + ("," if is_single else "")
