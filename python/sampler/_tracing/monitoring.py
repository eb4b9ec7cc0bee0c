"""Hears of calls through `sys.monitoring`, from Python 3.12 on.

Events are asked for everywhere. Each place in untraced code answers its first one with DISABLE,
and then runs at full speed. Only an exception that leaves or enters a frame cannot be switched off.
"""

from __future__ import annotations

import sys
from types import CodeType
from typing import Any, Callable

from .calls import Calls, arguments, c_name, chosen, result
from .extension import PASS_ON, native
from .suspension import CAN_AWAIT, is_await

# The ids that have no agreed use. cProfile, coverage and debuggers count on theirs being free.
_TOOL_IDS = (4, 3)

_api: Any = getattr(sys, "monitoring", None)
IS_AVAILABLE = _api is not None


class Monitoring:
    #: What was traced when each tool id last answered DISABLE, which outlives the id's use.
    _disabled_for: dict[int, object] = {}

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._callbacks = _callbacks(calls)
        self._tool: int | None = None

    def install(self) -> str | None:
        """Returns the reason if it cannot."""
        tool = next((tool for tool in _TOOL_IDS if _api.get_tool(tool) is None), None)
        if tool is None:
            users = " and ".join(_api.get_tool(tool) for tool in _TOOL_IDS)
            return f"{users} have taken the spare tool ids of sys.monitoring; stop one of them"
        _api.use_tool_id(tool, "sampler")
        self._tool = tool
        for event, callback in self._callbacks.items():
            _api.register_callback(tool, event, callback)
        _api.set_events(tool, sum(self._callbacks))
        self.refresh()
        return None

    def refresh(self) -> None:
        """Has places that were switched off ask again, if the answer may have changed."""
        selection = self._calls.settings, len(chosen)
        if self._tool is not None and self._disabled_for.get(self._tool) != selection:
            self._disabled_for[self._tool] = selection
            _api.restart_events()

    def remove(self) -> str | None:
        tool, self._tool = self._tool, None
        if tool is not None:
            _api.set_events(tool, 0)
            for event in self._callbacks:
                _api.register_callback(tool, event, None)
            _api.free_tool_id(tool)
        return None

    def covers_this_thread(self) -> bool:
        return self._tool is not None

    def plan(self, code: CodeType) -> str | None:
        """Untraced code is about to be switched off, and a plan would keep it alive."""
        name = self._calls.name_of(code)
        return PASS_ON if name and code.co_flags & CAN_AWAIT else name


def _callbacks(calls: Calls) -> dict[int, Callable[..., object]]:
    name_of, begin, end, files = calls.name_of, calls.begin, calls.end, calls.files
    _, log_args, log_return, log_c_calls = calls.settings
    disable = _api.DISABLE

    def start(code: CodeType, _offset: int) -> object:
        if (name := name_of(code)) is None:
            return disable
        begin("C", name, arguments(sys._getframe(1)) if log_args else None)
        return None

    def resume(code: CodeType, _offset: int) -> object:
        if (name := name_of(code)) is None:
            return disable
        begin("c", name, None, id(sys._getframe(1)) if code.co_flags & CAN_AWAIT else 0)
        return None

    def return_(code: CodeType, _offset: int, value: object) -> object:
        if (name := name_of(code)) is None:
            return disable
        end(name, result(value) if log_return else None)
        return None

    def yield_(code: CodeType, offset: int, _value: object) -> object:
        if (name := name_of(code)) is None:
            return disable
        awaits = code.co_flags & CAN_AWAIT and is_await(code, offset)
        end(name, None, id(sys._getframe(1)) if awaits else 0)
        return None

    def throw(code: CodeType, _offset: int, _error: BaseException) -> None:
        if name := name_of(code):
            begin("c", name, None, id(sys._getframe(1)) if code.co_flags & CAN_AWAIT else 0)

    def unwind(code: CodeType, _offset: int, _error: BaseException) -> None:
        if name := name_of(code):
            end(name, None)

    def call(code: CodeType, _offset: int, callee: object, _first: object) -> object:
        if not files[code.co_filename]:
            return disable
        if name := c_name(callee):
            begin("C", name, None)
        return None

    def c_end(code: CodeType, _offset: int, callee: object, _first: object) -> None:
        if files[code.co_filename] and (name := c_name(callee)):
            end(name, None)

    events = _api.events
    callbacks: dict[int, Callable[..., object]] = {
        events.PY_START: native.callback("C", start),
        events.PY_RESUME: native.callback("c", resume),
        events.PY_RETURN: native.callback("R", return_),
        events.PY_YIELD: native.callback("R", yield_),
        events.PY_THROW: native.callback("c", throw),
        events.PY_UNWIND: native.callback("R", unwind),
    }
    if log_c_calls:
        callbacks.update({events.CALL: call, events.C_RETURN: c_end, events.C_RAISE: c_end})
    return callbacks
