"""What a Timer measures."""

from __future__ import annotations

import textwrap
from typing import NamedTuple


class Task(NamedTuple):
    stmt: str
    setup: str
    global_setup: str
    language: str
    num_threads: int

    def describe(self) -> str:
        lines = []
        for name in ("stmt", "setup", "global_setup"):
            code = getattr(self, name)
            if "\n" in code:
                lines += [f"{name}:", textwrap.indent(code, "    ")]
            elif code:
                lines.append(f"{name}: {code}")
        return "\n".join(lines)


def tidy(name: str, code: object) -> str:
    """Code as it is written inside a triple-quoted string, moved to the margin."""
    if not isinstance(code, str):
        raise TypeError(f"{name} must be source code in a str, not {type(code).__name__}")
    code = code.lstrip("\ufeff").replace("\r\n", "\n")
    return textwrap.dedent(code).strip()
