"""A notebook's kernel runs for days, so there the end of a cell stands for the exit."""

from __future__ import annotations

import sys
from collections.abc import Callable

_registered: set[tuple[int, Callable[[], None]]] = set()


def after_each_cell(action: Callable[[], None]) -> None:
    """Does nothing outside IPython."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    shell = get_shell and get_shell()
    if shell is not None and (id(shell), action) not in _registered:
        _registered.add((id(shell), action))
        shell.events.register("post_run_cell", lambda *_: action())
