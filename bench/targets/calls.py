"""Times a call-heavy program and small loops under each Python tool, in turns. Prints JSON."""

import cProfile
import json
import sys
import time

from viztracer import VizTracer

import sampler

# Enough to fill every buffer many times, so that a recorder which cannot keep up would show.
LOOPS = 200_000
TURNS = 3
PAIRS = 4


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def plain():
    pass


def loop_of(function):
    for _ in range(LOOPS):
        function()


def spans(span):
    for _ in range(LOOPS):
        with span("step"):
            pass


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def best(function, *arguments):
    """Others can only add to a time."""
    return min(seconds(function, *arguments) for _ in range(TURNS))


def program():
    # It is long enough for each turn to get its share of samples.
    return best(fib, 29)


def nanoseconds(function, *arguments):
    return best(function, *arguments) * 1e9 / LOOPS


def count(profiler, name):
    return sum(row[1] for key, row in profiler.result.stats(True).stats.items() if key[2] == name)


def traced_calls(tracer, marked):
    tracer.start()
    figures = {"a call under VizTracer": nanoseconds(loop_of, plain)}
    tracer.stop()
    for name, files, function in ("in trace_files", __file__, plain), ("with @trace", None, marked):
        with sampler.Profiler(trace_files=files) as profiler:
            figures[f"a call {name}"] = nanoseconds(loop_of, function)
        assert count(profiler, "plain") == TURNS * LOOPS
    return figures


def one_round():
    alone, sampled, tracing = [], [], []
    for _ in range(PAIRS):
        alone.append(program())
        with sampler.Profiler() as profiler:
            sampled.append(program())
        assert "fib" in profiler.result.folded()
        with sampler.Profiler(trace_files="other.py"):
            tracing.append(program())
    yield "alone", min(alone)
    yield "sampler", min(sampled)
    yield "sampler, tracing another file", min(tracing)
    with cProfile.Profile():
        figure = program()
    yield "cProfile", figure
    tracer = VizTracer(verbose=0)
    tracer.start()
    yield "VizTracer", program()
    yield "VizTracer's log_event", nanoseconds(spans, tracer.log_event)
    tracer.stop()
    with sampler.Profiler() as profiler:
        figure = nanoseconds(spans, sampler.span)
    assert count(profiler, "step") == TURNS * LOOPS
    yield "a span", figure
    yield "a span, with no profiler", nanoseconds(spans, sampler.span)
    yield "a call", nanoseconds(loop_of, plain)
    # A marked function has all later runs trace, so this comes last.
    marked = sampler.trace(plain)
    yield "a call with @trace, with no profiler", nanoseconds(loop_of, marked)
    # The machine's speed varies twofold from one second to the next, so the three take turns.
    turns = [traced_calls(tracer, marked) for _ in range(PAIRS)]
    for name in turns[0]:
        yield name, min(turn[name] for turn in turns)


json.dump(dict(one_round()), sys.stdout)
