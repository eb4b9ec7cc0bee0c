"""Two greenlets that take turns on one thread, and work in the ratio 3:1."""

from greenlet import greenlet
from workload import say_ready, spin


def ping():
    while True:
        spin(150_000)
        second.switch()


def pong():
    say_ready()
    while True:
        spin(50_000)
        first.switch()


first, second = greenlet(ping), greenlet(pong)
first.switch()
