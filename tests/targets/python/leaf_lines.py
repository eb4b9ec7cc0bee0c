"""A function that calls nothing, with its time split 3:1 between two loops."""

from workload import say_ready


def two_loops(rounds):
    for _ in range(3 * rounds):  # long loop
        pass  # long loop
    for _ in range(rounds):  # short loop
        pass  # short loop


say_ready()
while True:
    two_loops(100_000)
