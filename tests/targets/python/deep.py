"""Works below 500 frames of one function."""

from workload import say_ready, spin


def descend(levels):
    if levels > 1:
        descend(levels - 1)
    say_ready()
    while True:
        spin()


descend(500)
