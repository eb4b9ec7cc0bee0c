"""What the Python targets share. Only built-in modules are imported: the QEMU guest has no more.

A share of the time is measured out by the clock, as `spin_for` and `take_turns` do, and never
in rounds. Now and then the same bytecode takes twice as long below one caller as below another.
"""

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
        spin(2000)


def take_turns(shares):
    """Yield for ever the key that is furthest behind its share of the thread's CPU time."""
    used = dict.fromkeys(shares, 0.0)
    now = time.thread_time()
    while True:
        key = min(shares, key=lambda key: used[key] / shares[key])
        yield key
        start, now = now, time.thread_time()
        used[key] += now - start
