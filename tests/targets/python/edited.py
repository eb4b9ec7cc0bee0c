"""A program whose file is edited while it runs, or afterwards."""

from workload import say_ready, spin


def work() -> None:
    while True:
        spin()  # the hot line


say_ready()
work()
