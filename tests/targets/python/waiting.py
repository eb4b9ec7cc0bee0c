"""Waits in each way in turn, and prints the microseconds of each. Eight pool threads stay idle."""

import os
import select
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

SECONDS = 0.25


def later(action):
    threading.Timer(SECONDS, action).start()


def sleep():
    time.sleep(SECONDS)


def lock():
    held = threading.Lock()
    held.acquire()
    later(held.release)
    held.acquire()


def network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        later(lambda: socket.create_connection(server.getsockname()).close())
        server.accept()[0].close()


def pipe():
    reader, writer = os.pipe()
    later(lambda: os.write(writer, b"x"))
    os.read(reader, 1)


def poll():
    select.poll().poll(SECONDS * 1000)


def child():
    subprocess.run(["sleep", str(SECONDS)], check=True)


pool, all_started = ThreadPoolExecutor(8), threading.Barrier(8)
for task in [pool.submit(all_started.wait) for _ in range(8)]:
    task.result()
for way in (sleep, lock, network, pipe, poll, child):
    start = time.monotonic()
    way()
    print(way.__name__, (time.monotonic() - start) * 1e6)
