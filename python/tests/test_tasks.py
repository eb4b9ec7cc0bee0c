"""Spans and traced coroutines in asyncio tasks. The programs measure their own times."""

import importlib.util
import json
import sys

import pytest
from judging import events, totals

import sampler


@pytest.fixture(params=["asyncio", "uvloop"])
def on_loop(request, python, need):
    """`on_loop(code)` runs the `main` of a script under a profiler, and gives the folded stacks."""
    if request.param == "uvloop" and not importlib.util.find_spec("uvloop"):
        if sys.version_info >= (3, 15):
            pytest.skip("uvloop is not built for this version")
        need(False, "uvloop")

    def run(code):
        python.write("subject.py", code)
        python(f"""
            import sampler, subject, {request.param} as library
            loop = library.new_event_loop()
            with sampler.Profiler(frequency=999, output="run.pb.gz"):
                loop.run_until_complete(subject.main())
            loop.run_until_complete(subject.asyncio.sleep(0))
            assert "call_soon" not in vars(loop)
        """)
        return sampler.load("run.pb.gz").folded().splitlines()

    return run


def assert_spans(stacks, **expected):
    """Requires that nearly all samples of each function have just these spans."""
    for function, spans in expected.items():
        counts = {}
        for line in stacks:
            frames, count = line.rsplit(" ", 1)
            if f";{function} (work.py)" in frames:
                names = [frame[:-9] for frame in frames.split(";") if frame.endswith(" (<span>)")]
                counts[";".join(names)] = counts.get(";".join(names), 0) + int(count)
        assert counts.get(spans, 0) > max(20, 0.97 * sum(counts.values())), (function, counts)


def test_tasks_that_run_one_function_keep_their_own_spans(on_loop):
    stacks = on_loop("""
        import asyncio, sampler, work
        shared = sampler.span("shared")

        async def request(name, function, cost, pause):
            work.before(0.02)
            with sampler.span(name), shared:
                for _ in range(10):
                    function(cost)
                    await asyncio.sleep(pause)
            work.after(0.02)

        async def bystander():
            for _ in range(10):
                work.after(0.005)
                await asyncio.sleep(0.001)

        async def main():
            cheap = request("cheap", work.inside, 0.005, 0.001)
            await asyncio.gather(cheap, bystander(), request("costly", work.other, 0.02, 0))
    """)
    assert_spans(stacks, inside="cheap;shared", other="costly;shared", before="", after="")
    found = totals("run.pb.gz")
    assert found["cheap"] / found["costly"] == pytest.approx(0.25, abs=0.12)
    rows = {row.name: row for row in sampler.load("run.pb.gz").totals()}
    # Each waits while the other runs.
    assert rows["costly"].running_seconds >= 0.2
    assert rows["costly"].elapsed_seconds >= rows["costly"].running_seconds + 0.02


def test_child_tasks_inherit_a_span_while_it_is_open(on_loop):
    stacks = on_loop("""
        import asyncio, sampler, work

        async def steps(function):
            for _ in range(5):
                function(0.012)
                await asyncio.sleep(0.001)

        async def outlasts(event):
            await event.wait()
            await steps(work.after)

        async def main():
            earlier, event = asyncio.ensure_future(steps(work.before)), asyncio.Event()
            with sampler.span("request"):
                later = asyncio.ensure_future(outlasts(event))
                child = sampler.span("child")(steps)(work.other)
                await asyncio.gather(asyncio.wait_for(steps(work.inside), 100), child)
            event.set()
            await earlier, await later
    """)
    assert_spans(stacks, inside="request", other="request;child", before="", after="")


