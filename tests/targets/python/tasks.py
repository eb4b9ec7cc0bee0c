"""Two asyncio tasks that use CPU time in the ratio 3:1, and one that only waits."""

import asyncio

from workload import say_ready, spin_for


async def handle():
    await asyncio.sleep(0)
    spin_for(0.015)


async def serve():
    while True:
        await handle()


async def poll():
    while True:
        await asyncio.sleep(0)
        spin_for(0.005)


async def idle():
    say_ready()
    await asyncio.Event().wait()


async def main():
    await asyncio.gather(serve(), poll(), idle())


asyncio.run(main())
