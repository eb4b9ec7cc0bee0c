"""One chain of generators, resumed in turn by bytecode and by C code."""

import itertools

from workload import say_ready, spin_for


def produce():
    while True:
        spin_for(0.01)
        yield 1


def relay():
    yield from produce()


def by_loop(numbers):
    for _ in numbers:
        break


def by_builtin(numbers):
    sum(itertools.islice(numbers, 1))


numbers = relay()
say_ready()
while True:
    by_loop(numbers)
    by_builtin(numbers)
