"""Computes for 30% of the time, sleeps for 50% and waits on a lock for 20%, by the clock."""

import _thread
import itertools
import time

from workload import say_ready, spin

CYCLE = 0.2
lock = _thread.allocate_lock()
origin = time.monotonic()


def sleep_until(cycles):
    time.sleep(max(0, origin + cycles * CYCLE - time.monotonic()))


def compute(cycle):
    while time.monotonic() < origin + (cycle + 0.3) * CYCLE:
        spin(1000)


def take_a_nap(cycle):
    sleep_until(cycle + 0.8)


def wait_for_lock():
    with lock:
        pass


def hold_lock():
    for cycle in itertools.count():
        sleep_until(cycle + 0.5)
        with lock:
            sleep_until(cycle + 1)


def main():
    for cycle in itertools.count():
        compute(cycle)
        take_a_nap(cycle)
        wait_for_lock()


_thread.start_new_thread(hold_lock, ())
say_ready()
main()
