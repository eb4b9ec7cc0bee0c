"""Computes in one task beside so many that await, and counts its rounds in the file `counts`."""

import asyncio
import mmap
import struct
import sys


async def receive(closed: asyncio.Event) -> None:
    await closed.wait()


async def connection(closed: asyncio.Event) -> None:
    await receive(closed)


async def main() -> None:
    closed = asyncio.Event()
    tasks = [asyncio.create_task(connection(closed)) for _ in range(int(sys.argv[1]))]
    await asyncio.sleep(0.1)
    print("ready", flush=True)
    with open("counts", "r+b") as file, mmap.mmap(file.fileno(), 8) as counts:  # noqa: ASYNC230
        rounds = 0
        while tasks:
            sum(range(10_000))
            rounds += 1
            struct.pack_into("Q", counts, 0, rounds)
            await asyncio.sleep(0)


asyncio.run(main())
