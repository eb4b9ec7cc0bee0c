"""A module for Nuitka to compile. It calls back into interpreted code."""

from typing import Callable


def inner(back: Callable[[], None], depth: int) -> None:
    if depth:
        inner(back, depth - 1)
    else:
        back()


def outer(back: Callable[[], None]) -> None:
    inner(back, 1)
