"""Collects garbage inside allocations, and then matches a pattern. Prints the CPU time of each."""

import gc
import os
import re
import time

collecting = 0.0


def watch(phase: str, _: object) -> None:
    global collecting
    collecting += time.thread_time() * (1 if phase == "stop" else -1)


def build() -> object:
    return [[[number]] for number in range(500_000)]


def search() -> None:
    re.match("(a|aa)*b", "a" * 31)


gc.callbacks.append(watch)
start = time.thread_time()
kept = build()
print(100 * collecting / (time.thread_time() - start), flush=True)
search()
os._exit(0)
