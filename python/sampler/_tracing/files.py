"""Which source files `trace_files` selects."""

from __future__ import annotations

import os
import re
import sys
from typing import Dict, Iterable, Union

from .globs import compile_glob, escape

Globs = Union[str, "os.PathLike[str]", Iterable[Union[str, "os.PathLike[str]"]], None]

OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep

_LIBRARY_FOLDERS = [re.compile(r".*/(?:site|dist)-packages/"), re.compile(r".*/lib/python3[^/]*/")]


def expand(globs: Globs) -> frozenset[str]:
    """Checks `trace_files`, and adds what its relative globs mean from here."""
    given = _as_texts(globs)
    for glob in given:
        compile_glob(glob)
    return frozenset(each for glob in given for each in (glob, *_anchored(glob)))


class Files(Dict[str, bool]):
    """Maps a code object's file name to whether it is traced, judging each name once."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._patterns = [compile_glob(glob) for glob in globs]

    def __missing__(self, file: str) -> bool:
        self[file] = is_traced = not file.startswith(OWN_FOLDER) and any(
            pattern.fullmatch(name) for pattern in self._patterns for name in _names(file)
        )
        return is_traced


def _as_texts(globs: Globs) -> list[str]:
    if globs is None:
        return []
    several = globs if isinstance(globs, Iterable) and not isinstance(globs, str) else [globs]
    texts = []
    for glob in several:
        text = os.fspath(glob) if isinstance(glob, os.PathLike) else glob
        if not isinstance(text, str):
            raise TypeError(f"trace_files takes a glob or a list of globs, not {globs!r}")
        if not text:
            raise ValueError("trace_files has an empty glob")
        # The name of a file that exists, such as `__file__`, may have brackets in it.
        texts.append(escape(text) if os.path.exists(text) else text)
    return texts


def _anchored(glob: str) -> list[str]:
    """The glob as seen from the current folder and the script's. A folder means all below it."""
    if glob.startswith("~"):
        home, slash, rest = glob.partition("/")
        glob = escape(os.path.expanduser(home)) + slash + rest
    anchored = []
    for base in (os.curdir, *sys.path[:1]):
        try:
            path = os.path.normpath(os.path.join(escape(os.path.realpath(base)), glob))
        except OSError:
            continue  # The current folder was deleted.
        is_folder = os.path.isdir(re.sub(r"\\(.)", r"\1", path))
        anchored.append(os.path.join(path, "**") if is_folder else path)
    return anchored


def _names(file: str) -> list[str]:
    """What a glob is tried on: the path, and the shorter names that a profile shows for it."""
    if file.startswith("<"):
        return [file]
    try:
        paths = [os.path.abspath(file), os.path.realpath(file)]
    except (OSError, ValueError):
        paths = [file]
    folder, name = os.path.split(paths[0])
    names = [file, name, *paths]
    if name in ("__init__.py", "__main__.py"):
        names.append(f"{os.path.basename(folder)}/{name}")
    for library_folder in _LIBRARY_FOLDERS:
        if found := library_folder.match(paths[0]):
            return [*names, paths[0][found.end() :]]
    return names
