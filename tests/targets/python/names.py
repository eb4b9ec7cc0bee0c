"""Names that CPython stores with one, two and four bytes a character, in nested scopes."""

import itertools

from workload import say_ready, spin


class Größe:
    def __init__(self, rounds):
        self.计算(rounds)

    def 计算(self, rounds):
        def 𠮷田():
            spin(rounds)

        𠮷田()


def build(rounds):
    Größe(rounds)


for calls in itertools.count():
    # From 3.13 a call to a class, once it is hot, puts a frame of CPython's own below `__init__`.
    if calls == 1000:
        say_ready()
    build(1 if calls < 1000 else 500_000)
