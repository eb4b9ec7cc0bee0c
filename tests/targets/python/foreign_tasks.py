"""Twenty plain tasks among others whose coroutines are not the interpreter's, as with Cython."""

import asyncio
import collections.abc

from workload import say_ready


class Foreign(collections.abc.Coroutine):
    def send(self, value):
        return asyncio.Event().wait().send(value)

    def throw(self, error):
        raise error

    def __await__(self):
        raise NotImplementedError


async def plain():
    await asyncio.sleep(3600)


async def main():
    tasks = [asyncio.create_task(Foreign() if number % 3 else plain()) for number in range(60)]
    await asyncio.sleep(0.01)
    say_ready()
    await asyncio.Event().wait()
    return tasks


asyncio.run(main())
