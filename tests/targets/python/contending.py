"""Two threads want the GIL all the time, so between them they wait as long as the run lasts."""

import threading
import time


def spin(end):
    while time.monotonic() < end:
        sum(range(1000))


threads = [threading.Thread(target=spin, args=(time.monotonic() + 1,)) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
