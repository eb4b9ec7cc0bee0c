"""On its cue, forks a worker for each task. All but the first two are forked by a helper thread."""

import multiprocessing
import sys

from workload import say_ready, spin_for


def crunch(_):
    spin_for(0.03)


def grind(_):
    spin_for(0.01)


say_ready()
sys.stdin.readline()
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    for task in [pool.apply_async(work, [0]) for work in [crunch, grind] * 10]:
        task.get()
