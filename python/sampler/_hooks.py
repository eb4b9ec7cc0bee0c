"""What a run switches on in the interpreter: the tracing of calls, and the logs."""

from __future__ import annotations

from typing import Any

from ._logs import Logs
from ._tracing import Tracing


class Hooks:
    """`tracing` and `logs` are the arguments of those classes, in a form that JSON can hold."""

    def __init__(self, tracing: dict[str, Any], logs: dict[str, Any]) -> None:
        self._parts = (Logs(**logs), tracer := Tracing(**tracing))
        # A child may start in another folder, so it is told what relative globs mean here.
        globs = sorted(tracer.settings.globs)
        self.arguments = {"tracing": {**tracing, "trace_files": globs}, "logs": logs}
        self._is_enabled = False

    def enable(self) -> None:
        if not self._is_enabled:
            self._is_enabled = True
            for part in self._parts:
                part.enable()

    def disable(self) -> None:
        if self._is_enabled:
            self._is_enabled = False
            for part in self._parts[::-1]:
                part.disable()

    def finish(self) -> None:
        """Emits what has been held back."""
        for part in self._parts:
            part.finish()
