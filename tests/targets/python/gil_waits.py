"""A thread naps and prints the microseconds by which it woke late, because another had the GIL.

The holder computes, or with `asleep` sleeps in C. A third thread computes without the GIL.
"""

import ctypes
import hashlib
import sys
import threading
import time

from workload import say_ready, spin

NAP_SECONDS = 0.004
BLOCK = bytes(30_000_000)
# Long turns keep the time that a woken thread waits for a CPU small beside them.
sys.setswitchinterval(0.04)


def compute(end):
    while time.monotonic() < end:
        spin()


def doze(end):
    while time.monotonic() < end:
        ctypes.PyDLL(None).usleep(60_000)


def digest(end):
    while time.monotonic() < end:
        hashlib.md5(BLOCK).digest()


def nap(end):
    late = 0
    while time.monotonic() < end:
        start = time.monotonic()
        time.sleep(NAP_SECONDS)
        late += time.monotonic() - start - NAP_SECONDS
    print("late", late * 1e6)


jobs = {"napper": nap, "hasher": digest, "holder": doze if "asleep" in sys.argv else compute}
say_ready()
sys.stdin.readline()
end = time.monotonic() + 2
threads = [threading.Thread(target=job, name=name, args=(end,)) for name, job in jobs.items()]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
