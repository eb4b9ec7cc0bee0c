"""Two asyncio tasks that work in the ratio 3:1, and one that only waits."""

import asyncio

from workload import say_ready, spin


async def handle():
    await asyncio.sleep(0)
    spin(150_000)


async def serve():
    while True:
        await handle()


async def poll():
    while True:
        await asyncio.sleep(0)
        spin(50_000)


async def idle():
    say_ready()
    await asyncio.Event().wait()


async def main():
    await asyncio.gather(serve(), poll(), idle())


asyncio.run(main())
