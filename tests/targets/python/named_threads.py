"""Threads that each run a function named after them, and that end before the process does."""

import os
import threading
import time

from workload import spin_for


def linger() -> None:
    """A name can only be read while its thread lives, and the profiler may be late."""
    time.sleep(0.25)


def ingest() -> None:
    spin_for(0.1)
    linger()


def long_name() -> None:
    # Asking for the attributes as a dict moves them to one.
    vars(threading.current_thread())
    spin_for(0.05)
    linger()


def renamed() -> None:
    spin_for(0.01)
    threading.current_thread().name = "second name"
    after_renaming()


def after_renaming() -> None:
    spin_for(0.3)


def even_job() -> None:
    spin_for(0.01)


def odd_job() -> None:
    spin_for(0.01)


def in_child() -> None:
    spin_for(0.05)
    linger()


def run(*threads: threading.Thread) -> None:
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


run(
    threading.Thread(target=ingest, name="ingest"),
    threading.Thread(target=long_name, name="größer als die fünfzehn Bytes"),
)
run(threading.Thread(target=renamed, name="first name"))
# Each of these takes the stack, the ident and often the address of the one before.
for _ in range(25):
    run(threading.Thread(target=even_job, name="even"))
    run(threading.Thread(target=odd_job, name="odd"))
if os.fork() == 0:
    run(threading.Thread(target=in_child, name="forked"))
    os._exit(0)
os.wait()
