"""200 threads pass a barrier and sleep once. Prints their microseconds in each function."""

import threading
import time

# Long beside the brief waits for the GIL that follow, which are only sampled.
SECONDS = 1.5

barrier = threading.Barrier(200)
spent = {"rare_wait": [], "common_wait": []}


def rare_wait():
    time.sleep(SECONDS)


def common_wait():
    time.sleep(SECONDS)


def work(wait):
    barrier.wait()
    start = time.monotonic()
    wait()
    spent[wait.__name__].append(time.monotonic() - start)


threads = [
    threading.Thread(target=work, args=(common_wait if number % 20 else rare_wait,))
    for number in range(200)
]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
for name, lengths in spent.items():
    print(name, 1e6 * sum(lengths))
