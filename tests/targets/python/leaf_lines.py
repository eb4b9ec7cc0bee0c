"""A function that calls nothing, with its time split 3:1 between two loops."""

from workload import say_ready, take_turns


def two_loops(long_rounds, short_rounds):
    for _ in range(long_rounds):  # long loop
        pass  # long loop
    for _ in range(short_rounds):  # short loop
        pass  # short loop


say_ready()
for rounds in take_turns({(300_000, 0): 3, (0, 100_000): 1}):
    two_loops(*rounds)
