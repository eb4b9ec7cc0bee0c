"""Python calls C, which calls Python, which calls C: for ever, or with `once` for one round."""

import sys

import native
from workload import say_ready


def inner():
    native.burn()


def middle():
    for _ in range(20):
        inner()


def outer():
    native.call_back(middle)


say_ready()
while True:
    outer()
    if "once" in sys.argv:
        break
