"""Totals stay exact past what the timeline and the ring of markers hold.

Each page that the program touches is one fault, and each fault one sample.
"""

import re

import pytest
from judging import totals

import sampler

FAULTS = """
import mmap, sampler, time

def touch(pages):
    with mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for page in range(pages):
            memory[page * mmap.PAGESIZE] = 1

def many(thousands):
    for _ in range(thousands):
        touch(1000)
        time.sleep(0.002)  # The recorder shares the CPUs with other tests.

for number in range(100):
    exec(f"def small{number}(): touch(13)")

def all_small():
    for number in range(100):
        with sampler.span(f"span{number}"):
            globals()[f"small{number}"]()

def between(): many(40)
def muted(): many(40)
def long(): many(280)

profiler = sampler.Profiler(
    event="page-faults", interval=1, max_markers=10, output="run.pb.gz", stop_at_error=True
)
profiler(all_small)()
between()
profiler(sampler.noprofile(muted))()
profiler(sampler.span("long span")(long))()
profiler.save("so-far.pb.gz")
profiler(all_small)()
"""


def test_totals_are_exact_past_the_timelines_limit(python):
    python(FAULTS)
    for path, rounds in [("so-far.pb.gz", 1), ("run.pb.gz", 2)]:
        profile = sampler.load(path)
        found, lost = totals(profile), profile.health.lost
        assert not found.get("between") and not found.get("muted")
        assert found["long span"] == pytest.approx(found["long"], abs=50)
        assert found["long"] + lost == pytest.approx(280_000, abs=50 + lost)
        assert found["long"] > 1 << 18
        for kind in ("small", "span"):
            counts = [found.get(f"{kind}{number}", 0) for number in range(100)]
            # The interpreter has a few faults of its own.
            assert sum(max(13 * rounds - count, 0) for count in counts) <= lost, counts
            assert sum(count == 13 * rounds for count in counts) >= 70, counts
        assert not re.search("estimate|wrong", str(profile.health.warnings))


def test_waits_and_spans_stay_whole_across_windows_of_the_agent(user, agent):
    done = user("""
        import sampler, threading, time
        is_done, took = threading.Event(), []

        def waiter():
            with sampler.span("waiting"):
                start = time.monotonic()
                is_done.wait()
                took.append(time.monotonic() - start)

        with sampler.Profiler(mode="wall", max_markers=10, output="run.pb.gz", stop_at_error=True):
            thread = threading.Thread(target=waiter)
            thread.start()
            # So many changes of spans fill two windows.
            for _ in range(550_000):
                with sampler.span("brief"):
                    pass
            is_done.set(), thread.join()
        print(took[0])
    """)
    profile = sampler.load(user.folder / "run.pb.gz")
    rows = {row.name: row for row in profile.totals()}
    assert rows["waiting"].total / 1e6 == pytest.approx(float(done.stdout), rel=0.05)
    assert rows["brief"].calls == 550_000 and rows["brief"].total > 100_000
    assert all("markers were dropped" in warning for warning in profile.health.warnings)
