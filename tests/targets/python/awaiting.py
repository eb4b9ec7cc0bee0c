"""Tasks that await in many ways. It prints the microseconds of each function that it times."""

import asyncio
import contextlib
import sys
import time

from workload import say_ready, spin

times = {}


@contextlib.contextmanager
def timed(name):
    start = time.monotonic()
    yield
    times[name] = times.get(name, 0) + (time.monotonic() - start) * 1e6


async def gathered():
    with timed("gathered"):
        await asyncio.sleep(0.4)


async def awaited():
    with timed("awaited"):
        await asyncio.sleep(0.4)


async def grouped():
    with timed("grouped"):
        await asyncio.sleep(0.4)


async def limited():
    with timed("limited"):
        await asyncio.sleep(0.4)


async def rows():
    with timed("rows"):
        await asyncio.sleep(0.4)
    yield 1


def compute():
    with timed("compute"):
        end = time.monotonic() + 0.4
        while time.monotonic() < end:
            spin()


async def working():
    compute()


async def by_gather():
    await asyncio.gather(gathered(), gathered(), gathered())
    await asyncio.gather(working())


async def by_await():
    await asyncio.create_task(awaited(), name="chosen")


async def elsewhere():
    await asyncio.sleep(0.2)


async def by_group():
    if sys.version_info < (3, 11):
        await asyncio.wait([asyncio.create_task(grouped())])
        return
    async with asyncio.TaskGroup() as group:
        group.create_task(grouped())
        await elsewhere()


async def by_wait_for():
    await asyncio.wait_for(asyncio.shield(limited()), 60)


async def by_generator():
    async for _ in rows():
        pass


async def main():
    for step in by_gather, by_await, by_group, by_wait_for, by_generator:
        await step()


if "uvloop" in sys.argv:
    import uvloop

    loop = uvloop.new_event_loop()
else:
    loop = asyncio.new_event_loop()
if "python" in sys.argv:
    asyncio.Future = asyncio.futures.Future = asyncio.futures._PyFuture
    asyncio.Task = asyncio.tasks.Task = asyncio.tasks._PyTask
say_ready()
sys.stdin.readline()
loop.run_until_complete(main())
for name, microseconds in times.items():
    print(name, microseconds)
