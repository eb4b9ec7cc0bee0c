"""Compiles, runs and frees functions that differ only in their names, so addresses are reused."""

import gc

from workload import spin_for

GENERATIONS = 100
addresses = set()


def run(name):
    scope = {"spin_for": spin_for}
    exec(compile(f"def {name}(): spin_for(0.005)", f"<{name}>", "exec"), scope)
    addresses.add(id(scope[name].__code__))
    scope[name]()
    scope.clear()
    # A free-threaded build leaves code objects to the collector.
    gc.collect()


def run_even(number):
    run(f"even_{number:03}")


def run_odd(number):
    run(f"odds_{number:03}")


for number in range(0, GENERATIONS, 2):
    run_even(number)
    run_odd(number + 1)
print(len(addresses))
