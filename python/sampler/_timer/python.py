"""Makes a program of a Python statement."""

from __future__ import annotations

import ast
import marshal
import os
import sys
from pathlib import Path
from types import CodeType
from typing import Mapping

from . import pickling
from .task import Task

STATEMENT_FILE, SETUP_FILE = "<statement>", "<setup>"
# `child.main` sets the second name.
LOOP = "for __sampler_turn__ in __sampler_turns__: pass"
BOOTSTRAP = """\
import sys
sys.path[:] = filter(None, sys.path)
package = sys.modules["_sampler_timer"] = type(sys)("_sampler_timer")
package.__path__ = [sys.argv.pop(1)]
from _sampler_timer.main import main
main()
"""


class PythonProgram:
    def __init__(self, task: Task, values: Mapping[str, object]) -> None:
        setup = compile(task.setup, SETUP_FILE, "exec", dont_inherit=True)
        self._job = {
            "sources": {STATEMENT_FILE: task.stmt, SETUP_FILE: task.setup},
            "code": marshal.dumps((setup, compile_loop(task.stmt), compile_loop("pass"))),
            "globals": pickling.dump(values),
        }

    def build(self, folder: Path, is_counted: bool) -> list[str]:
        path = [entry for entry in sys.path if isinstance(entry, str)]
        job = folder / "job"
        job.write_bytes(marshal.dumps({**self._job, "path": path, "is_counted": is_counted}))
        child = os.path.join(os.path.dirname(__file__), "child")
        return [sys.executable, *["-O"] * sys.flags.optimize, "-c", BOOTSTRAP, child, str(job)]


def compile_loop(statement: str) -> CodeType:
    # By itself first, so that a stray `break` is an error and cannot end the loop.
    compile(statement, STATEMENT_FILE, "exec", dont_inherit=True)
    module = ast.parse(LOOP)
    loop = module.body[0]
    assert isinstance(loop, ast.For)
    loop.body = ast.parse(statement, STATEMENT_FILE).body or loop.body
    return compile(module, STATEMENT_FILE, "exec", dont_inherit=True)
