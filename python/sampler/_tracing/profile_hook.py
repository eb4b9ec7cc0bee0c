"""Hears of calls through `sys.setprofile`, before Python 3.12.

A thread can set only its own hook. So this reaches the thread that installs it and those that start
later, and a hook that `remove` cannot reach takes itself out at its next event.
"""

from __future__ import annotations

import sys
import threading
from inspect import CO_GENERATOR
from opcode import opmap
from types import CodeType, FrameType
from typing import Any, Callable

from . import extension
from .calls import Calls, arguments, c_name, result
from .suspension import CAN_AWAIT, is_await

Hook = Callable[[FrameType, str, Any], object]

_RESUME = opmap.get("RESUME")
_RETURN_VALUE = opmap["RETURN_VALUE"]


class ProfileHook:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._is_installed = False
        self._installer = 0
        self._for_new_threads: Hook | None = None

    def install(self) -> str | None:
        """Returns the reason if it cannot."""
        previous = _below_ours(sys.getprofile())
        if not (previous is None or callable(previous) or _is_cprofile(previous)):
            return f"another profiler, {type(previous).__name__}, could not be put back; stop it"
        self._is_installed = True
        self._installer = threading.get_ident()
        self._for_new_threads = self._hook(_below_ours(_hook_of_new_threads()))
        threading.setprofile(self._for_new_threads)
        sys.setprofile(self._hook(previous))
        return None

    def refresh(self) -> None:
        """Nothing is ever switched off."""

    def remove(self) -> str | None:
        """Returns the reason if calls were missed."""
        if not self._is_installed:
            return None
        was_displaced = threading.get_ident() == self._installer and not self.covers_this_thread()
        if _hook_of_new_threads() is self._for_new_threads:
            threading.setprofile(_below_ours(self._for_new_threads))
        # From here on, this thread's hook also takes itself out.
        self._is_installed = False
        extension.native.forget_threads()
        if was_displaced:
            return "another profiler, or an exception inside the hook, ended sys.setprofile"
        return None

    def covers_this_thread(self) -> bool:
        return getattr(sys.getprofile(), "sampler_owner", None) is self

    def plan(self, code: CodeType) -> str | None:
        """Only the frame of a generator or coroutine tells whether it starts or resumes."""
        if not self._calls.files[code.co_filename]:
            return extension.IGNORE
        can_resume = code.co_flags & (CO_GENERATOR | CAN_AWAIT)
        return extension.PASS_ON if can_resume else self._calls.name_of(code)

    def _hook(self, previous: Any) -> Hook:
        calls = self._calls
        name_of, begin, end, files = calls.name_of, calls.begin, calls.end, calls.files
        _, log_args, log_return, log_c_calls = calls.settings
        forward = previous if callable(previous) else None
        # An earlier hook must hear of every event.
        can_hand_over = extension.is_loaded and forward is None

        def hook(frame: FrameType, event: str, value: Any, is_handed_over: bool = False) -> None:
            if forward is not None:
                forward(frame, event, value)
            if not self._is_installed:
                if sys.getprofile() is hook:
                    _put_back(previous)
                return
            if can_hand_over and not is_handed_over and sys.getprofile() is hook:
                extension.native.set_profile(hook, log_c_calls)
            code = frame.f_code
            if not files[code.co_filename]:
                return
            if event == "call":
                if name := name_of(code):
                    if _is_resumed(frame):
                        begin("c", name, None, id(frame) if code.co_flags & CAN_AWAIT else 0)
                    else:
                        begin("C", name, arguments(frame) if log_args else None)
            elif event == "return":
                if name := name_of(code):
                    has_result = log_return and code.co_code[frame.f_lasti] == _RETURN_VALUE
                    awaits = code.co_flags & CAN_AWAIT and is_await(code, frame.f_lasti)
                    end(name, result(value) if has_result else None, id(frame) if awaits else 0)
            elif log_c_calls and (name := c_name(value)):
                if event == "c_call":
                    begin("C", name, None)
                else:
                    end(name, None)

        vars(hook).update(sampler_owner=self, sampler_previous=previous)
        return hook


def _is_resumed(frame: FrameType) -> bool:
    if _RESUME is None:
        return frame.f_lasti >= 0
    instructions, at = frame.f_code.co_code, frame.f_lasti
    return instructions[at] != _RESUME or instructions[at + 1] != 0


def _hook_of_new_threads() -> Any:
    # `threading.getprofile` is new in 3.10.
    return vars(threading)["_profile_hook"]


def _below_ours(hook: Any) -> Any:
    return getattr(hook, "sampler_previous", hook)


def _is_cprofile(hook: object) -> bool:
    return any(base.__module__ == "_lsprof" for base in type(hook).__mro__)


def _put_back(previous: Any) -> None:
    # cProfile's hook is a C function, and `getprofile` gave only the object that goes with it.
    if _is_cprofile(previous):
        previous.enable()
    else:
        sys.setprofile(previous)
