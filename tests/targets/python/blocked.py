"""Two threads that block for ever: one in Python that C called, and one on the input."""

import _thread
import sys
import time

from workload import say_ready

started = _thread.allocate_lock()


def sort_key(_):
    started.release()
    time.sleep(1000)


def sleeper():
    sorted([1], key=sort_key)


def listener():
    sys.stdin.readline()


started.acquire()
_thread.start_new_thread(sleeper, ())
started.acquire()
say_ready()
listener()
