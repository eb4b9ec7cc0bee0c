"""Stalls a loop that is never idle, and prints the count, the sum and the longest of the stalls.

Every callback is timed, since on a crowded machine a brief one may stall the loop too.
"""

import asyncio
import sys
import threading
import time

from workload import say_ready, spin

lengths = []


def timed(function, seconds):
    start = time.monotonic()
    function(seconds)
    lengths.append(time.monotonic() - start)


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        spin(1000)


def block(seconds):
    time.sleep(seconds)


def brief(seconds):
    compute(seconds)


async def busy():
    while True:
        timed(brief, 0.002)
        await asyncio.sleep(0)


async def main():
    task = asyncio.create_task(busy())
    for function, seconds in [(block, 0.08), (compute, 0.06), (block, 0.005)] * 5 + [(block, 0.3)]:
        await asyncio.sleep(0.04)
        timed(function, seconds)
    task.cancel()
    # Neither the loop's own wait is a stall, nor that of a thread beside it.
    await asyncio.sleep(0.1)
    await asyncio.to_thread(block, 0.1)


if "uvloop" in sys.argv:
    import uvloop

    loop = uvloop.new_event_loop()
else:
    loop = asyncio.new_event_loop()
say_ready()
sys.stdin.readline()
thread = threading.Thread(target=loop.run_until_complete, args=(main(),))
thread.start()
thread.join()
limit = float(sys.argv[1])
stalls = [seconds for seconds in lengths if seconds > limit]
print(f"count {len(stalls)}\nsum {sum(stalls)}\nlongest {max(stalls)}")
