"""Runs bytecode, in the syntax that Python 2 and 3 have in common."""

import signal
import sys


def spin():
    while True:
        pass


signal.alarm(120)
sys.stdout.write("ready\n")
sys.stdout.flush()
spin()
