"""Plugins, which speak VizTracer's protocol."""

from __future__ import annotations

import importlib
import json
from collections.abc import Callable
from typing import Any, Protocol

from ._binary import SamplerError
from ._profile import Profile


class Plugin(Protocol):
    """What `Profiler(plugins=...)` takes."""

    def support_version(self) -> str: ...

    def message(self, kind: str, payload: dict[str, Any], /) -> dict[str, Any] | None: ...


class Plugins:
    """A plugin that fails is noted in `failures`, and keeps neither the rest nor the run back."""

    def __init__(self, plugins: list[Plugin | str]) -> None:
        self.failures: list[SamplerError] = []
        self._plugins = [_resolve(plugin) for plugin in plugins]
        self._handlers: list[Callable[[Any], object]] = []
        self._is_initialized = False

    def __bool__(self) -> bool:
        return bool(self._plugins)

    def initialize(self) -> None:
        if not self._is_initialized:
            self._is_initialized = True
            self.event("initialize")

    def event(self, when: str) -> None:
        for plugin in self._plugins:
            try:
                reply = plugin.message("event", {"when": when})
                if reply and reply.get("action") == "handle_data":
                    self._handlers.append(reply["handler"])
            except Exception as error:
                self._note(f"the plugin {type(plugin).__name__} failed at {when}", error)

    def before_saving(self, profile: Profile, began_ns: int) -> None:
        """Sends `pre-save`, and has each handler that is due change the profile's timeline."""
        trace = self._handle(profile, began_ns, None)
        self.event("pre-save")
        trace = self._handle(profile, began_ns, trace)
        if trace is not None:
            try:
                profile._trace = json.dumps(trace, allow_nan=False).encode()
            except Exception as error:
                self._note("a plugin left something in the trace that JSON cannot hold", error)

    def terminate(self) -> None:
        self._is_initialized = False
        self._handlers.clear()
        for plugin in self._plugins:
            failed = f"the plugin {type(plugin).__name__} failed to terminate"
            try:
                reply = plugin.message("command", {"cmd_type": "terminate"})
                if not (reply and reply.get("success")):
                    self.failures.append(SamplerError(f"{failed}: it returned {reply!r}"))
            except Exception as error:
                self._note(failed, error)

    def _handle(self, profile: Profile, began_ns: int, trace: Any) -> Any:
        while self._handlers:
            handler = self._handlers.pop(0)
            try:
                trace = _trace_of(profile, began_ns) if trace is None else trace
                handler(trace)
            except Exception as error:
                self._note("a plugin failed to handle the trace", error)
        return trace

    def _note(self, what: str, error: Exception) -> None:
        failure = SamplerError(f"{what}: {error!r}")
        failure.__cause__ = error
        self.failures.append(failure)


def _trace_of(profile: Profile, began_ns: int) -> Any:
    """The Chrome trace on VizTracer's clock, with which plugins time their own events."""
    trace = json.loads(profile._report("trace.json"))
    for event in trace["traceEvents"]:
        if "ts" in event:
            event["ts"] += began_ns // 1000
    return trace


def _resolve(plugin: Any) -> Plugin:
    if isinstance(plugin, str):
        name = "".join(plugin.split()[:1])
        try:
            module = importlib.import_module(name)
        except (ImportError, TypeError, ValueError) as error:
            raise ValueError(f"cannot import the plugin {name!r}: {error}") from error
        if not callable(getattr(module, "get_vizplugin", None)):
            raise ValueError(f"{name} is not a plugin: it has no function get_vizplugin")
        plugin = module.get_vizplugin(plugin)
    if not all(callable(getattr(plugin, name, None)) for name in ("support_version", "message")):
        raise TypeError(f"{plugin!r} is not a plugin: it needs support_version() and message()")
    plugin.support_version()
    resolved: Plugin = plugin
    return resolved
