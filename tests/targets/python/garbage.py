"""Makes garbage at one line, and prints the percentage of its CPU time that collecting took.

With `finalizer`, a collection stands still in a finalizer while another thread computes.
"""

import gc
import os
import sys
import threading
import time

from workload import say_ready, spin, spin_for

collecting = 0


def measure(phase, _):
    global collecting
    collecting += time.thread_time() * (-1 if phase == "start" else 1)


def litter():
    kept = [[] for _ in range(100_000)]
    for each in kept:
        each.append(each)


class Slow:
    def __del__(self):
        bystander = threading.Thread(target=spin_for, args=(0.5,))
        bystander.start()
        bystander.join()


say_ready()
sys.stdin.readline()
gc.callbacks.append(measure)
# A collection includes its callbacks, of whose time `measure` sees half, so they must be rare.
gc.set_threshold(3000)
start = time.process_time()
if "finalizer" in sys.argv:
    cycle = Slow()
    cycle.itself = cycle
    del cycle
    gc.collect()
while time.process_time() < start + 1.5:
    litter()
    spin()
print("collecting", 100 * collecting / (time.process_time() - start), flush=True)
# The interpreter's own exit collects too.
os._exit(0)
