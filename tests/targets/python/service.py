"""A service under load from a process of its own. One handler sometimes blocks, and one awaits."""

import asyncio
import http.client
import itertools
import os
import socket
import sys
import threading
import time

import uvicorn
from fastapi import Depends, FastAPI
from workload import say_ready

app = FastAPI()
lookups, checks = itertools.count(1), itertools.count(1)


def legacy_lookup():
    time.sleep(0.08)


async def slow_auth():
    await asyncio.sleep(0.4 if next(checks) % 20 == 0 else 0.001)


@app.get("/blocking")
async def blocking():
    if next(lookups) % 40 == 0:
        legacy_lookup()


@app.get("/awaited", dependencies=[Depends(slow_auth)])
async def awaited():
    pass


def load(path):
    connection = http.client.HTTPConnection(*listener.getsockname())
    while True:
        connection.request("GET", path)
        connection.getresponse().read()
        answered.set()
        time.sleep(0.01)


listener, answered = socket.create_server(("127.0.0.1", 0)), threading.Event()
if os.fork() == 0:
    for path in ["/blocking", "/awaited"] * 2:
        threading.Thread(target=load, args=(path,), daemon=True).start()
    answered.wait()
    say_ready()
    time.sleep(120)
else:
    uvicorn.Server(uvicorn.Config(app, loop=sys.argv[1], log_level="error")).run([listener])
