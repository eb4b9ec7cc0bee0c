"""A named thread, a pool's thread and the main thread, all blocked for good."""

import threading
from concurrent.futures import ThreadPoolExecutor

from workload import say_ready

never = threading.Event()
all_started = threading.Barrier(3)


def watch() -> None:
    all_started.wait()
    never.wait()


def query() -> None:
    all_started.wait()
    never.wait()


def main() -> None:
    all_started.wait()
    say_ready()
    never.wait()


threading.Thread(target=watch, name="watchdog").start()
pool = ThreadPoolExecutor(thread_name_prefix="database")
pool.submit(query)
main()
