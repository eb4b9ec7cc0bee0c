"""Makes each request a span. With no profiler running, a request is only passed on."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator, MutableMapping
from typing import Any

from . import _channel, _routes
from ._markers import span

# A client chooses the method's text, and each name of a span takes memory.
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"}


def _span_for(request: Any, method: object, route_of: Callable[[Any], str | None]) -> span:
    try:
        route = route_of(request)
    except Exception:
        route = None  # The application is about to answer with an error of its own.
    return span(f"{method if method in _METHODS else 'OTHER'} {route or '(no route)'}")


class ASGIMiddleware:
    """Makes each HTTP request a span such as `GET /orders/{id}`.

    It knows the routes of FastAPI, Starlette, Quart and Django. For other frameworks, `route` gets
    the request's scope and gives its route.
    """

    def __init__(
        self,
        app: Callable[..., Awaitable[None]],
        route: Callable[[MutableMapping[str, Any]], str | None] | None = None,
    ) -> None:
        self.app = app
        self._route_of = route or (lambda scope: _routes.of_scope(app, scope))

    async def __call__(self, scope: MutableMapping[str, Any], receive: Any, send: Any) -> None:
        if not _channel.active or scope["type"] != "http":
            return await self.app(scope, receive, send)
        with _span_for(scope, scope.get("method"), self._route_of):
            return await self.app(scope, receive, send)


class WSGIMiddleware:
    """Makes each request a span such as `GET /orders/<int:id>`, until its body has been sent.

    It knows the routes of Flask and Django. For other frameworks, `route` gets the request's
    environ and gives its route.
    """

    def __init__(
        self,
        app: Callable[..., Iterable[bytes]],
        route: Callable[[dict[str, Any]], str | None] | None = None,
    ) -> None:
        self.app = app
        self._route_of = route or (lambda environ: _routes.of_environ(app, environ))

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if not _channel.active:
            return self.app(environ, start_response)
        request = _span_for(environ, environ.get("REQUEST_METHOD"), self._route_of)
        request.__enter__()
        is_open = False
        try:
            body = self.app(environ, start_response)
            # A server treats a list and its own wrapper of a file in ways of their own.
            if isinstance(body, (list, tuple)) or type(body) is environ.get("wsgi.file_wrapper"):
                return body
            is_open = True
            return _Body(body, request)
        finally:
            if not is_open:
                request.__exit__(None, None, None)


class _Body:
    """A response whose span ends when the server closes it."""

    def __init__(self, body: Iterable[bytes], request: span) -> None:
        self._body = body
        self._request = request

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            self._request.__exit__(None, None, None)
