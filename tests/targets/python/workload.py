"""What the Python targets share. It imports only built-in modules, as the QEMU guest has no others."""

import _signal
import sys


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
