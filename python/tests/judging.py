"""Reading what a test's profile holds."""

import json
import os
import time
from pathlib import Path

import pytest

import sampler

WORK = {"before", "inside", "other", "after"}


def totals(source):
    """Each function's samples, of a `Profile` or a file."""
    profile = source if isinstance(source, sampler.Profile) else sampler.load(source)
    found = {}
    for row in profile.totals():
        found[row["name"]] = found.get(row["name"], 0) + row["total"]
    return found


def assert_work(source, **weights):
    """Requires just these of the functions of `work`, in about these proportions."""
    found = {name: count for name, count in totals(source).items() if name in WORK and count}
    assert found.keys() == weights.keys()
    assert sum(found.values()) >= 10
    for name, weight in weights.items():
        share = found[name] / sum(found.values())
        assert share == pytest.approx(weight / sum(weights.values()), abs=0.15), found


def events(path, **fields):
    """The events of a Chrome trace that have these fields."""
    listed = json.loads(Path(path).read_text())["traceEvents"]
    return [event for event in listed if fields.items() <= event.items()]


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(test):
    deadline = time.monotonic() + 30
    while not test():
        assert time.monotonic() < deadline, os.listdir()
        time.sleep(0.01)
