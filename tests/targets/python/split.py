"""Spends 50%, 30% and 20% of its time below three functions."""

import itertools

from workload import say_ready, spin, take_turns


def half(unit):
    spin(5 * unit)


def three_tenths(unit):
    spin(3 * unit)


def fifth(unit):
    spin(2 * unit)


say_ready()
for number, work in zip(itertools.count(), take_turns({half: 5, three_tenths: 3, fifth: 2})):
    # Turns vary in length so that they cannot fall into step with the sampling period.
    work(5000 + number * 7919 % 10_000)
