"""Allocates known amounts. With the argument `cue`, it first waits for its cue."""

import sys

MIB = 1 << 20
KEPT = []


def keep_bytes():
    for _ in range(4096):
        KEPT.append(bytes(4096 - sys.getsizeof(b"")))


def churn():
    for _ in range(50 * 16):
        bytearray(MIB)


def keep_small_objects():
    chain = None
    for _ in range(32 * MIB // 64):
        chain = (chain, None, None) if sys.getsizeof((0, 0, 0)) == 64 else (chain, None)
    KEPT.append(chain)


def spike():
    return len([bytearray(MIB) for _ in range(64)])


if "cue" in sys.argv:
    print("ready", flush=True)
    input()
keep_bytes()
churn()
keep_small_objects()
spike()
