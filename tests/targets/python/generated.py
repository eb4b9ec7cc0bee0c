"""Code that shares its name and file with other code. Each caller runs only one of them."""

import collections
import dataclasses
import time
from typing import Callable

FIELDS = [(f"field{number}", int, 0) for number in range(40)]
Wide = dataclasses.make_dataclass("Wide", FIELDS)
Twin = dataclasses.make_dataclass("Twin", FIELDS)
Point = collections.namedtuple("Point", "x y")
# The first two differ in one operator, and the last two in one constant.
TEXTS = [f"for n in range(9999): n {operation}" for operation in ("+ 3", "* 3", "* 5")]
PLUS, TIMES, OTHER = (compile(text, "<string>", "exec") for text in TEXTS)
first = lambda: [n for n in range(999)]  # noqa: E731
second = lambda: [n for n in range(999)]  # noqa: E731


class Derived(Wide):
    def __init__(self) -> None:
        super().__init__()


def repeat(work: Callable[[], object], times: int = 200) -> None:
    end = time.thread_time() + 0.08
    while time.thread_time() < end:
        for _ in range(times):
            work()


def make_wide() -> None:
    repeat(Derived)


def make_twin() -> None:
    repeat(Twin)


def show_twin() -> None:
    repeat(Twin().__repr__)


def make_point() -> None:
    repeat(lambda: Point(1, 2))


def run_plus() -> None:
    repeat(lambda: exec(PLUS, {}), 1)


def run_times() -> None:
    repeat(lambda: exec(TIMES, {}), 1)


def run_other() -> None:
    repeat(lambda: exec(OTHER, {}), 1)


def run_plus_anew() -> None:
    code = compile(TEXTS[0], "<string>", "exec")
    repeat(lambda: exec(code, {}), 1)


def run_first() -> None:
    repeat(first)


def run_second() -> None:
    repeat(second)


for caller in (make_wide, make_twin, show_twin, make_point, run_first, run_second):
    caller()
for caller in (run_plus, run_times, run_other, run_plus_anew):
    caller()
print(first.__code__.co_firstlineno, second.__code__.co_firstlineno)
