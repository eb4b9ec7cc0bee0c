"""Spends nearly all of its time in the kernel."""

import os

from workload import say_ready


def drain(zeros):
    os.read(zeros, 1 << 20)


zeros = os.open("/dev/zero", os.O_RDONLY)
say_ready()
while True:
    drain(zeros)
