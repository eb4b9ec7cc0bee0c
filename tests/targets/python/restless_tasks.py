"""Tasks whose chains change every few microseconds. No `left` ever has a `right` below it."""

import asyncio

from workload import say_ready


def left_call():
    return sum(range(20))


def right_call():
    return sum(range(20))


async def left_leaf():
    await asyncio.sleep(0)


async def right_leaf():
    await asyncio.sleep(0)


async def through(awaitable):
    await awaitable


async def left():
    await through(left_leaf())
    await asyncio.create_task(left_leaf(), name="left")
    for _ in range(20):
        left_call()


async def right():
    await through(right_leaf())
    await asyncio.create_task(right_leaf(), name="right")
    for _ in range(20):
        right_call()


async def main():
    say_ready()
    while True:
        await left()
        await right()


loop = asyncio.new_event_loop()
first = loop.create_task(main())
bystander = loop.create_task(through(asyncio.sleep(3600)), name="bystander")
loop.run_until_complete(first)
