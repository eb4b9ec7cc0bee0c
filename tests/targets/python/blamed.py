"""Half of its time goes to one line, in zlib, and a third to another, in json."""

import json
import random
import time
import zlib

DATA = bytes(random.Random(0).choices(b"abcd", k=20_000))


def pack():
    return zlib.compress(DATA, 9)  # the costliest


def describe():
    return json.dumps(list(range(2000)), indent=1)  # the second


def count():
    return sum(number * number for number in range(20_000))


for work, seconds in (pack, 0.6), (describe, 0.4), (count, 0.2):
    end = time.process_time() + seconds
    while time.process_time() < end:
        work()
