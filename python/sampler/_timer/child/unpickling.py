"""Reads what `pickling` wrote."""

from __future__ import annotations

import io
import marshal
import pickle
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def load(pickled: bytes, names: dict[str, Any]) -> None:
    unpickler = Unpickler(io.BytesIO(pickled))
    for name in unpickler.load():
        try:
            names[name] = unpickler.load()
        except Exception as error:
            remedy = "make it in `setup` instead"
            raise RuntimeError(f"the global {name!r} cannot be unpickled; {remedy}") from error


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_this_module = module == "sampler._timer.child.unpickling"
        return super().find_class(__name__ if is_this_module else module, name)


def new_cell() -> Any:
    return types.CellType()


def new_function(code: bytes, names: dict[str, Any], cells: Any) -> types.FunctionType:
    names["__builtins__"] = __builtins__
    return types.FunctionType(marshal.loads(code), names, closure=cells)


def fill_cell(cell: Any, contents: tuple[object]) -> None:
    (cell.cell_contents,) = contents


def fill_function(function: types.FunctionType, state: tuple[dict[str, Any], ...]) -> None:
    names, attributes = state
    function.__globals__.update(names)
    for name, value in attributes.items():
        setattr(function, name, value)
