"""Loops that the JIT compiles, with a call through C between them."""

from workload import say_ready


def leaf(rounds: int) -> int:
    total = 0
    for number in range(rounds):
        total += number * number & 7
    return total


def middle(rounds: int) -> int:
    return leaf(rounds)


def outer() -> None:
    for _ in range(200):
        sum(map(middle, [2000]))


outer()
say_ready()
while True:
    outer()
