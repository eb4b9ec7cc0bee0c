"""Two threads, each running an interpreter with a GIL of its own. Needs Python 3.14."""

import threading
from concurrent import interpreters

from workload import say_ready

GUEST = """
from workload import spin

def {name}():
    started.put(None)
    while True:
        spin()

{name}()
"""

started = interpreters.create_queue()


def enter(name):
    interpreter = interpreters.create()
    interpreter.prepare_main(started=started)
    interpreter.exec(GUEST.format(name=name))


def host_east():
    enter("guest_east")


def host_west():
    enter("guest_west")


for host in host_east, host_west:
    thread = threading.Thread(target=host)
    thread.start()
    started.get()
say_ready()
thread.join()
