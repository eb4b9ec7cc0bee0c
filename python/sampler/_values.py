"""Turning the user's names and values into JSON, whatever they are."""

from __future__ import annotations

import math
from collections.abc import Mapping
from json.encoder import encode_basestring_ascii
from typing import Any

from ._recursion import raise_if_stack_is_full

_LONGEST_TEXT = 1000
_MOST_ITEMS = 100
_DEEPEST = 4
_LARGEST_OBJECT = 60_000


def _describe(value: object) -> str:
    """`repr(value)`, cut short. It stands in for a `repr` that raises."""
    try:
        text = repr(value)
    except Exception as error:
        raise_if_stack_is_full(error)
        text = f"<{type(value).__name__}, whose repr raised {type(error).__name__}>"
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."


def quote(name: object) -> str:
    """A JSON string of bounded length."""
    if type(name) is str:
        return encode_basestring_ascii(name[:_LONGEST_TEXT])
    text: Any = name if issubclass(type(name), str) else _describe(name)
    return encode_basestring_ascii(str.__getitem__(text, slice(_LONGEST_TEXT)))


def encode(value: object, depth: int = 0) -> str:
    """JSON for a value. What JSON cannot hold, or is too large, becomes its `repr`."""
    if value is None:
        return "null"
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is int and -(2**63) <= value < 2**63:
        return repr(value)
    if type(value) is float and math.isfinite(value):
        return repr(value)
    if type(value) is dict and depth < _DEEPEST and len(value) <= _MOST_ITEMS:
        return encode_object(value, depth)
    if (type(value) is list or type(value) is tuple) and depth < _DEEPEST:
        if len(value) <= _MOST_ITEMS:
            return "[" + ",".join([encode(item, depth + 1) for item in value[:]]) + "]"
    return quote(value)


def encode_object(fields: Mapping[str, object], depth: int = 0) -> str:
    """A JSON object that is small enough for the recorder."""
    room = _LARGEST_OBJECT
    parts = []
    # A `repr`, or another thread, may change the mapping meanwhile.
    for key, value in [*fields.items()]:
        # A span's cost is mostly here, and most values are small integers.
        is_plain = type(value) is int and -(2**63) <= value < 2**63
        part = f"{quote(key)}:{value if is_plain else encode(value, depth + 1)}"
        if len(part) >= room:
            parts.append('"...":"the rest was too large"')
            break
        room -= len(part) + 1
        parts.append(part)
    return f"{{{','.join(parts)}}}"
