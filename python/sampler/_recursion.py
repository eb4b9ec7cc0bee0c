"""The one error from the user's code that the package must not always swallow."""

from __future__ import annotations

import sys


def raise_if_stack_is_full(error: BaseException) -> None:
    """Before 3.10, Python raises no second `RecursionError` until the stack has shrunk again.

    A program that never heard of the first would go on recursing, and Python would abort it.
    """
    if isinstance(error, RecursionError) and sys.version_info < (3, 10):
        try:
            # This fails at just those depths, and otherwise changes nothing.
            sys.setrecursionlimit(sys.getrecursionlimit())
        except RecursionError:
            raise error from None
