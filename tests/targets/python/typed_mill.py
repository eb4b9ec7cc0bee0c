"""For mypyc, which turns the generator and the inner function into classes."""

from collections.abc import Iterator


class Mill:
    def grind(self, rounds: int) -> int:
        meal = 1
        for i in range(rounds):
            meal = (meal * 31 + i) % 1000003
        return meal

    def each_batch(self) -> Iterator[int]:
        yield self.grind(100000)


def load_data() -> list[int]:
    def read_all() -> list[int]:
        return list(Mill().each_batch())

    return read_all()
