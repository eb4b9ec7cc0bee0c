"""A service with a cache that only grows, beside a large buffer that is freed at once."""

import time

CACHE = {}


def remember(number):
    CACHE[number] = "x" * 2000 + str(number)


def render():
    return len(bytearray(40_000_000))


print("ready", flush=True)
end, number = time.monotonic() + 2, 0
while time.monotonic() < end:
    remember(number)
    if number % 1000 == 0:
        render()
    number += 1
    if number % 10 == 0:
        time.sleep(0.001)
