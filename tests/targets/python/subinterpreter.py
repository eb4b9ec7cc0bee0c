"""The main interpreter calls C, which runs a second interpreter on the same thread."""

import native

GUEST = """
from workload import say_ready, spin

def guest():
    say_ready()
    while True:
        spin()

guest()
"""


def host():
    native.run_in_subinterpreter(GUEST)


host()
