"""Makes a program of a C++ statement."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from .._binary import SamplerError, log
from .cpp_values import keep_values
from .task import Task

# Valgrind before 3.20 cannot read clang's DWARF 5.
FLAGS = ["-std=gnu++17", "-O2", "-gdwarf-4", "-pthread", "-Wl,-z,now"]
USES_OPENMP = re.compile(r"#\s*pragma\s+omp\b|<omp\.h>")
SLOT = re.compile(r"^//@(\w+)$", re.MULTILINE)


class CppProgram:
    def __init__(self, task: Task) -> None:
        # `pass` is the default statement, in either language.
        nothing = {name: "" for name in ("stmt", "setup") if getattr(task, name) == "pass"}
        self._task = task._replace(**nothing)  # type: ignore[arg-type]

    def build(self, folder: Path, is_counted: bool) -> list[str]:
        executable = str(folder / "statement")
        kept = keep_values(self._task.stmt)
        message = self._compile(kept, executable)
        if message is not None and kept != self._task.stmt:
            # The message must be about the code as it was written.
            message = self._compile(self._task.stmt, executable)
            if message is None:
                log.warning("sampler: unused results may be optimised away; use sampler::keep()")
        if message is not None:
            raise SamplerError(f"the statement does not compile:\n{message}")
        return [executable]

    def _compile(self, statement: str, executable: str) -> str | None:
        """Gives the compiler's message if it fails."""
        task = self._task
        parts = {"statement": statement, "setup": task.setup, "global_setup": task.global_setup}
        source = SLOT.sub(
            lambda slot: f'#line 1 "<{slot[1]}>"\n{parts[slot[1]]}\n\n#line 1 "<timer>"',
            Path(__file__).with_name("harness.cpp").read_text(),
        )
        command = [*compiler(), *FLAGS, *(["-fopenmp"] if USES_OPENMP.search(source) else [])]
        command += [*words_of("CXXFLAGS"), "-x", "c++", "-", "-x", "none", "-o", executable]
        done = subprocess.run(
            command + words_of("LDFLAGS"),
            input=source.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return done.stdout.decode(errors="replace").rstrip() if done.returncode else None


def compiler() -> list[str]:
    command = words_of("CXX") or ["c++"]
    if not shutil.which(command[0]):
        remedy = "install one (`apt install g++`), or name it in $CXX"
        raise SamplerError(f"the C++ compiler `{command[0]}` was not found; {remedy}")
    return command


def words_of(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise SamplerError(f"${variable} cannot be split into words: {error}") from None
