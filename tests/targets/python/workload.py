"""What the Python targets share. Only built-in modules are imported: the QEMU guest has no more."""

import _signal
import sys
import time


def say_ready():
    # The alarm ends a target whose test was killed before it could do so.
    _signal.alarm(120)
    sys.stdout.write("ready\n")
    sys.stdout.flush()


def spin(rounds=50_000):
    """Run bytecode for a few milliseconds, calling nothing."""
    value = 0
    while rounds:
        value ^= rounds
        rounds -= 1


def spin_for(seconds):
    """Run bytecode for this much of the thread's CPU time, however busy the machine is."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        spin(10_000)
