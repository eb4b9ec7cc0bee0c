"""Two greenlets that take turns on one thread, and use its CPU time in the ratio 3:1."""

from time import thread_time

from greenlet import greenlet
from workload import say_ready, spin


def ping():
    while True:
        end = thread_time() + 0.015
        while thread_time() < end:
            spin(2000)
        second.switch()


def pong():
    say_ready()
    while True:
        end = thread_time() + 0.005
        while thread_time() < end:
            spin(2000)
        first.switch()


first, second = greenlet(ping), greenlet(pong)
first.switch()
