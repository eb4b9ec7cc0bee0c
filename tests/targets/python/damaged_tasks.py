"""Has a generator that seems to step itself. From 3.14 it also ties the list of tasks in a knot."""

import asyncio
import ctypes
import sys
import time
import types

from workload import say_ready


@types.coroutine
def steps(inner, itself):
    inner = itself[0]
    yield
    return inner


async def looped():
    itself = []
    itself.append(steps(None, itself))
    await itself[0]


async def main():
    task = asyncio.create_task(looped())
    await asyncio.sleep(0)
    if sys.version_info >= (3, 14):
        # A task ends with its node, which starts with the address of the next.
        node = id(task) + asyncio.Task.__basicsize__ - 16
        ctypes.c_size_t.from_address(node).value = node
    say_ready()
    time.sleep(120)


asyncio.run(main())
