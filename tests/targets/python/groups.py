"""Frames that have a task group in each way. Each has a task in it, and does something else."""

import asyncio
import contextlib
import types

from workload import say_ready, spin


async def member():
    await asyncio.sleep(3600)


async def elsewhere(_):
    await asyncio.sleep(3600)


async def nested(inner):
    if inner:
        await inner[0]
    async with asyncio.TaskGroup() as group:
        group.create_task(member())
        await elsewhere(group)


@contextlib.asynccontextmanager
async def wrapped_group():
    async with asyncio.TaskGroup() as group:
        yield group


async def in_cell():
    """As in Starlette's middleware."""
    async with wrapped_group() as group:
        (lambda: group.create_task(member()))()
        await elsewhere(group)


async def in_attribute():
    state = types.SimpleNamespace(group=asyncio.TaskGroup())
    async with state.group:
        state.group.create_task(member())
        await elsewhere(None)


async def while_running():
    async with asyncio.TaskGroup() as group:
        (lambda: group.create_task(member()))()
        await asyncio.sleep(0.01)
        say_ready()
        while True:
            spin()


async def outer(function):
    await function()


async def main():
    roots = [outer(function) for function in (in_cell, in_attribute, while_running)]
    for _ in range(20):
        # Two frames of one size are usually neighbours in memory, and only the second has a group.
        inner = []
        roots.append(nested(inner))
        inner.append(nested([]))
    await asyncio.gather(*roots)


asyncio.run(main())
