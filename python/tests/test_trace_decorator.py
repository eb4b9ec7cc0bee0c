"""`sampler.trace`, and the arguments and results of traced calls."""

import pytest
from judging import events
from tracing import calls, figures, traced

import sampler

KINDS = """
import asyncio, functools, inspect, threading, time, sampler

def passing(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)
    return wrapper

@sampler.trace
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)

@sampler.trace
@sampler.trace
def fail(): raise KeyError("key")

@sampler.trace
@passing
def wrapped(): pass

@passing
def bystander(): pass

class Thing:
    @sampler.trace
    def method(self): return self
    @sampler.trace
    @classmethod
    def of_class(cls): return cls
    @sampler.trace
    @staticmethod
    def static(): return 1

@sampler.trace
def generator():
    try:
        got = yield 1
        yield got
    except KeyError:
        time.sleep(0.02)
        yield "caught"
    return "done"

@sampler.trace
async def coroutine():
    await asyncio.sleep(0.5)
    time.sleep(0.02)
    return fib(1)

closed = []

@sampler.trace
async def stream():
    try:
        yield (yield await asyncio.sleep(0, "first"))
    finally:
        closed.append(await asyncio.sleep(0, True))

async def main():
    assert await asyncio.gather(coroutine(), coroutine()) == [1, 1]
    global left_open
    items, left_open = stream(), stream()
    assert [await items.asend(None), await items.asend(7)] == ["first", 7]
    await items.aclose()
    await left_open.asend(None)

def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return repr(error)

def use():
    thing, steps = Thing(), generator()
    assert (fib(10), outcome(fail)) == (55, "KeyError('key')")
    assert (thing.method(), thing.of_class(), thing.static()) == (thing, Thing, 1)
    assert [next(steps), steps.send(2), steps.throw(KeyError())] == [1, 2, "caught"]
    assert outcome(next, steps) == "StopIteration('done')"
    wrapped(), bystander(), closed.clear()
    asyncio.run(main())
    assert closed == [True, True]

assert inspect.isgeneratorfunction(generator) and inspect.iscoroutinefunction(coroutine)
assert inspect.isasyncgenfunction(stream) and str(inspect.signature(fib)) == "(n)"
"""


@pytest.mark.parametrize("files", [None, "kinds.py"])
def test_each_kind_of_function_behaves_as_before_and_counts_once(python, files):
    python.write("kinds.py", KINDS)
    done = python(f"""
        import kinds, sampler
        kinds.fib(5)
        with sampler.Profiler(trace_files={files!r}, output="out.pb.gz"):
            kinds.use()
    """)
    assert done.stderr == "" or "no samples" in done.stderr
    counts = {name: row[1] for name, row in figures(traced(), "kinds.py").items()}
    once = dict.fromkeys(["fail", "wrapped", "method", "of_class", "static", "generator"], 1)
    expected = {**once, "fib": 179, "coroutine": 2, "stream": 2}
    assert expected == ({name: counts[name] for name in expected} if files else counts)
    seconds = {key[2]: row[3] for key, row in traced().stats.items()}
    # Each coroutine is suspended for half a second.
    assert seconds["generator"] >= 0.02 and seconds["coroutine"] >= 1.04
    (row,) = (row for row in sampler.load("out.pb.gz").totals() if row.name == "coroutine")
    assert 0.04 <= row.running_seconds < 0.5


def test_it_reaches_a_thread_that_was_running_and_a_function_that_was_not_yet_marked(python):
    python("""
        import concurrent.futures, sampler
        @sampler.trace
        def early(): pass
        def late(): pass
        pool = concurrent.futures.ThreadPoolExecutor(1)
        pool.submit(early).result()
        with sampler.Profiler(output="out.pb.gz"):
            pool.submit(early).result()
            late()
            sampler.trace(late)()
            assert sampler.trace(abs)(-1) == 1
    """)
    assert calls() == {"early": 1, "late": 1, "abs": 1}


@pytest.mark.parametrize("wrong", [3, int, property(len)])
def test_it_refuses_what_is_no_function(wrong):
    with pytest.raises(TypeError, match="takes a function"):
        sampler.trace(wrong)


@pytest.mark.parametrize("files", [None, "script.py"])
def test_arguments_and_results_are_short_and_harmless(python, files):
    python(f"""
        import sampler
        @sampler.trace
        def take(first, *rest, flag=False, **named):
            return first
        @sampler.trace
        def fail(value):
            raise KeyError
        class Raising:
            def __repr__(self): raise SystemExit
        class Calling:
            def __repr__(self): return take("inner", self)
        loop = []
        loop.append(loop)
        values = [Raising(), Calling(), "x" * 10**7, [0] * 10**6, 10**5000, loop, "\\ud800"]
        options = dict(trace_files={files!r}, log_args=True, log_return=True)
        with sampler.Profiler(output="out.trace.json", **options):
            take(1, "b", key={{2: (3,)}})
            for value in values:
                assert take(value) is value
            try:
                fail(1)
            except KeyError:
                pass
    """)
    first, *others, failed = [event["args"] for event in events("out.trace.json", cat="call")]
    assert first.pop("source") != failed.pop("source")
    named = "{'key': {2: (...)}}"
    assert first == dict(first="1", rest="('b',)", flag="False", named=named, **{"return": "1"})
    assert failed == {"value": "1"}
    assert [args["first"] for args in others] == [args["return"] for args in others]
    assert [args["first"] for args in others] == [
        "<Raising: repr raised SystemExit>",
        "inner",
        "'" + "x" * 116 + "...",
        "[0, 0, 0, 0, 0, 0, ...]",
        "<int of 16610 bits>",
        "[[[...]]]",
        "'\\ud800'",
    ]


def test_min_duration_keeps_short_calls_off_the_timeline_only(python):
    python("""
        import time, sampler
        @sampler.trace
        def wait(seconds):
            seconds and time.sleep(seconds)
        with sampler.Profiler(min_duration=0.2, output=["out.trace.json", "out.pb.gz"]):
            wait(0), wait(0.21), wait(0)
    """)
    assert calls() == {"wait": 3}
    assert len(events("out.trace.json", cat="call")) == 1
