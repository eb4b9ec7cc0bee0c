"""Each request is a span that is named by its route, with the real frameworks."""

import gzip
from pathlib import Path

import pytest
from conftest import Interpreter

import sampler
from sampler import _binary

# Values that must not reach the recording.
REQUESTS = """
    REQUESTS = [
        ("GET", "/orders/4711?token=hunter2"), ("GET", "/orders/4712"),
        ("POST", "/v1/users/hunter2"), ("GET", "/hunter2"), ("hunter2", "/hunter2"),
    ]
"""
ASGI = """
    async def request(method, url):
        path, _, query = url.partition("?")
        scope = dict(type="http", method=method, path=path, query_string=query.encode(), headers=[])
        messages, inbox = [], asyncio.Queue()
        inbox.put_nowait({"type": "http.request"})
        async def send(message): messages.append(message)
        await app(scope, inbox.get, send)
        return messages[0]["status"]
    async def main():
        return await asyncio.gather(*(request(*each) for each in REQUESTS))
    def serve(): return asyncio.run(main())
"""
WSGI = """
    def serve():
        from werkzeug.test import Client
        replies = (Client(app).open(url, method=method, buffered=True) for method, url in REQUESTS)
        return [reply.status_code for reply in replies]
"""
FASTAPI = """
    from fastapi import APIRouter, FastAPI
    app, users = FastAPI(), APIRouter()
    @app.get("/orders/{id}")
    async def order(id: int): await asyncio.sleep(0.05)
    @users.post("/users/{name}")
    def user(name: str): pass
    app.include_router(users, prefix="/v1")
    app.add_middleware(sampler.ASGIMiddleware)
"""
STARLETTE = """
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Mount, Route
    async def order(request): return await asyncio.sleep(0.05, Response())
    users = [Route("/users/{name}", lambda request: Response(), methods=["POST"])]
    routes = [Route("/orders/{id}", order), Mount("/v1", routes=users)]
    app = sampler.ASGIMiddleware(Starlette(routes=routes))
"""
FLASK = """
    from flask import Flask
    app = Flask("shop")
    @app.get("/orders/<int:id>")
    def order(id):
        yield "streamed"
        time.sleep(0.05)
    app.add_url_rule("/v1/users/<name>", "user", lambda name: "", methods=["POST"])
    app.wsgi_app = sampler.WSGIMiddleware(app.wsgi_app)
"""
DJANGO = """
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse
    from django.urls import include, path
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="x")
    users = [path("users/<name>", lambda request, name: HttpResponse())]
    urlpatterns = [
        path("orders/<int:id>", lambda request, id: time.sleep(0.05) or HttpResponse()),
        path("v1/", include(users)),
    ]
    app = sampler.WSGIMiddleware(get_wsgi_application())
"""


@pytest.fixture
def web(tmp_path, tool):
    """Like `python`, with the frameworks."""
    (tmp_path / "sampler").symlink_to(Path(sampler.__file__).parent)
    interpreter = Interpreter(tmp_path, [tool("web/bin/python")], SAMPLER_BIN=_binary.find())
    yield interpreter
    interpreter.end()


@pytest.mark.parametrize(
    ("code", "order", "user"),
    [
        pytest.param(FASTAPI + ASGI, "{id}", "{name}", id="fastapi"),
        pytest.param(STARLETTE + ASGI, "{id}", "{name}", id="starlette"),
        pytest.param(FLASK + WSGI, "<int:id>", "<name>", id="flask"),
        pytest.param(DJANGO + WSGI, "<int:id>", "<name>", id="django"),
    ],
)
def test_requests_are_named_by_their_routes(web, code, order, user):
    profiled = """
    assert serve() == [200, 200, 200, 404, 404]
    with sampler.Profiler(output="run.pb.gz"):
        assert serve() == [200, 200, 200, 404, 404]
    """
    web("\n    import asyncio, time, sampler" + REQUESTS + code + profiled)
    spans = {row["name"]: row for row in sampler.load("run.pb.gz").totals() if "calls" in row}
    assert {name: row["calls"] for name, row in spans.items()} == {
        f"GET /orders/{order}": 2,
        f"POST /v1/users/{user}": 1,
        "GET (no route)": 1,
        "OTHER (no route)": 1,
    }
    assert spans[f"GET /orders/{order}"]["median_seconds"] >= 0.049
    assert b"hunter2" not in gzip.decompress(Path("run.pb.gz").read_bytes())


def test_another_framework_gives_its_own_routes_and_keeps_its_errors(python):
    python("""
        import sampler
        def fail(environ, start_response): raise KeyError
        app = sampler.WSGIMiddleware(fail, route=lambda environ: environ["route"])
        with sampler.Profiler(output="run.pb.gz"):
            for environ in {"route": "/a"}, {}:
                try: app({"REQUEST_METHOD": "PUT", **environ}, None)
                except KeyError: continue
                raise SystemExit(1)
    """)
    names = {row["name"] for row in sampler.load("run.pb.gz").totals() if "calls" in row}
    assert names == {"PUT /a", "PUT (no route)"}
