"""Lets the recorder trace this process where Yama allows that only to ancestors, as on Ubuntu."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from ._binary import SamplerError
from ._recorder import Recorder

_PR_SET_PTRACER = 0x59616D61

#: The process whose descendants have been allowed to trace this one.
_tracers_ancestor = 0


def start(make: Callable[[], Recorder]) -> Recorder:
    """A process has room for one such permission, and MPI uses it too, so we ask on need."""
    try:
        return make()
    except SamplerError as error:
        if "ptrace_scope is 1" not in str(error):
            raise
    _allow_descendants_of(os.getpid())
    return make()


def after_fork() -> None:
    """A child does not inherit the permission."""
    if _tracers_ancestor:
        _allow_descendants_of(_tracers_ancestor)


def _allow_descendants_of(pid: int) -> None:
    global _tracers_ancestor
    _tracers_ancestor = pid
    with contextlib.suppress(ImportError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))
