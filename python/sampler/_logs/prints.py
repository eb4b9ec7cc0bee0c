"""`log_print`: an instant for each `print`."""

from __future__ import annotations

import builtins
import functools
import sys
from threading import get_ident
from typing import Any, Callable

from .. import _channel
from .._reprs import describing

_MOST_CHARACTERS = 200


class Prints:
    def __init__(self) -> None:
        self._ours: Any = None

    def set(self, wishes: list[bool]) -> None:
        if wishes and self._ours is None:
            builtins.print = self._ours = self._in_place_of(builtins.print)
        elif self._ours is not None and not wishes:
            # If the program has put its own on top, ours stays below it and only passes calls on.
            if builtins.print is self._ours:
                builtins.print = vars(self._ours)["__wrapped__"]
            self._ours = None

    def _in_place_of(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def logged(*values: object, **options: Any) -> Any:
            file = options.get("file")
            file = getattr(sys, "stdout", None) if file is None else file
            if self._ours is not logged or file is None or get_ident() in describing:
                return original(*values, **options)
            # Listening in on the file has each value turned into text once, by `print` itself.
            copy = _Copying(file)
            returned = original(*values, **{**options, "file": copy})
            _channel.emit("I", copy.text.rstrip("\n") or "print", extra="print")
            return returned

        return logged


class _Copying:
    """A file that keeps the start of what is written through it."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.text = ""

    def write(self, text: str) -> Any:
        written = self._file.write(text)
        if isinstance(text, str):
            self.text += text[: _MOST_CHARACTERS - len(self.text)]
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)
