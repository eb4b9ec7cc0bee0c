"""The extension module that takes the usual events of tracing, if this interpreter can use it.

Without it the hooks in Python take every event, which gives the same figures more slowly.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

__all__ = ["IGNORE", "PASS_ON", "is_loaded", "native"]

#: What the extension may be told to do with a function's events, in place of a name in JSON.
IGNORE, PASS_ON = "ignore", "pass on"


class _Absent:
    """Leaves every event to its caller."""

    begin = end = staticmethod(lambda _: False)
    connect = route = forget_plans = forget_threads = send = staticmethod(lambda *_: None)
    callback = staticmethod(lambda _, otherwise: otherwise)


if TYPE_CHECKING:
    from . import _native as native
elif "t" in sys.abiflags:
    # A free-threaded build lays its objects out differently, and would crash in the import.
    native = _Absent()
else:
    try:
        from . import _native as native
    except ImportError:
        native = _Absent()

is_loaded = not isinstance(native, _Absent)
