"""A fixed job. The tests edit a copy of it."""

import copy
import textwrap
from fractions import Fraction

ORDER = {"lines": [{"item": number, "tags": ["a", "b"]} for number in range(10)]}
NOTE = "the quick brown fox jumps over the lazy dog " * 12


def price(order: dict[str, list[dict[str, object]]]) -> Fraction:
    total = Fraction(0)
    for number in range(len(order["lines"]) * 10):
        total += Fraction(number, 7)
    return total


def label() -> str:
    return textwrap.fill(NOTE, 30)


def archive() -> object:
    return [copy.deepcopy(ORDER) for _ in range(2)]


def checksum() -> int:
    value = 0
    for number in range(2000):
        value = (value * 31 + number) % 65521
    return value


def main() -> None:
    for _ in range(1500):
        price(ORDER)
        label()
        archive()
        checksum()


if __name__ == "__main__":
    main()
