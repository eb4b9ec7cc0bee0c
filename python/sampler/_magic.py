"""`%%sampler`, which profiles one cell of a notebook and shows the report below it."""

from __future__ import annotations

import ast
import functools
import os
import shlex
import tempfile
from pathlib import Path
from typing import Any

from ._command_line import profiler_options
from ._profiler import Profiler


def register(shell: Any) -> None:
    """Gives an IPython shell the magic."""

    def sampler(line: str, cell: str) -> Any:
        """Profiles this cell. It takes the options of `python -m sampler`, such as --mode wall."""
        return _profile_cell(shell, line, cell)

    # Braces in a pattern must not be taken for IPython's variables.
    sampler._ipython_magic_no_var_expand = True  # type: ignore[attr-defined]
    shell.register_magic_function(sampler, "cell")


def _profile_cell(shell: Any, line: str, cell: str) -> Any:
    from IPython.core.error import UsageError  # type: ignore[import-not-found, unused-ignore]
    from IPython.display import display  # type: ignore[import-not-found, unused-ignore]

    try:
        profiler = Profiler(**vars(profiler_options("%%sampler").parse_args(shlex.split(line))))
    except SystemExit:
        # `argparse` has printed the mistake, or the help.
        return None
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    # The magic itself is the cell's first line, and IPython drops blank lines after it.
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    text = "\n" * (1 + blank_lines) + shell.transform_cell(cell)
    path = _save(text, shell.execution_count)
    body = ast.parse(text, path).body
    last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
    statements = compile(ast.Module(body, []), path, "exec", dont_inherit=True)
    value = ast.Expression(last.value) if isinstance(last, ast.Expr) else "None"
    expression = compile(value, path, "eval", dont_inherit=True)
    try:
        with profiler:
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(expression, shell.user_global_ns, shell.user_ns)
    finally:
        # A cell that fails or is interrupted has a profile too.
        if profiler.result is not None:
            display(profiler.result)


def _save(text: str, number: int) -> str:
    """A report shows only the lines of a file, so the cell gets one, until the kernel ends."""
    path = Path(tempfile.mkdtemp(dir=_folder().name), f"cell-{number}.py")
    path.write_text(text, "utf-8")
    # A file that is newer than its process is suspected of having changed since it was compiled.
    os.utime(path, (0, 0))
    return str(path)


@functools.lru_cache(maxsize=None)
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="sampler-cells-")
