"""The time between regions is not part of a profile, and entries are counted."""

import json
import subprocess

import pytest

import sampler
from sampler import _binary

STEPS = """
import sampler, sys, time, work
name, calls, cost, gap = sys.argv[1], int(sys.argv[2]), *map(float, sys.argv[3:])
inside = 0

@sampler.profile(frequency=999, output=name)
def step():
    global inside
    start = time.monotonic()
    work.inside(cost)
    inside += time.monotonic() - start

for _ in range(calls):
    step()
    time.sleep(gap)
print(inside)
"""


def as_json(*arguments):
    name = "json" if arguments[0] == "diff" else "totals.json"
    return json.loads(_binary.run([*arguments, f"--format={name}"]))


def test_diff_goes_by_entries_and_sampled_time(python):
    runs = {"base": (10, 0.03, 0.1), "busier": (20, 0.03, 0), "slower": (10, 0.09, 0)}
    inside = {
        name: float(python(STEPS, f"{name}.pb.gz", *run).stdout) for name, run in runs.items()
    }
    base = sampler.load("base.pb.gz")
    assert base.region_entries == 10
    assert base.sampled_seconds == pytest.approx(inside["base"], rel=0.1)
    merged = as_json("report", "base.pb.gz", "busier.pb.gz")["run"]
    assert merged["region_entries"] == 30
    assert merged["sampled_seconds"] == pytest.approx(inside["base"] + inside["busier"], rel=0.1)
    assert merged["duration_seconds"] > merged["sampled_seconds"] + 0.9
    text = _binary.run(["report", "base.pb.gz", "--format=txt"]).decode()
    assert f"{base.sampled_seconds:.2f} s sampled out of" in text and "10 region entries" in text

    for name, (_, cost, _) in runs.items():
        comparison = as_json("diff", "base.pb.gz", f"{name}.pb.gz")
        assert comparison["per"] == "entry"
        assert comparison["total"]["new"] == pytest.approx(cost, rel=0.25)
    by_second = as_json("diff", "base.pb.gz", "busier.pb.gz", "--per=second")["total"]
    assert by_second["base"] == pytest.approx(0.3 / inside["base"], rel=0.3)


def test_a_region_that_does_three_times_the_work_fails_the_gate(python):
    python("""
        import json, sampler, time

        # The work is measured in CPU time, since the machine's speed can change between the two.
        def encode(seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                sum(len(json.dumps({"a": n})) for n in range(1000))

        for name, seconds in ("base", 0.5), ("new", 1.5):
            with sampler.Profiler(frequency=999, output=f"{name}.pb.gz"):
                encode(seconds)
    """)
    command = [
        _binary.find(),
        "diff",
        "base.pb.gz",
        "new.pb.gz",
        "--fail-above=5%",
        "--format=json",
    ]
    done = subprocess.run(command, capture_output=True)
    comparison = json.loads(done.stdout)
    assert (done.returncode, comparison["per"]) == (3, "entry"), comparison["total"]
    assert comparison["total"]["verdict"] == "slower"


def test_overlapping_entries_each_count_and_their_time_once(python):
    done = python("""
        import asyncio, sampler, time

        @sampler.profile(output="run.pb.gz")
        async def request():
            await asyncio.sleep(0.2)

        async def main():
            await request()
            start = time.monotonic()
            await asyncio.gather(*(request() for _ in range(7)))
            took = time.monotonic() - start
            return took, request.profiler.result

        took, result = asyncio.run(main())
        print(result.region_entries, result.sampled_seconds - took)
    """)
    entries, first_call = map(float, done.stdout.split())
    assert entries == 8 and 0.15 < first_call < 1
