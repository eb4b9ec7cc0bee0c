"""Two threads deadlock, three wait alike, a child reads a pipe, and one thread holds the GIL."""

import ctypes
import os
import sys
import threading
import time

from workload import say_ready

first, second = threading.Lock(), threading.Lock()
both = threading.Barrier(3)


class Account:
    def __repr__(self):
        raise SystemExit("the program's own code must not run")


def transfer(amount, memo, account):
    numbers = [0, -7, 2**70, -(2**70), 2.5, True, None]
    table = {"a": (1,), "b": [[[]]], 3: b"\x00z"}
    long, huge, kinds = "é" * 1000, 10**100, {1, 2}
    captured = "it's\n"
    with first:
        both.wait()
        second.acquire()
    return lambda: captured, numbers, table, long, huge, kinds


def audit():
    with second:
        both.wait()
        first.acquire()


def idle(number):
    threading.Event().wait()


reader, _ = os.pipe()
if os.fork() == 0:
    os.read(reader, 1)
threads = [threading.Thread(target=idle, args=(n,), name=f"idle-{n}") for n in range(3)]
threads.append(threading.Thread(target=transfer, args=(12, "rent", Account()), name="transfer"))
threads.append(threading.Thread(target=audit, name="audit"))
for thread in threads:
    thread.start()
both.wait()
say_ready()
sys.stdin.readline()
threading.Thread(target=time.sleep, args=(0.05,), name="late").start()
ctypes.PyDLL(None).pause()
