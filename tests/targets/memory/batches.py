"""Leaks small objects, beside batches of fifty times as many that die at once."""

import time

SEEN = []


def remember(numbers):
    SEEN.extend([(number, None) for number in numbers])


def batch():
    return len([(number, None) for number in range(50_000)])


for _ in range(200):
    remember(range(1000))
    batch()
    time.sleep(0.002)
