"""Two processes. The parent's threads `heavy` and `light` use 300 and 100 ms, the child 200 ms."""

import os
import threading
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def in_child():
    spin(0.2)


child = os.fork()
if child == 0:
    in_child()
    os._exit(0)
os.waitpid(child, 0)
for name, seconds in [("heavy", 0.3), ("light", 0.1)]:
    thread = threading.Thread(target=spin, args=[seconds], name=name)
    thread.start()
    thread.join()
with open("child.pid", "w") as out:
    out.write(str(child))
