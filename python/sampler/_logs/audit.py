"""`log_audit`: an instant for each audit event."""

from __future__ import annotations

import re
import sys
from threading import get_ident
from typing import Iterable, Union

from .. import _channel
from .._recursion import raise_if_stack_is_full
from .._reprs import describing, short_repr
from .._tracing.files import OWN_FOLDER

Patterns = Union[bool, str, Iterable[str], None]


def audit_patterns(given: Patterns) -> list[re.Pattern[str]]:
    if given is None or isinstance(given, bool):
        return [re.compile(".*")] if given else []
    patterns = (
        list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError(f"log_audit takes True, or regular expressions, not {given!r}")
    try:
        return [re.compile(pattern) for pattern in patterns]
    except re.error as error:
        raise ValueError(
            f"log_audit takes regular expressions, and {error.pattern!r} is not one: {error}"
        ) from None


class Audit:
    def __init__(self) -> None:
        self._patterns: list[re.Pattern[str]] = []
        self._is_added = False
        self._hearing: set[int] = set()

    def set(self, wishes: list[list[re.Pattern[str]]]) -> None:
        # Python cannot remove an audit hook, so ours stays, and idles with no patterns.
        if wishes and not self._is_added:
            self._is_added = True
            sys.addaudithook(self._hear)
        self._patterns = [pattern for wish in wishes for pattern in wish]

    def _hear(self, event: str, values: tuple[object, ...]) -> None:
        if not self._patterns:
            return
        thread = get_ident()
        if thread in self._hearing or thread in describing:
            return
        try:
            self._hearing.add(thread)
            if any(pattern.fullmatch(event) for pattern in self._patterns):
                source = sys._getframe().f_back
                if source is None or not source.f_code.co_filename.startswith(OWN_FOLDER):
                    args = {"args": [short_repr(value) for value in values]}
                    _channel.emit("I", event, args, "audit")
        except RecursionError as error:
            # An error here fails the audited operation.
            raise_if_stack_is_full(error)
        finally:
            self._hearing.discard(thread)
