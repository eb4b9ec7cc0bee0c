"""So many tasks that await for good, two that await each other, and one that takes turns."""

import asyncio
import sys

from workload import say_ready


async def connection(closed):
    await closed.wait()


async def deadlocked(tasks, other):
    await asyncio.sleep(0)
    await tasks[other]


async def long_phase():
    await asyncio.sleep(0.075)


async def short_phase():
    await asyncio.sleep(0.025)


async def in_turns():
    while True:
        await long_phase()
        await short_phase()


async def main():
    closed, pair = asyncio.Event(), {}
    tasks = [asyncio.create_task(connection(closed)) for _ in range(int(sys.argv[1]))]
    for name, other in ("one", "other"), ("other", "one"):
        pair[name] = asyncio.create_task(deadlocked(pair, other), name=name)
    tasks.append(asyncio.create_task(in_turns(), name="turns"))
    await asyncio.sleep(0.01)
    say_ready()
    await tasks[-1]


asyncio.run(main())
