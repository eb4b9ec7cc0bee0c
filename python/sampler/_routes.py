"""Finds the route that a request is about to take, as its framework spells it.

A span needs its name from its start, which is before the framework has looked the route up.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_MOST_LAYERS = 64


class _Entry(NamedTuple):
    pattern: re.Pattern[str]
    route: str
    methods: set[str] | None
    #: The application that gets the rest of the path.
    mounted: object


# By the id of Starlette's list of routes, which is kept. A path that fits none has it read again.
_tables: dict[int, tuple[list[Any], list[_Entry]]] = {}


def of_scope(app: object, scope: Mapping[str, Any]) -> str | None:
    path, root = scope["path"], scope.get("root_path", "")
    if root and path.startswith(root + "/"):
        path = path[len(root) :]
    return _route(app, scope["method"], path)


def of_environ(app: object, environ: Mapping[str, Any]) -> str | None:
    # WSGI gives the path's bytes as Latin-1.
    path = environ.get("PATH_INFO", "").encode("latin-1").decode(errors="replace")
    return _route(app, environ["REQUEST_METHOD"], path or "/")


def _route(app: object, method: str, path: str) -> str | None:
    for layer in _layers(app):
        if hasattr(layer, "url_map"):
            rule, _ = layer.url_map.bind("").match(path, method, return_rule=True)
            return str(rule.rule)
        if isinstance(getattr(layer, "routes", None), list):
            return _in_starlette(layer.routes, method, path)
        if any(base.__module__.startswith("django.") for base in type(layer).__mro__):
            return "/" + str(sys.modules["django.urls"].resolve(path).route).lstrip("^")
    return None


def _layers(app: Any) -> Iterator[Any]:
    """The application, and those that it wraps."""
    for _ in range(_MOST_LAYERS):
        app = getattr(app, "__self__", app)
        yield app
        inner = (getattr(app, name, None) for name in ("app", "application", "wsgi_app"))
        app = next(filter(None, inner), None)
        if app is None:
            return


def _in_starlette(routes: list[Any], method: str, path: str) -> str | None:
    if id(routes) in _tables and (route := _in_table(_tables[id(routes)][1], method, path)):
        return route
    # Newer releases of FastAPI keep an included router as one entry, which this spells out.
    spelled_out = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)
    table = [
        _Entry(
            route.path_regex,
            route.path,
            getattr(route, "methods", None),
            route.app if isinstance(getattr(route, "routes", None), list) else None,
        )
        for route in spelled_out(routes)
        if getattr(route, "path_regex", None)
    ]
    _tables[id(routes)] = routes, table
    return _in_table(table, method, path)


def _in_table(table: list[_Entry], method: str, path: str) -> str | None:
    for_other_method = None
    for pattern, route, methods, mounted in table:
        if found := pattern.match(path):
            if mounted is not None:
                return route + (_route(mounted, method, "/" + found["path"]) or "/*")
            if not methods or method in methods:
                return route
            for_other_method = for_other_method or route
    return for_other_method
