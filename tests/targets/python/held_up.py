"""Shares one CPU with a child, or with `disk` writes past the cache. Prints its microseconds."""

import mmap
import os
import sys
import time

from workload import say_ready


def job(step):
    start, on_cpu = time.monotonic(), time.thread_time()
    while time.monotonic() < start + 1.5:
        step()
    on_cpu = time.thread_time() - on_cpu
    print("on_cpu", on_cpu * 1e6)
    print("off_cpu", (time.monotonic() - start - on_cpu) * 1e6)


say_ready()
sys.stdin.readline()
if "disk" in sys.argv:
    file, block = os.open("blocks", os.O_CREAT | os.O_WRONLY | os.O_DIRECT), mmap.mmap(-1, 4 << 20)
    job(lambda: os.pwrite(file, block, 0))
else:
    os.sched_setaffinity(0, {0})
    child = os.fork()
    while child == 0:
        pass
    job(int)
    os.kill(child, 9)
    os.wait()
