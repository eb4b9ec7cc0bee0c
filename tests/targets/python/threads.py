"""Three named threads: one runs bytecode, and two work in C with the GIL released."""

import threading

import native
from workload import say_ready, spin

all_named = threading.Barrier(4)


def take_name(name):
    with open("/proc/thread-self/comm", "w") as comm:
        comm.write(name)
    all_named.wait()


def holder():
    take_name("holder")
    while True:
        spin()


def left():
    take_name("left")
    while True:
        native.burn_without_gil()


def right():
    take_name("right")
    while True:
        native.burn_without_gil()


threads = [threading.Thread(target=work) for work in (holder, left, right)]
for thread in threads:
    thread.start()
all_named.wait()
say_ready()
threads[0].join()
