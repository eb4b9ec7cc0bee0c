"""Pickles a statement's globals for a process that has another `__main__`.

cloudpickle does this too, but the package is installed beside running services, and so has no
dependencies.
"""

from __future__ import annotations

import dis
import functools
import importlib
import io
import marshal
import pickle
import sys
import types
from typing import Any, Iterator, Mapping

from .child import unpickling

FUNCTION_ATTRIBUTES = ("__name__", "__qualname__", "__defaults__", "__kwdefaults__", "__dict__")


def dump(values: Mapping[str, object]) -> bytes:
    """One pickle for each name, with a shared memo, so that an error can name its global."""
    # With these left out, `globals=globals()` works.
    names = [name for name in values if not (name.startswith("__") and name.endswith("__"))]
    if not names:
        return b""
    file = io.BytesIO()
    pickler = Pickler(file)
    pickler.dump(names)
    for name in names:
        try:
            pickler.dump(values[name])
        except Exception as error:
            message = f"the global {name!r} cannot be pickled: {error}; make it in `setup` instead"
            raise ValueError(message) from error
    return file.getvalue()


class Pickler(pickle.Pickler):
    """Sends modules by name, and functions that cannot be imported by value."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        # Functions that share their globals here share them there.
        self._namespaces: dict[int, dict[str, Any]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            if value.__name__ == "__main__" or value.__name__ not in sys.modules:
                raise pickle.PicklingError(f"another process cannot import {value.__name__}")
            return importlib.import_module, (value.__name__,)
        if isinstance(value, types.FunctionType) and not is_importable(value):
            return self._reduce_function(value)
        if isinstance(value, types.CellType):
            contents = None if value == types.CellType() else (value.cell_contents,)
            return unpickling.new_cell, (), contents, None, None, unpickling.fill_cell
        if isinstance(value, type) and value.__module__ == "__main__":
            raise pickle.PicklingError(f"the class {value.__qualname__} is defined in __main__")
        return NotImplemented

    def _reduce_function(self, function: types.FunctionType) -> tuple[Any, ...]:
        outer = function.__globals__
        namespace = self._namespaces.setdefault(id(outer), {"__name__": outer.get("__name__")})
        arguments = (marshal.dumps(function.__code__), namespace, function.__closure__)
        # The state comes after the function itself, and so may refer to it.
        used = {name: outer[name] for name in global_names(function.__code__) if name in outer}
        state = (used, {name: getattr(function, name) for name in FUNCTION_ATTRIBUTES})
        return unpickling.new_function, arguments, state, None, None, unpickling.fill_function


def is_importable(function: types.FunctionType) -> bool:
    found: object = sys.modules.get(function.__module__)
    path = function.__qualname__.split(".")
    found = functools.reduce(lambda owner, name: getattr(owner, name, None), path, found)
    return found is function and function.__module__ != "__main__"


def global_names(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from global_names(constant)