def test_an_async_generators_span_leaves_out_its_consumer(on_loop):
    stacks = on_loop("""
        import asyncio, contextlib, sampler, work

        async def helper():
            work.other(0.015)

        async def items():
            with sampler.span("produce"):
                for _ in range(4):
                    await asyncio.create_task(helper())
                    yield work.inside(0.015)

        @contextlib.asynccontextmanager
        async def phase():
            with sampler.span("phase"):
                yield

        async def main():
            async with phase():
                async for _ in items():
                    work.after(0.015)
    """)
    assert_spans(stacks, inside="phase;produce", other="phase;produce", after="phase")


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks are new in 3.12")
def test_an_eager_task_does_not_label_its_parent(python):
    python("""
        import asyncio, sampler, work

        async def child():
            with sampler.span("child"):
                for _ in range(2):
                    work.inside(0.03)
                    await asyncio.sleep(0.001)

        async def main():
            asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
            with sampler.span("parent"):
                await asyncio.sleep(0)
                task = asyncio.create_task(child())
                work.other(0.06)
                await task

        with sampler.Profiler(frequency=999, output="run.folded"):
            asyncio.run(main())
    """)
    with open("run.folded") as stacks:
        assert_spans(list(stacks), inside="parent;child", other="parent")


AWAITS = """
import asyncio, sys, time, sampler, work
trace = sampler.trace if sys.argv[1] == "decorator" else lambda function: function
took = {}

def note(name, start):
    took[name] = took.get(name, 0) + time.monotonic() - start

@trace
async def inner():
    start = time.monotonic()
    await asyncio.sleep(0.3)
    work.spin(0.02)
    note("inner", start)

@trace
async def outer():
    start = time.monotonic()
    await inner()
    await asyncio.sleep(0.1)
    note("outer", start)

@trace
async def cancelled():
    start = time.monotonic()
    try:
        await asyncio.sleep(100)
    finally:
        note("cancelled", start)

@trace
async def stream():
    for _ in range(2):
        start = time.monotonic()
        await asyncio.sleep(0.15)
        note("stream", start)
        yield

async def main():
    task = asyncio.ensure_future(cancelled())
    await asyncio.gather(outer(), outer())
    task.cancel()
    async for _ in stream():
        await asyncio.sleep(0.2)
"""


@pytest.mark.parametrize("way", ["decorator", "files"])
def test_a_coroutine_has_its_running_and_its_elapsed_time(python, way):
    python.write("subject.py", AWAITS)
    code = f"""
        import asyncio, json, sampler, subject
        files = "subject.py" if {way == "files"} else None
        with sampler.Profiler(trace_files=files, output=["run.pb.gz", "run.trace.json"]):
            asyncio.run(subject.main())
        print(json.dumps(subject.took))
    """
    took = json.loads(python(code, way).stdout)
    profile = sampler.load("run.pb.gz")
    rows = {row.name: row for row in profile.totals() if "calls" in row}
    stats = {key[2]: row for key, row in profile.stats(traced=True).stats.items()}
    for name, seconds in took.items():
        assert rows[name].elapsed_seconds == pytest.approx(seconds, rel=0.15), name
        assert rows[name].running_seconds < seconds / 2, name
        assert stats[name][2] <= rows[name].running_seconds + 1e-6
        assert stats[name][3] == pytest.approx(rows[name].elapsed_seconds)
        slices = events("run.trace.json", cat="coroutine", name=name)
        assert sum(event["dur"] for event in slices) / 1e6 == pytest.approx(seconds, rel=0.15)
    assert rows["inner"].calls == 2 and rows["outer"].running_seconds >= 0.04


@pytest.mark.skipif(sys.version_info < (3, 10), reason="tasks are read from 3.10")
def test_an_awaiting_task_is_not_in_the_span_of_the_one_that_runs(python):
    python("""
        import asyncio, sampler, work
        async def idle(): await asyncio.sleep(0.5)
        async def busy():
            with sampler.span("busy"):
                await asyncio.sleep(0)
                work.inside(0.3)
        async def main(): await asyncio.gather(idle(), busy())
        with sampler.Profiler(mode="tasks", output="run.pb.gz"), sampler.span("all"):
            asyncio.run(main())
    """)
    stacks = sampler.load("run.pb.gz").folded().splitlines()
    idle = [line for line in stacks if ";idle (" in line]
    assert sum(int(line.rsplit(" ", 1)[1]) for line in idle) >= 0.85 * 500_000
    assert all("all (<span>)" in line and "busy (<span>)" not in line for line in idle)
